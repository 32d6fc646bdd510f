"""Mail from a shell, with atm's arguments and settings."""

import json
import subprocess

import pytest

from crewpost import NotAllowed, Team
from support import native
from support.project import PROGRAM, crewpost, crewpost_json, until

SETTINGS = '[core]\ndefault_team = "crew"\nidentity = "ada"\n[aliases]\nboss = "team-lead@other"\n'


def texts(*arguments):
    return [message["text"] for message in crewpost_json("read", *arguments)]


def test_the_settings_file_names_team_identity_and_aliases(ada, home, monkeypatch):
    other = Team.create("other")
    (home / ".atm.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    (home / "below").mkdir()
    monkeypatch.chdir(home / "below")
    crewpost("send", "Boss", "Hello.")
    [message] = other.member("team-lead").peek()
    assert message.sender == "ada@crew"
    crewpost("send", message.sender, "Hello back.", "--as", "team-lead")
    assert texts() == ["Hello back."]
    assert crewpost_json("config")["identity"] == {
        "value": "ada",
        "source": str(home / ".atm.toml"),
    }
    monkeypatch.setenv("ATM_IDENTITY", "bo")
    assert crewpost_json("config")["identity"] == {"value": "bo", "source": "ATM_IDENTITY"}
    (home / "below/.git").mkdir()
    assert "more than one team" in crewpost("status", status=1).stderr


def test_a_broken_settings_file_is_named(team, home):
    (home / ".atm.toml").write_text("[core]\nidentity = 3\n")
    assert ".atm.toml: core.identity" in crewpost("read", status=1).stderr


def test_p5_a_guessed_identity_never_consumes_a_live_members_mail(team, bo, home):
    native.edit(native.config(), leadSessionId="a-session")
    (home / ".atm.toml").write_text('[core]\nidentity = "team-lead"\n')
    bo.send("team-lead", "For the lead.")
    assert "only a guess" in crewpost("read").stderr
    with pytest.raises(NotAllowed):
        team.member().receive()
    assert texts("--as", "team-lead") == ["For the lead."]
    assert texts("--as", "team-lead") == []


def test_a_claude_code_session_is_its_own_teams_lead(team, bo, monkeypatch):
    Team.create("other")
    native.edit(native.config(), leadSessionId="a-session")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "a-session")
    crewpost("send", "bo", "Hello.")
    assert bo.peek()[0].sender == "team-lead"


def test_filters_mark_only_what_they_show(team, ada, bo):
    for sender, text in ((bo, "one"), (team.member(), "two"), (bo, "three"), (bo, "four")):
        sender.send("ada", text)
    assert texts("--as", "ada", "--since", "2999-01-01") == []
    assert texts("--as", "ada", "--from", "human") == ["two"]
    assert texts("--as", "ada", "--limit", 1) == ["four"]
    assert texts("ada") == texts("--as", "ada", "--no-mark") == ["one", "three"]
    assert sorted(texts("--as", "ada", "--all")) == ["four", "one", "three", "two"]
    assert texts("--as", "ada") == []


def test_the_cursor_shows_once_what_another_reader_marked_as_read(ada):
    native.append("ada", "bo", "old", read=True)
    assert texts("--as", "ada") == []
    ada.team.member().send("ada", "taken by Claude Code")
    native.inbox("ada").write_text(
        json.dumps([e | {"read": True} for e in native.load(native.inbox("ada"))])
    )
    [row] = [row for row in crewpost_json("inbox", "--as", "ada") if row["name"] == "ada"]
    assert (row["unread"], row["new"], row["total"]) == (0, 1, 2)
    assert texts("--as", "ada", "--no-since-last-seen", "--no-update-seen") == []
    assert texts("--as", "ada") == ["taken by Claude Code"]
    assert texts("--as", "ada") == []


def test_send_takes_a_file_a_sender_and_a_dry_run(ada, bo, home):
    (home / "diff").touch()
    for verb in (["send", "ada"], ["broadcast"]):
        crewpost(*verb, "Not sent.", "--dry-run")
    crewpost("send", "ada", "Look.", "--file", "diff", "--from", "bo")
    assert [(m.sender, m.text) for m in ada.peek()] == [
        ("bo", f"Look.\n\nFile reference: {home}/diff")
    ]


def test_request_waits_for_the_reply_and_leaves_other_mail(ada, bo):
    bo.send("ada", "Earlier.")
    asking = subprocess.Popen([*PROGRAM, "request", "ada", "bo", "Ready?"], stdout=-1, text=True)
    until(bo.peek)
    bo.send("ada", "Yes.")
    assert ("Yes." in asking.communicate()[0], asking.returncode) == (True, 0)
    assert [message.text for message in ada.peek()] == ["Earlier."]
    crewpost("request", "ada", "bo", "Still?", "--timeout", 0.1, "--poll-interval", 50, status=3)


def test_cleanup_moves_old_handled_mail_to_the_ledger(ada, home):
    (home / ".atm.toml").write_text('[retention]\nmax_count = 1\nmax_age = "1000w"\n')
    for number in range(3):
        native.append("ada", "bo", f"old {number}", read=True)
    native.append("ada", "bo", "unread")
    assert (
        crewpost_json("cleanup", "--dry-run")["moved"]
        == crewpost_json("cleanup")["moved"]
        == {"crew": {"ada": 2}}
    )
    assert [entry["text"] for entry in native.load(native.inbox("ada"))] == ["old 2", "unread"]
    assert len(texts("ada", "--all")) == 4


def test_the_task_list_of_a_session_without_a_team_opens(monkeypatch):
    native.task_file(1, "5e55-10n").parent.mkdir(parents=True)
    native.task_file(1, "5e55-10n").write_text(
        '{"id": "1", "subject": "Alone", "status": "pending"}'
    )
    assert crewpost_json("status", "--team", "5e55-10n")["ready"] == ["1"]
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "5e55-10n")
    crewpost("tasks", "done", 1)
    assert crewpost_json("tasks", "list")[0]["status"] == "completed"
    assert not (native.claude_folder() / "teams").exists()


def test_one_bad_file_hides_nothing_else(team, ada, bo):
    ada.send("bo", "Hello.")
    team.tasks.add("Whole")
    native.inbox("ada").mkdir()
    native.task_file(2).mkdir()
    status = crewpost_json("status")
    assert (status["unread"], status["ready"]) == ({"bo": 1}, ["1"])
    assert (status["unreadable_inboxes"], status["unreadable"]) == (["ada"], ["2"])


@pytest.mark.parametrize("table", ["[atm]\n", "[core]\n", ""])
def test_the_default_team_is_read_wherever_a_version_of_atm_keeps_it(team, home, table):
    (home / ".atm.toml").write_text(
        f'{table}default_team = "shop"\n[atm.aliases]\ntl = "team-lead"'
    )
    assert "no team 'shop'" in crewpost("send", "team-lead", "For shop.", status=1).stderr
    crewpost("teams", "create", "shop")
    crewpost("send", "tl", "For shop.")
    assert [entry["text"] for entry in native.load(native.inbox("team-lead", "shop"))] == [
        "For shop."
    ]
