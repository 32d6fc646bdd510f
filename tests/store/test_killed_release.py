"""A run of version 0.1.0 was killed, and this version carries on.

`released/0.1.0/killed/record.py` made the fixtures with the real 0.1.0. Each task there is named
after the point at which the kill found it.
"""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from crewpost import Team
from crewpost.team.directory import Directory
from support import native
from support.project import crewpost, events
from support.repository import Repository

KILLED = Path(__file__).parent / "released/0.1.0/killed"
STATES = {
    "merged": "merged",
    "failed": "failed",
    "working": "working",
    "resumed": "working",
    "checking": "review",
    "reviewing": "review",
    "review": "review",
    "landing": "queued",
    "queued": "queued",
    "later": "pending",
}
PLACEHOLDER = "held-for-a-crewpost-run"


def private_folder():
    return Path(Directory().private_folder("crew"))


@pytest.fixture
def repository(each_store, project, request, monkeypatch):
    """Lays the killed run out, and returns the user's repository."""
    monkeypatch.setenv("CREWPOST_HOST", "here")
    url = os.environ.get("CREWPOST_STORE")
    recorded = KILLED / ("postgres" if url else "files")

    def read(name):
        text = (recorded / name).read_text().replace("@PROJECT@", str(project.folder))
        return text.replace("@PRIVATE@", str(private_folder()))

    if url:
        psql = request.getfixturevalue("shared_server").programs / "psql"
        command = [psql, "-qv", "ON_ERROR_STOP=1", url]
        subprocess.run(
            command, input=read("postgres.sql"), text=True, check=True, capture_output=True
        )
    else:
        for path in (recorded / "claude").rglob("*.json"):
            target = native.claude_folder() / path.relative_to(recorded / "claude")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(read(path))
        folder = private_folder() / str(native.load(native.config())["createdAt"])
        folder.mkdir()
        with closing(sqlite3.connect(folder / "ledger.db")) as database:
            database.executescript(read("ledger.sql"))

    repository = Repository(project.folder)
    with open(recorded / "repository.fast-export") as stream:
        subprocess.run(
            ["git", "fast-import", "--quiet"], stdin=stream, cwd=project.folder, check=True
        )
    repository.git("reset", "--quiet", "--hard")
    for name, worktree in json.loads(read("worktrees.json")).items():
        add_worktree(repository, private_folder() / name, worktree)
    return repository


def add_worktree(repository, root, worktree):
    ref = f"refs/recorded/{root.name}"
    if root.name == PLACEHOLDER:
        repository.git("worktree", "add", "--quiet", "--no-checkout", root, "crewpost/crew")
    else:
        repository.git("worktree", "add", "--quiet", "--detach", root, ref)
    repository.git("update-ref", "-d", ref)
    for name, text in worktree["git"].items():
        (repository.folder / ".git/worktrees" / root.name / name).write_text(text)
    for name, text in worktree["changes"].items():
        if text is None:
            (root / name).unlink()
        else:
            (root / name).write_text(text)


def attempts_of(key):
    team = Team.open("crew")
    attempts = team.attempts.of(team.tasks.get(key).id)
    return [(each.member, each.is_review, each.outcome) for each in attempts]


def changes_on(repository, branch):
    return repository.git("diff", "--name-status", f"crewpost/crew...{branch}").split()


def assert_nothing_is_registered(repository):
    assert list(repository.folder.glob(".git/worktrees/*")) == []
    repository.git("switch", "--quiet", "crewpost/crew")


def test_the_next_run_loses_nothing_and_merges_each_task_once(project, repository):
    assert {task.key: task.state for task in Team.open("crew").tasks.all()} == STATES
    users_state, landed = repository.users_state(), repository.git("rev-parse", "crewpost/crew")
    last_event = Team.open("crew").history.last_seq()
    for words in ("log", "status", "report", "why 6", "tasks show 6 --full"):
        assert "Do reviewing" in crewpost(*words.split()).stdout

    tasks = project.run(status=1)

    finished = sorted(STATES.keys() - {"failed"})
    assert sorted(repository.merged()) == [f"Do {key}" for key in finished]
    assert (tasks["landing"]["commit"], len(events("task_merged"))) == (landed, len(finished))
    # Each attempt adds a line to its task's file. Only `resumed` has had two that count.
    lines = {key: len(repository.show(key).splitlines()) for key in finished}
    assert lines == dict.fromkeys(finished, 1) | {"resumed": 2}
    claims = [event for event in events("task_claimed") if event["seq"] > last_event]
    authors = sorted(claim["actor"] for claim in claims if not claim["review"])
    assert authors == ["later", "resumed", "working"]

    # A program that was cut short starts again, and what it had done is set aside.
    unfinished = changes_on(repository, "crewpost/crew.task-3.cut-short")
    assert unfinished == ["A", "committed", "D", "obsolete", "M", "shared", "A", "working"]
    assert (private_folder() / "kept/working/notes.log").read_text() == "Not for git.\n"
    assert changes_on(repository, "crewpost/crew.task-4.cut-short") == ["A", "resumed"]
    assert repository.show("resumed", "crewpost/crew.task-4.cut-short") == "resumed\nresumed"
    assert changes_on(repository, "crewpost/crew.task-2") == ["A", "failed"]

    assert {key: attempts_of(key) for key in ("merged", "landing", "reviewing", "resumed")} == {
        "merged": [("merged", False, "merged")],
        "landing": [("landing", False, "merged")],
        "reviewing": [
            ("reviewing", False, "merged"),
            ("critic", True, "cut short"),
            ("critic", True, "approved"),
        ],
        "resumed": [("resumed", False, outcome) for outcome in ("gave up", "cut short", "merged")],
    }

    project.run("--retry")
    assert repository.show("failed") == "failed\nfailed"
    assert repository.users_state() == users_state
    assert_nothing_is_registered(repository)


def test_cleaning_up_saves_the_work_and_unregisters_worktrees_that_are_gone(repository):
    for name in (PLACEHOLDER, "worktrees/queued"):
        shutil.rmtree(private_folder() / name)
    visited = private_folder() / "worktrees/later"
    (visited / "by-hand").write_text("Committed by the user.")
    repository.git("-C", visited, "add", "by-hand")
    repository.git("-C", visited, "commit", "--quiet", "--message=On no branch")
    own = repository.folder.parent / "worktrees/working"
    repository.git("worktree", "add", "--quiet", "--detach", own)

    crewpost("teams", "cleanup", "crew")

    assert repository.show("working", "crewpost/crew.task-3") == "working"
    [by_hand] = [name for name in repository.branches() if name.startswith("crewpost/crew.later-")]
    assert changes_on(repository, by_hand) == ["A", "by-hand"]
    repository.git("worktree", "remove", own)
    assert_nothing_is_registered(repository)
