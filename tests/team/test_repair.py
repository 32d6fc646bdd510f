"""`teams resume`, `teams cleanup` and `doctor`."""

import json
import os
import shutil
import subprocess
import threading
import time

import pytest

from crewpost import StoreError, Team
from crewpost.store import locks
from crewpost.system import processes
from crewpost.team.liveness.sessions import Session
from support import native
from support.project import crewpost, crewpost_json, state_of


def make_native(team, **rows):
    members = [row | rows.get(name, {}) for name, row in team.roster.members.items()]
    native.edit(native.config(), leadSessionId="old-session", members=members)


def die(team, name):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        team.presence.sessions.record(name, Session(processes.find(child.pid)))


def findings(*flags, status):
    listed = crewpost_json("doctor", *flags, status=status)["findings"]
    assert all(finding["remedy"] for finding in listed)
    about_teams = [f for f in listed if not f["kind"].endswith(("_cli", "no_sandbox"))]
    return sorted((f["kind"], f["fixed"]) for f in about_teams)


def test_resume_rebinds_the_lead_resets_the_stale_and_tells_the_others(team, ada, bo, monkeypatch):
    make_native(team, ada={"backendType": "tmux", "isActive": True})
    monkeypatch.setenv("CLAUDE_SESSION_ID", "new-session")
    said = crewpost("teams", "resume", "crew", "I am back.").stdout
    assert (team.roster.lead_session, team.roster.members["ada"]["isActive"]) == (
        "new-session",
        False,
    )
    assert [message.text for message in bo.peek()] == ["I am back."]
    assert ("needs a restart" in said, "lead crew -- --resume new-session" in said) == (True, True)


def test_resume_is_refused_while_the_lead_runs(team):
    team.presence.sessions.record("team-lead", Session(processes.find(os.getppid())))
    assert "is running" in crewpost("teams", "resume", "crew", status=1).stderr


def test_resume_brings_back_a_team_that_claude_code_deleted(team, ada, bo):
    make_native(team)
    team.tasks.add("Open")
    team.tasks.add("Deleted by Claude Code")
    ada.send("bo", "Handled.")
    crewpost("read", "--as", "bo")
    ada.send("bo", "Ours.")
    native.append("bo", "team-lead", "Theirs.")
    native.task_file(2).unlink()
    crewpost("status")
    shutil.rmtree(native.claude_folder())
    assert "teams resume crew" in crewpost("status", "crew", status=1).stderr
    native.inbox("ada").parent.mkdir(parents=True)
    native.append("ada", "bo", "From a teammate that outlived the team.")
    assert crewpost_json("teams", "resume", "crew")["restored"]
    team = Team.open("crew")
    assert sorted(team.roster.members) == ["ada", "bo", "team-lead"]
    assert [task.subject for task in team.tasks.all()] == ["Open"]
    assert [entry["text"] for entry in native.load(native.inbox("bo"))][:2] == ["Ours.", "Theirs."]
    native.assert_valid()


def test_teams_that_claude_code_removed_are_listed_and_those_that_you_deleted_are_not(team, ada):
    make_native(team)
    crewpost("status")
    shutil.rmtree(native.claude_folder())
    crewpost("teams", "create", "unwanted")
    crewpost("teams", "delete", "unwanted")
    for said in (crewpost("teams").stdout, crewpost().stdout):
        assert ("  crew  made " in said, "ada, team-lead" in said) == (True, True)
        assert ("unwanted" in said, "no teams" in said) == (False, False)
    assert "`crewpost lead crew`" in crewpost("status", status=1).stderr
    assert crewpost_json("teams") == []
    assert [each["name"] for each in crewpost_json("teams", "list", "--resumable")] == ["crew"]
    crewpost("teams", "resume", "crew")
    assert crewpost_json("teams", "list", "--resumable") == []


def test_cleanup_removes_only_the_known_dead_and_keeps_their_mail(team, ada, bo):
    make_native(team, bo={"backendType": "tmux", "isActive": False})
    native.append("ada", "bo", "Never read.")
    held = ada.claim(team.tasks.add("Unfinished"))
    die(team, "ada")
    before = native.files()
    assert crewpost_json("teams", "cleanup", "crew", "--dry-run")["removed"] == ["ada"]
    assert native.files() == before
    assert crewpost_json("teams", "cleanup", "crew")["kept"]["bo"] == "unknown"
    assert (native.inbox("ada").exists(), team.tasks.get(held).owner) == (False, None)
    assert "Never read." in crewpost("read", "ada", "--all").stdout
    assert [message.text for message in team.join("ada").peek()] == ["Never read."]
    crewpost("teams", "cleanup", "crew", "bo", status=1)
    crewpost("teams", "cleanup", "crew", "bo", "--force")
    assert sorted(team.roster.members) == ["ada", "team-lead"]


def test_a_teammate_in_a_process_of_its_own_is_found_without_hooks(team, ada):
    make_native(team, ada={"backendType": "tmux"})
    command = ["sh", "-c", "read line", "claude", "--agent-name", "ada", "--team-name", "crew"]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        assert state_of("ada") == "running"
        assert "reads the inbox" in crewpost("read", "--as", "ada", status=1).stderr
    assert state_of("ada") == "dead"


def test_a_new_member_is_not_taken_for_the_dead_one_whose_name_it_has(team, ada):
    die(team, "ada")
    make_native(team, ada={"backendType": "tmux", "joinedAt": (time.time() + 1) * 1000})
    assert crewpost_json("teams", "cleanup")["removed"] == []


def test_doctor_finds_nothing_in_a_sound_team_but_the_missing_clis(team, ada, bo):
    ada.send("bo", "Hello.")
    assert findings(status=0) == []
    assert "codex is not on PATH" in crewpost("doctor").stdout


def test_doctor_changes_nothing_until_asked_and_then_loses_nothing(team, ada, bo):
    ada.claim(team.tasks.add("Held by the dead"))
    team.tasks.add("Torn")
    bo.send("ada", "Stranded.")
    die(team, "ada")
    team.requests.submit_plan("bo", "A plan.", None)
    native.append("adaa", "bo", "To nobody.")
    native.append("bo", "ada", "Whole.")
    native.inbox("bo").write_text(native.inbox("bo").read_text()[:-1] + ', {"from": "ada", "te')
    native.task_file(2).write_text('{"id": "2", "sub')
    native.config().write_text(native.config().read_text(), encoding="utf-8-sig")
    (native.claude_folder() / "teams/Crew/inboxes").mkdir(parents=True)
    native.append("bo", "ada", "Under another spelling.", team="Crew")
    os.mkdir(f"{native.inbox('ada')}.lock")
    open(f"{native.task_file(1)}.lock", "w").close()
    for path in native.claude_folder().rglob("*"):
        os.utime(path, (0, 0))

    before = native.files()
    found = findings(status=1)
    assert native.files() == before
    fixable = ["dead_owner", "split_team", *["stale_lock"] * 2, *["torn_file"] * 3]
    others = ["phantom_inbox", "stranded_mail", "unanswered_request"]
    assert [kind for kind, _ in found] == sorted(fixable + others)
    assert [kind for kind, fixed in findings("--fix", status=1) if fixed] == fixable
    assert [kind for kind, _ in findings(status=1)] == others
    assert [message.text for message in bo.peek()] == ["Whole.", "Under another spelling."]
    assert [task.subject for task in team.tasks.ready()] == ["Held by the dead", "Torn"]
    native.assert_valid()


def test_doctor_names_a_team_whose_lead_is_dead_and_one_with_no_config(team):
    make_native(team)
    die(team, "team-lead")
    (native.claude_folder() / "teams/default/inboxes").mkdir(parents=True)
    native.append("x", "y", "Left by a session with no team.", team="default")
    assert findings(status=1) == [("orphan_team", False)] * 2


def test_a_write_outwaits_a_brief_holder_and_fails_cleanly_for_a_lasting_one(ada, bo, monkeypatch):
    ada.send("bo", "First.")
    lock = f"{native.inbox('bo')}.lock"
    os.mkdir(lock)
    threading.Timer(0.3, os.rmdir, [lock]).start()
    ada.send("bo", "Second.")
    monkeypatch.setattr(locks, "_NATIVE_TIMEOUT", 0.1)
    before = native.files()
    with native.locked(native.inbox("bo")), pytest.raises(StoreError, match="has held the lock"):
        ada.send("bo", "Third.")
    assert native.files() == before
    assert [entry["text"] for entry in json.loads(native.inbox("bo").read_text())] == [
        "First.",
        "Second.",
    ]
