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


@pytest.mark.parametrize("active", [True, False])
def test_a_team_left_on_disk_is_not_shown_as_running(team, active):
    member = {"agentId": "ann@crew", "name": "ann", "backendType": "tmux", "isActive": active}
    native.edit(native.config(), members=[member])
    assert crewpost_json("status")["members"][0]["state"] == "unknown"
    assert "not running" in crewpost().stdout


def test_mail_that_was_sent_outside_any_team_does_not_make_the_team_ambiguous(team):
    native.inbox("team-lead", "default").parent.mkdir(parents=True)
    native.append("team-lead", "ada", "My report.", team="default")
    assert "My report." in crewpost("read", "team-lead", "--team", "default").stdout
    assert "inboxes but no config" in crewpost("doctor", status=1).stdout
    assert crewpost_json("status")["team"] == "crew"


def test_a_team_that_lost_its_config_is_not_passed_over_for_another(team, ada):
    ada.send("team-lead", "Hello.")
    crewpost("teams", "create", "other")
    native.config().unlink()
    assert "more than one team" in crewpost("send", "team-lead", "For crew.", status=1).stderr


@pytest.mark.parametrize("has_inboxes", [True, False])
def test_status_says_that_the_config_was_removed_and_how_to_restore_it(team, ada, has_inboxes):
    if has_inboxes:
        ada.send("team-lead", "Hello.")
    native.config().unlink()
    shown = crewpost("status", "crew").stdout
    assert "config.json was removed" in shown
    assert "crewpost teams resume crew" in shown
    crewpost("teams", "resume", "crew")
    status = crewpost_json("status")
    assert [member["name"] for member in status["members"]] == ["ada", "team-lead"]
    assert status["warning"] is None


@pytest.mark.parametrize(("name", "stem"), [("研究员", "---"), ("zoë", "zo-"), ("bot🤖", "bot--")])
def test_mail_for_a_name_that_is_not_ascii_is_counted_under_that_name(team, name, stem):
    native.edit(native.config(), members=[{"agentId": f"{name}@crew", "name": name}])
    native.append(stem, "team-lead", "First.")
    crewpost("send", name, "Second.")
    assert crewpost_json("status")["unread"] == {name: 2}
    assert [(row["name"], row["unread"]) for row in crewpost_json("inbox")] == [(name, 2)]
    assert crewpost_json("doctor")["ok"]
    assert [m["text"] for m in crewpost_json("read", "--as", name)] == ["First.", "Second."]


def test_doctor_names_members_that_share_an_inbox_file(team):
    native.edit(native.config(), members=[{"name": "研究员"}, {"name": "工程师"}])
    assert "研究员 and 工程师 share the inbox" in crewpost("doctor", status=1).stdout
