"""What a later version has added to a team is kept, and upsets nothing."""

import json

import pytest

from crewpost import Team
from support.project import crewpost, crewpost_json

pytestmark = pytest.mark.usefixtures("each_store")

LATER = {"added_later": [1, {"deep": True}]}
JSON_COLUMNS = {"tasks": 3, "attempts": 3, "facts": 3, "checks": 3, "events": 7}


def exported(home, team="crew"):
    crewpost("teams", "export", home / "backup", "--team", team)
    return [json.loads(line) for line in (home / "backup").read_text().splitlines()]


def with_later_field(row):
    column = JSON_COLUMNS.get(row[0])
    if column is None:
        return row
    value = json.loads(row[column]) | LATER
    for inner in value.keys() & {"last_claim", "usage"}:
        value[inner] = value[inner] | LATER
    return [*row[:column], json.dumps(value), *row[column + 1 :]]


def test_unknown_fields_and_events_are_shown_and_kept_through_changes(team, ada, home):
    ada.claim(team.tasks.add("Go"))
    team.notes.add("A note.")
    head, *rows, _ = exported(home)
    team.delete()
    rows = [with_later_field(row) for row in rows]
    rows.append(["events", 100, 1.0, "task_teleported", "ada", "1", None, '{"to":"Mars"}'])
    rows.append(["facts", "later kind", "", json.dumps(LATER)])
    lines = [head, *rows, {"rows": len(rows)}]
    (home / "backup").write_text("\n".join(map(json.dumps, lines)))
    crewpost("teams", "import", home / "backup")

    crewpost("tasks", "done", 1, "--as", "ada")
    for words in ("status", "notes", "report", "doctor", "telemetry", "tasks show 1 --full"):
        crewpost(*words.split())
    assert 'task_teleported {"id":"1","to":"Mars"}' in crewpost("why", 1).stdout
    events = {event["type"]: event for event in Team.open().history.events()}
    assert events["task_teleported"]["to"] == "Mars"
    assert events["task_claimed"].items() >= LATER.items()

    _, *rows, _ = exported(home)
    stored = {tuple(row[:2]): json.loads(row[3]) for row in rows if row[0] != "events"}
    task, attempt = stored["tasks", 1], stored["attempts", 1]
    assert (task["state"], attempt["outcome"]) == ("done", "done")
    kept = task, task["last_claim"], attempt, stored["facts", "note"], stored["facts", "later kind"]
    assert [record["added_later"] for record in kept] == [LATER["added_later"]] * len(kept)
    assert crewpost_json("tasks", "show", 1)["status"] == "completed"
