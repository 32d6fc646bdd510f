"""A team in worktrees whose tasks are shell scripts, as an agent would type them."""

import json
import os
import sys
from pathlib import Path

from support.agents import required
from support.project import member_text, tasks_text

_MEMBER = """\
import json, os, sys
task = json.load(sys.stdin)
os.environ.update(KEY=task["key"], ATTEMPT=str(task["attempt"]), ERROR=task["error"] or "")
script = "review" if task["review"] else task["key"]
with open(os.path.expanduser("~/turns"), "a") as turns:
    print(script, file=turns)
os.execv("/bin/sh", ["sh", "-e", os.path.expanduser(f"~/scripts/{script}")])
"""
_PROLOGUE = 'wait_for() { until test -e "$HOME/$1"; do sleep 0.02; done; }\n'


def waiting_for(name):
    """A shell command that ends once the home folder has a file of this name."""
    return f"until test -e ~/{name}; do sleep 0.02; done"


def put_on_path(*programs):
    for program in programs:
        (Path.home().parent / "bin" / program).symlink_to(required(program))


def before_git(pattern, commands):
    """Puts a git on PATH that first runs these commands, if its arguments fit the shell pattern."""
    git = Path.home().parent / "bin/git"
    git.unlink()
    script = f'case "$*" in {pattern}) {commands};; esac\nexec {required("git")} "$@"'
    git.write_text(f"#!/bin/sh\n{script}\n")
    git.chmod(0o755)


def as_an_ordinary_user():
    """What to put before a command, so that file permissions bind it even if the tests are root."""
    if os.getuid() != 0:
        return []
    return [required("setpriv"), "--bounding-set", "-dac_override,-dac_read_search,-fowner"]


class Crew:
    """Writes and commits the team file. The scripts are in the home folder, outside the project."""

    def __init__(self, project, repository):
        self._project = project
        self._repository = repository
        self._home = Path.home()
        (self._home / "scripts").mkdir()
        (self._home / "member.py").write_text(_MEMBER)
        (self._home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")

    def write(self, tasks, *, count=1, merge=None, review="true", **settings):
        """Each task is its script, or a dict of its fields with the script as `do`."""
        fields = {}
        for key, task in tasks.items():
            fields[key] = {"attempts": 1} | (task if isinstance(task, dict) else {"do": task})
            self.script(key, fields[key].pop("do"))
        self.script("review", review)
        top = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        top += [f"merge.{key} = {value}\n" for key, value in (merge or {}).items()]
        command = [sys.executable, "-IS", str(self._home / "member.py")]
        member = member_text("w", "command", command=command, count=count)
        self._project.write(f'workspace = "worktree"\n{"".join(top)}{member}{tasks_text(fields)}')
        self._repository.git("add", self._project.file.name)
        self._repository.git("commit", "--quiet", "--message=Team", self._project.file.name)

    def script(self, key, text):
        (self._home / "scripts" / key).write_text(_PROLOGUE + text)

    def turns(self):
        """The key of the task in each turn that a member has begun."""
        return self.lines("turns")

    def lines(self, name):
        """The lines of a file in the home folder."""
        path = self._home / name
        return path.read_text().splitlines() if path.exists() else []

    def changed_by(self, task):
        """The files in the commit of one of a run's tasks."""
        names = self._repository.git(
            "show", "--format=", "--name-only", "--no-renames", "-z", task["commit"]
        )
        return set(names.split("\0")) - {""}


def outcomes_of(tasks):
    return {key: task["outcome"] for key, task in tasks.items()}
