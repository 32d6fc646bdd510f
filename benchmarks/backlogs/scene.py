"""One trial's repository and home folder, with a scripted agent and a check."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import installs

# A team gives its agent the task as JSON. The other sides give the task's key as an argument.
_AGENT = """\
#!/bin/bash
key=${{1:-$(grep -o 'item[0-9]*' | head -1)}}
echo $EPOCHREALTIME >> ~/turns
sleep {seconds}
echo $key > $key.txt
{more}
"""
_ADD_A_LINE = """\
sed -i '/^<<<<<<< /d; /^=======/d; /^>>>>>>> /d' CHANGELOG
grep -qx $key CHANGELOG || echo $key >> CHANGELOG"""
_CHECK = """\
#!/bin/bash
echo $EPOCHREALTIME >> ~/checks
trap 'echo $EPOCHREALTIME >> ~/check-ends' EXIT
{command} && {verdict}
"""
SUITE_COMMAND = f"{sys.executable} -B -m unittest tests.test_more"


class Backlog(NamedTuple):
    """The work that every side is given. The tasks are `item1`, `item2` and so on."""

    tasks: int
    members: int
    work_seconds: float
    check: str | None = None
    verdict: str = "true"
    """A shell condition that the check ends with."""
    after: tuple[tuple[int, int], ...] = ()
    """Pairs of a task and the task that it waits for."""
    attempts: int = 1
    shares_a_file: bool = False
    has_worktrees: bool = True
    files: int = 0

    @property
    def keys(self):
        return [f"item{number}" for number in range(1, self.tasks + 1)]

    def blockers(self, key):
        return [f"item{earlier}" for later, earlier in self.after if f"item{later}" == key]


class Scene:
    """A folder in which one side works through one backlog, with an environment of its own."""

    def __init__(self, home: Path, backlog: Backlog):
        self.backlog = backlog
        self.home = home
        self.repository = home / "repository"
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": f"{home}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
        }
        settings = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        (home / ".gitconfig").write_text(settings)
        more = _ADD_A_LINE if backlog.shares_a_file else ""
        self._add_program("agent", _AGENT.format(seconds=backlog.work_seconds, more=more))
        self._add_program("check", _CHECK.format(command=backlog.check, verdict=backlog.verdict))
        self._fill_repository()

    def run(self, *command, folder=None, check=True):
        return subprocess.run(
            command,
            cwd=folder or self.repository,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=check,
        ).stdout

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--quiet", "--message=Start")
        self.run("git", "repack", "-adq")
        # What was just written must not be flushed on the next side's time.
        self.run("sync")

    def times(self, name):
        """When each of the `turns` or `checks` began, or when each of the `check-ends` was."""
        file = self.home / name
        return [float(line) for line in file.read_text().split()] if file.exists() else []

    def landed_on(self, branch, folder=None):
        names = self.run("git", "ls-tree", "--name-only", branch, folder=folder).split()
        return sum(name.startswith("item") for name in names)

    def time_one_check(self):
        began = time.monotonic()
        self.run("check")
        return time.monotonic() - began

    def _add_program(self, name, text):
        (self.home / "bin").mkdir(exist_ok=True)
        (self.home / "bin" / name).write_text(text)
        (self.home / "bin" / name).chmod(0o755)

    def _fill_repository(self):
        self.repository.mkdir()
        if self.backlog.check == SUITE_COMMAND:
            shutil.copytree(installs.test_suite(), self.repository, dirs_exist_ok=True)
        (self.repository / "CHANGELOG").write_text("Changes\n")
        for number in range(self.backlog.files):
            folder = self.repository / f"src/package{number // 500}/module{number // 20}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}.txt").write_text(f"A line of file {number}.\n" * 20)
        self.run("git", "init", "--quiet", "--initial-branch=main")
