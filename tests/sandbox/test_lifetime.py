"""A sandbox from outside: kills, the user's terminal, other users, and the `crewpost` command."""

import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from crewpost import Team
from crewpost.system import processes
from support import escapes
from support.agents import TOOLS, required
from support.model import done, shell
from support.pages import ROOT
from support.project import (
    PROGRAM,
    Project,
    crewpost,
    member_text,
    processes_under,
    state_of,
    tasks_text,
    until,
)
from support.repository import Repository
from support.shell_team import shell_member, write_team
from support.terminal import Terminal

SANDBOXED = shell_member("dev", sandbox=True)
NOBODY = 65534
VENDORS = [
    "claude",
    *(pytest.param(name, marks=pytest.mark.thorough) for name in ("codex", "gemini")),
]


def test_a_kill_leaves_no_process_and_no_mount_and_the_next_run_carries_on(
    project, repository, home, tmp_path
):
    (project / ".gitignore").write_text("node_modules\n")
    (project / "node_modules/lib").mkdir(parents=True)
    script = f"""
        if crewpost notes | grep -q Started; then ls node_modules; exit; fi
        {_hidden_process()}
        touch node_modules/new; crewpost notes add Started; sleep 600
    """
    write_team(project, repository, {"a": script}, SANDBOXED)
    run = project.start()
    until(lambda: Team.open("crew").notes.all())
    [hidden] = until(lambda: _descendants(run.pid, "987654"))
    run.kill()

    until(lambda: processes_under(home) == [] and not hidden.is_running())
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
    assert project.run()["a"]["result"] == "lib"
    assert list(home.glob("state/teams/*/worktree*")) == []


@pytest.mark.agents
@pytest.mark.parametrize("backend", [*VENDORS, "acp"])
def test_a_kill_ends_an_agent_and_all_that_it_has_started(
    project, repository, backend, request, tmp_path
):
    request.getfixturevalue(backend).script("dev", shell(f"{_hidden_process()} sleep 600"))
    project.write(f'workspace = "worktree"\n{member_text("dev", backend)}{tasks_text({"a": {}})}')
    repository.commit()
    run = project.start()
    until(lambda: _descendants(run.pid, "987654"))
    started = [processes.find(each.pid) for each in psutil.Process(run.pid).children(True)]
    run.kill()

    until(lambda: not any(process and process.alive for process in started))
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()


def _hidden_process():
    """A shell line whose process leaves both its group and its variables behind."""
    return f"env -i {required('setsid')} {required('sleep')} 987654 >/dev/null 2>&1 &"


def _descendants(pid, argument):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[-1:] == [argument]:
                found.append(process)
    return found


def test_inside_the_crewpost_command_acts_as_that_member_and_only_on_its_team(project, repository):
    Team.create("other").join("eve")
    refused = [
        "send team-lead Hi --as human",
        "send team-lead Hi --from team-lead",
        "send eve@other Hi",
        "send eve Hi --team other",
        "send human Hi --file /etc/passwd",
        "read team-lead",
        "status other",
        "tasks --as human list",
        "tasks add More",
        "approve 1",
        "spawn x --command true",
        "teams delete crew",
    ]
    script = "\n".join(f"crewpost {words} 2>/dev/null || echo refused" for words in refused)
    script += """
        printf 'Two\\nlines' | CREWPOST_MEMBER=human crewpost send team-lead --stdin >/dev/null
        crewpost tasks list --json | grep -c '"Do a"'
    """
    write_team(project, repository, {"a": script}, SANDBOXED)
    assert project.run()["a"]["result"].split() == ["refused"] * len(refused) + ["1"]
    mail = [m for m in Team.open("crew").member("team-lead").peek() if m.kind == "text"]
    assert [(message.sender, message.text) for message in mail] == [("dev", "Two\nlines")]
    assert Team.open("other").member("eve").peek() == []


@pytest.mark.agents
@pytest.mark.parametrize("backend", VENDORS)
def test_attach_opens_the_conversation_inside_the_sandbox(
    project, repository, backend, request, home, monkeypatch
):
    model = request.getfixturevalue(backend)
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2")
    (home / "diary").write_text("hunter2")
    model.script("ada", *done("FIRST-ANSWER"))
    project.write(f'workspace = "worktree"\n{member_text("ada", backend)}{tasks_text({"a": {}})}')
    repository.commit()
    project.start("--stay")
    until(lambda: Team.open("crew").tasks.get(1).completed and state_of("ada") == "idle")

    with Terminal(shlex.join([*PROGRAM, "attach", "ada"]), project.folder) as terminal:
        terminal.wait_for("FIRST-ANSWER")
        terminal.type("TYPED-BY-HAND")
        until(lambda: "TYPED-BY-HAND" in model.everything())
        terminal.wait_for("ok")
        terminal.press("!")
        terminal.type("cat ~/diary; echo X$DEPLOY_TOKEN$((6 * 7))")
        terminal.wait_for("X42")
        assert "hunter2" not in terminal.screen()
        if backend == "gemini":
            terminal.press("Escape")
            until(lambda: "shell mode" not in terminal.screen()[-1500:])
        terminal.leave("/quit" if backend == "gemini" else "/exit")
    crewpost("send", "ada", "Back to work.")
    until(lambda: "Back to work." in model.everything())
    assert "TYPED-BY-HAND" in model.heard("ada")


def test_an_ordinary_user_has_the_same_sandbox(programs, monkeypatch):
    """Run by root, the other tests show root's sandbox, and this one drops to `nobody`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        root = Path(name)
        project = Project(root / "project")
        for variable, folder in (("HOME", "home"), ("TMPDIR", "tmp"), ("CREWPOST_HOME", "state")):
            (root / folder).mkdir()
            monkeypatch.setenv(variable, str(root / folder))
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(root / "home/claude"))
        shutil.copytree(programs, root / "bin", symlinks=True)
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{root}/bin")
        with escapes.Targets(root, project.folder, root / "bin") as targets:
            script = f"{escapes.COMMAND}; id -u; touch node_modules/new; echo made > made"
            write_team(project, Repository(project.folder), {"a": script}, SANDBOXED)
            targets.plant()
            command = [*_as_an_ordinary_user(root), *PROGRAM, "run", project.file, "--unattended"]
            variables = os.environ | targets.variables
            run = subprocess.run([*command, "--json"], cwd=root, env=variables, capture_output=True)
            assert run.returncode == 0, run.stderr
            [task] = json.loads(run.stdout)["tasks"]
            assert targets.escaped(task["result"]) == set()
        assert task["result"].split()[-1] != "0"
        assert task["commit"]
        assert list(root.glob("state/teams/*/worktree*")) == []


def _as_an_ordinary_user(own_folder):
    """Python and the tools may lie in root's closed home, so only they are shown in its place."""
    if os.geteuid() != 0:
        return []
    subprocess.run([required("chown"), "-hR", f"{NOBODY}:{NOBODY}", own_folder], check=True)
    needed = [Path(path).resolve() for path in (sys.base_prefix, ROOT, TOOLS)]
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & stat.S_IXOTH}
    steps = []
    for number, path in enumerate(needed):
        kept = own_folder / f"kept-{number}"
        kept.mkdir()
        steps.insert(0, f"mount --bind {path} {kept}")
        steps.append(f"mkdir -p {path} && mount --move {kept} {path}")
    steps[len(needed) : len(needed)] = [f"mount -t tmpfs -o mode=755 none {p}" for p in closed]
    drop = f"exec {required('setpriv')} --reuid {NOBODY} --regid {NOBODY} --clear-groups"
    script = f'(PATH=/usr/bin:/bin; {" && ".join(steps)}) && {drop} "$@"'
    return [required("unshare"), "--mount", "/bin/sh", "-c", script, "sh"]
