"""A backup is taken in whole, or not at all."""

import json

import pytest

from crewpost import Team
from crewpost.team.admin import transfer
from support import attempts, faults
from support.project import crewpost

pytestmark = pytest.mark.usefixtures("each_store")


@pytest.fixture
def backup(team, ada, home):
    ada.send("human", "Kept.")
    team.tasks.add("Kept")
    crewpost("teams", "export", home / "backup")
    team.delete()
    return home / "backup"


def assert_the_deleted_team_still_comes_back():
    assert Team.names() == []
    crewpost("teams", "resume", "crew")
    assert [task.subject for task in Team.open().tasks.all()] == ["Kept"]
    assert "team_imported" not in crewpost("log", "--json").stdout


def test_a_damaged_backup_is_refused(backup):
    head, first, *rest = map(json.loads, backup.read_text().splitlines())
    for lines, cause in (
        ([head | {"roster": {}}, first, *rest], "has no roster"),
        ([head | {"version": "1"}, first, *rest], "a field is missing or of the wrong type"),
        ([head, [*first[:-1], "{oops"], *rest], "it is not valid JSON"),
        ([head, [first[0], "one", *first[2:]], *rest], "its seq is not a number"),
        ([head, first[:3], *rest], "no table 'events' with 2 columns"),
        ([head, first, *rest, head, first, *rest], "more follows the end"),
        ([head, *rest], f"nor the end of {len(rest) - 1} rows"),
        ([], "it is empty"),
    ):
        backup.write_text("\n".join(map(json.dumps, lines)))
        assert cause in crewpost("teams", "import", backup, status=1).stderr
    assert_the_deleted_team_still_comes_back()


def test_an_import_that_is_killed_leaves_nothing(backup, monkeypatch):
    monkeypatch.setattr(transfer, "TeamImported", lambda **_: faults.kill(None))
    with backup.open("rb") as file:
        assert faults.in_child(lambda: transfer.load(file))() == faults.KILLED
    assert_the_deleted_team_still_comes_back()


def test_a_backup_that_an_editor_has_saved_is_the_same(backup):
    backup.write_text(backup.read_text().replace("\n", "\r\n\r\n"), "utf-8-sig", newline="")
    crewpost("teams", "import", backup, "--team", "renamed")
    assert [message.text for message in Team.open("renamed").member().peek()] == ["Kept."]


def test_a_backup_holds_each_attempt_with_its_steps_and_checks(team, ada):
    task = attempts.begin_with_a_step_and_a_check(ada, "first")
    ada.release(task)
    ada.complete(ada.claim(task.id), "At last.")
    crewpost("teams", "export", "backup")
    crewpost("teams", "import", "backup", "--team", "copy")
    copy = Team.open("copy")
    assert copy.attempts.whole(task.id) == team.attempts.whole(task.id)
    assert attempts.story_of(copy, task) == [
        ("cut short", ["Said in first."], ["Printed in first."]),
        ("done", [], []),
    ]
