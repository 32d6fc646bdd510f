"""Records the fixtures beside this file, by killing a real run of version 0.1.0 on each store.

    PYTHONPATH=tests .venv/bin/python tests/store/released/0.1.0/killed/record.py PROGRAM

PROGRAM is the `crewpost` command of that version. Each task of `project/team.toml` is named after
the point at which the kill finds it. Folders are written as @PROJECT@ and @PRIVATE@.
"""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support.postgres import Server
from support.project import processes_under, until
from support.repository import Repository

HERE = Path(__file__).parent

# This stands in for git. It kills the run when the team's branch has moved, before the run knows.
KILLING_GIT = """#!/bin/sh
{git} "$@" || exit
test -e "$SIGNALS/armed" || exit 0
case "$*" in *"crewpost: merge"*) kill -9 "$(cat "$SIGNALS/pid")" ;; esac
"""


def kill_a_run(program, home, variables):
    """Leaves a killed run under `home`. Returns the user's repository, and the run's variables."""
    signals, project = home / "signals", home / "project"
    signals.mkdir()
    shutil.copytree(HERE / "project", project)
    repository = Repository(project)
    repository.commit()
    repository.git("config", "user.name", "Test")
    repository.git("config", "user.email", "test@example.com")
    (home / "bin").mkdir()
    (home / "bin/git").write_text(KILLING_GIT.format(git=shutil.which("git")))
    (home / "bin/git").chmod(0o755)
    environment = variables | {
        "HOME": str(home),
        "TMPDIR": str(home),
        "CLAUDE_CONFIG_DIR": str(home / "claude"),
        "CREWPOST_HOME": str(home / "state"),
        "CREWPOST_HOST": "here",
        "PATH": f"{home}/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
    }

    def stages():
        listed = subprocess.run([program, "tasks", "list", "--json"], **options).stdout
        tasks = json.loads(listed) if listed.startswith(b"[") else []
        return {task["key"]: task["failed"] or task["stage"] for task in tasks}

    def wait_for(*names):
        until(lambda: all((signals / name).exists() for name in names), 120)

    options = {"env": environment, "cwd": project, "stdout": subprocess.PIPE}
    run = subprocess.Popen(
        [program, "run", "team.toml"], env=environment | {"SIGNALS": str(signals)}, cwd=project
    )
    (signals / "pid").write_text(str(run.pid))
    try:
        wait_for("working", "resumed", "checking", "reviewing", "landing")
        (signals / "go-on").touch()
        expected = {"failed": True, "review": "in review", "queued": "finished"}
        until(lambda: stages().items() >= expected.items(), 60)
        (signals / "armed").touch()
        assert run.wait(60) == -signal.SIGKILL
    finally:
        run.kill()
    until(lambda: not processes_under(home))
    return repository, environment


def text_of(path):
    return path.read_text() if path.exists() else None


def describe_worktrees(repository, private):
    """Each worktree's files in git's folder, and its changes. A deleted file's text is None."""
    worktrees = {}
    for registration in sorted((repository.folder / ".git/worktrees").iterdir()):
        root = Path((registration / "gitdir").read_text().strip()).parent
        changed = []
        if (registration / "index").exists():
            status = repository.git("-C", root, "status", "--porcelain", "--ignored")
            changed = [line.split()[-1] for line in status.splitlines()]
        state = [registration / name for name in ("HEAD", "MERGE_HEAD", "crewpost-branch")]
        worktrees[str(root.relative_to(private))] = {
            "git": {path.name: path.read_text() for path in state if path.exists()},
            "changes": {name: text_of(root / name) for name in changed},
        }
        # The export holds only what a ref leads to.
        commit = repository.git("rev-parse", f"worktrees/{registration.name}/HEAD")
        repository.git("update-ref", f"refs/recorded/{registration.name}", commit)
    return worktrees


def record(program, store, server):
    with tempfile.TemporaryDirectory() as folder:
        home, target = Path(folder).resolve(), HERE / store
        url = server.new_database()
        variables = {"CREWPOST_STORE": url} if store == "postgres" else {}
        repository, _ = kill_a_run(program, home, variables)
        [private] = (home / "state/teams").iterdir()

        def write(name, text):
            text = text.replace(str(private), "@PRIVATE@").replace(
                str(home / "project"), "@PROJECT@"
            )
            assert str(home) not in text
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_text(text)

        shutil.rmtree(target, ignore_errors=True)
        write("worktrees.json", json.dumps(describe_worktrees(repository, private), indent=1))
        exported = repository.git("fast-export", "--branches", "--glob=refs/recorded")
        write("repository.fast-export", exported + "\n")
        if store == "postgres":
            dump = [server.programs / "pg_dump", "--no-owner", "--no-privileges", url]
            lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
            noise = ("--", "\n", "\\restrict", "\\unrestrict")
            write("postgres.sql", "".join(line for line in lines if not line.startswith(noise)))
            return
        for path in (home / "claude").rglob("*.json"):
            write(path.relative_to(home), path.read_text().rstrip() + "\n")
        [ledger] = private.glob("*/ledger.db")
        with closing(sqlite3.connect(ledger)) as database:
            [(version,)] = database.execute("PRAGMA user_version")
            statements = [*database.iterdump(), f"PRAGMA user_version = {version};"]
        write("ledger.sql", "\n".join(statements) + "\n")


if __name__ == "__main__":
    with Server() as shared_server:
        for each in ("files", "postgres"):
            record(os.path.abspath(sys.argv[1]), each, shared_server)
