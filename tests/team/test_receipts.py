"""Receipts, offline members and escalation."""

import os

import pytest

from crewpost import NotAllowed, Team
from crewpost.system import processes
from crewpost.team.liveness.sessions import Session
from support import native
from support.model import Say
from support.project import crewpost, crewpost_json, member_text, until


def test_a_receipt_follows_the_evidence(team, ada, bo):
    sent = ada.send("bo", "Hello.").id
    stages = [team.receipts.of(sent).stage]
    with bo.receive():
        stages.append(team.receipts.of(sent).stage)
    stages.append(team.receipts.of(sent).stage)
    with pytest.raises(NotAllowed):
        ada.acknowledge(sent)
    for _ in range(2):
        crewpost("ack", sent, "Done.", "--as", "bo")
    assert [*stages, crewpost_json("why", sent)["receipt"]] == [
        "queued",
        "delivered",
        "handled",
        "acknowledged",
    ]
    assert [message.text for message in ada.peek()] == ["Done."]


def test_mail_that_claude_code_took_is_delivered_and_no_more(team, ada):
    sent = crewpost_json("send", "ada", "Hello.", "--wait", "delivered", "--timeout", 0.1, status=3)
    assert sent["receipt"] == "queued"
    native.inbox("ada").write_text("[]")
    assert team.receipts.wait(sent["id"], "handled", 0.1).stage == "delivered"
    assert "acted on the message is not known" in crewpost("why", sent["id"]).stdout


def test_mail_to_a_stopped_member_is_queued_and_tagged_for_claude_code(team, ada):
    team.presence.sessions.record("ada", Session(processes.current(), ended=True))
    sent = crewpost("send", "ada", '{"type": "shutdown_request"}')
    assert ("Queued for" in sent.stdout, "not running" in sent.stderr) == (True, True)
    assert native.load(native.inbox("ada"))[0]["text"].startswith("[PENDING ACTION] {")
    [message] = crewpost_json("read", "--as", "ada")
    assert (message["text"], message["kind"]) == ('{"type": "shutdown_request"}', "text")


def test_a_respawned_model_sees_waiting_mail_tagged_and_no_handled_mail(project, acp, ada):
    native.append("ada", "bo", "HANDLED", read=True)
    native.append("ada", "bo", "WAITING")
    project.write(member_text("ada", "acp"))
    acp.script("ada", Say("Seen."))
    project.run()
    assert ("[PENDING ACTION] WAITING" in acp.heard("ada"), "HANDLED" in acp.heard("ada")) == (
        True,
        False,
    )


def test_ignored_mail_is_offered_again_then_goes_to_the_lead_then_the_user(
    team, ada, bo, home, monkeypatch
):
    monkeypatch.setenv("CREWPOST_NOTIFY", f"cat >> {home}/notified")
    ada.send("bo", "Please act; $(touch injected).", within=1)
    native.inbox("bo").write_text("[]")
    until(lambda: not team.escalation.deadlines())
    until(lambda: (home / "notified").exists() and "Please act" in (home / "notified").read_text())
    told = [team.member(name).peek() for name in ("bo", "team-lead", "human")]
    assert [len(mail) for mail in told] == [1, 1, 1]
    assert told[0][0].text.startswith("[PENDING ACTION]")
    assert told[0][0].timestamp < told[1][0].timestamp < told[2][0].timestamp
    assert not (home / "injected").exists()
    until(lambda: not team.escalation.has_keeper)


@pytest.mark.parametrize("act", ["ack", "answer"])
def test_mail_that_is_acted_on_is_not_escalated(team, ada, bo, act, monkeypatch):
    monkeypatch.setattr(team.escalation, "start_keeper", lambda: None)
    sent = ada.send("bo", "Please act.", within=0)
    if act == "ack":
        bo.acknowledge(sent.id)
    else:
        native.inbox("bo").write_text("[]")
        native.append("ada", "bo", "Done.", timestamp="2999-01-01T00:00:00.000Z")
    team.escalation.advance()
    assert (team.escalation.deadlines(), bo.peek()) == ({}, [])


def test_an_acknowledgement_answers_a_sender_in_another_team(ada):
    bo = Team.create("other").join("bo")
    given = {"env": os.environ | {"CREWPOST_TEAM": "other"}}
    sent = crewpost_json("send", "ada@crew", "Ready?", "--as", "bo", **given)
    ada.acknowledge(sent["id"], "Yes.")
    assert [(message.sender, message.text) for message in bo.peek()] == [("ada@crew", "Yes.")]


def test_a_repository_cannot_name_the_notify_command(team, home):
    (home / ".atm.toml").write_text('[escalation]\nnotify = "touch ran"\n')
    assert crewpost_json("config")["escalation.notify"]["value"] is None
