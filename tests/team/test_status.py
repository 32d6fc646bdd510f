import json
import shutil
from pathlib import Path

import pytest

from support import native
from support.project import crewpost, crewpost_json

CASES = Path(__file__).parent / "cases"


def install(case):
    shutil.copytree(CASES / case, native.claude_folder())


@pytest.mark.parametrize("case", sorted(path.parent.name for path in CASES.glob("*/expect.json")))
def test_p11_every_shape_of_team_is_read_right_and_left_untouched(case):
    install(case)
    before = native.files()
    status = crewpost_json("status")
    found = {key: status[key] for key in ("team", "unread", "tasks", "ready")}
    found["members"] = [member["name"] for member in status["members"]]
    expected = json.loads((CASES / case / "expect.json").read_text())
    assert found | {"note": expected["note"]} == expected
    assert "dead" not in [member["state"] for member in status["members"]]
    for command in ("status", "requests", "log", "tasks list", "tasks graph", "read --peek"):
        crewpost(*command.split())
    assert native.files() == before


def test_status_says_who_waits_for_an_answer():
    install("permission-snake-case")
    states = {member["name"]: member["state"] for member in crewpost_json("status")["members"]}
    assert [name for name in states if states[name] == "waiting"] == [
        "auditor",
        "migrator",
        "planner",
    ]
    assert [(r["kind"], r["tool"]) for r in crewpost_json("requests")] == [
        ("permission_request", "Bash"),
        ("permission_request", "mcp__tracker__list_issues"),
        ("plan_approval_request", None),
    ]
    assert "Bash: make migrate" in crewpost("status").stdout
