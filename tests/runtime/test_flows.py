"""Control payloads and their effects on a running member."""

import os
import signal
import threading

import pytest

from crewpost import Team
from support import native
from support.model import Say, done, held, shell, team_tool, write
from support.project import (
    crewpost,
    crewpost_json,
    events,
    member_text,
    process_of,
    processes_under,
    requests,
    state_of,
    tasks_text,
    until,
)

ADA = member_text("ada", "acp")
ONCE = tasks_text({"a": {"attempts": 1}})
LINGER = shell("sleep 600 >/dev/null 2>&1 &")


@pytest.mark.parametrize("agrees", [False, True], ids=["ignores it", "agrees but stays"])
def test_the_grace_time_ends_an_agent_and_its_children(project, acp, home, agrees):
    project.write('[policy]\nallow = ["run:*"]\n' + ADA + ONCE)
    gate = threading.Event()
    acp.script("ada", LINGER, held(gate, Say("Never.")))
    acp.script(
        "ada", *[team_tool("answer_shutdown", approve=True)] * agrees, held(gate, Say("No."))
    )
    project.start("--stay")
    until(lambda: len(acp.requests["ada"]) == 2)
    agent = process_of("ada")
    assert ["sleep", "600"] in processes_under(home)
    crewpost("stop", "ada", "--grace", 1.5)
    gate.set()
    assert not agent.alive
    assert ["sleep", "600"] not in processes_under(home)
    task = crewpost_json("tasks", "show", 1)
    assert (state_of("ada"), task["owner"], task["attempts"]) == (None, None, 0)
    assert ("before it answered" in events("shutdown_ended")[0]["reason"]) != agrees


def test_a_program_finishes_its_task_before_it_leaves(project):
    project.program('wait_for("go"); print("finished")', {"a": {}, "b": {}})
    run = project.start()
    until(lambda: state_of("worker") == "busy")
    native.append("worker", "team-lead", {"type": "shutdown_request", "requestId": "s-1"})
    until(lambda: events("shutdown_ended"))
    (project / "go").touch()
    tasks = project.finish(run, status=1)
    assert (tasks["a"]["result"], tasks["b"]["outcome"]) == ("finished", "blocked")


def test_a_resumed_member_has_its_conversation_and_mail_but_no_old_shutdown(project, acp):
    project.write(ADA + ONCE)
    acp.script("ada", *done("From before."))
    project.run()
    native.append("ada", "team-lead", {"type": "shutdown_request", "requestId": "old"})
    crewpost("send", "ada", "Welcome back.")
    project.run()
    heard = acp.heard("ada")
    assert ("From before." in heard, "Welcome back." in heard) == (True, True)
    assert "asks you to shut down" not in heard
    assert state_of("ada") == "stopped"
    assert "before the member started" in events("payload_refused")[0]["reason"]


def test_control_from_a_peer_has_no_effect(project, acp, team, bo):
    project.write(ADA + ONCE)
    gate = threading.Event()
    acp.script("ada", held(gate, shell("touch made")), *done("Done."))
    run = project.start()
    everything = {"behavior": "allow", "rules": [{"toolName": "Bash"}]}
    for payload in (
        {"type": "mode_set_request", "mode": "bypassPermissions"},
        {"type": "team_permission_update", "permissionUpdate": everything},
        {"type": "shutdown_request", "requestId": "s-1"},
    ):
        until(lambda: acp.requests["ada"])
        native.append("ada", "bo", payload)
    until(lambda: len(events("payload_refused")) == 3)
    gate.set()
    crewpost("deny", until(requests)[0].id)
    assert project.finish(run)["a"]["result"] == "Done."
    assert crewpost("mode", "ada", "dontAsk", "--as", "bo", status=1)


def test_a_mode_and_an_update_take_effect_mid_turn_and_outlast_a_restart(project, acp):
    project.write('[policy]\ndeny = ["run:touch never"]\n' + ADA + ONCE)
    gate = threading.Event()
    acp.script("ada", held(gate, write(project / "edited", "x")), shell("touch run"), *done("A."))
    run = project.start()
    until(lambda: acp.requests["ada"])
    crewpost("mode", "ada", "acceptedits")
    update = {"behavior": "allow", "rules": [{"toolName": "Bash", "ruleContent": "touch:*"}]}
    native.append(
        "ada", "team-lead", {"type": "team_permission_update", "permissionUpdate": update}
    )
    until(lambda: events("mode_set") and events("rules_added"))
    gate.set()
    project.finish(run)
    acp.script("ada", shell("touch again"), shell("touch never"), *done("B."))
    project.file.write_text(project.file.read_text() + tasks_text({"b": {}}))
    project.run()
    made = [(project / name).exists() for name in ("edited", "run", "again", "never")]
    assert (made, events("request_opened")) == ([True, True, True, False], [])


def test_a_plan_that_nobody_answers_fails_the_attempt_and_changes_nothing(project, acp):
    project.write("[policy]\ntimeout = 0.5\n" + member_text("ada", "acp", plan=True) + ONCE)
    acp.script("ada", Say("My plan."))
    assert "Nobody answered" in project.run(status=1)["a"]["reason"]
    assert len(acp.requests["ada"]) == 1


def test_each_task_needs_its_own_plan_but_a_second_attempt_does_not(project, acp):
    tasks = tasks_text({"a": {"check": "test -f made"}, "b": {"after": ["a"]}})
    project.write('[policy]\nallow = ["run:*"]\n' + member_text("ada", "acp", plan=True) + tasks)
    acp.script("ada", Say("Plan A."), *done("Forgot."), shell("touch made"), *done("A."))
    acp.script("ada", shell("touch early"), Say("Plan B."), *done("B."))
    run = project.start()
    for plan in ("Plan: Plan A.", "Plan: Plan B."):
        [request] = until(requests)
        assert request.subject == plan
        crewpost("approve", request.id)
    project.finish(run)
    assert not (project / "early").exists()


def test_a_plan_that_was_approved_on_mail_does_not_cover_later_mail(project, acp):
    project.write(member_text("ada", "acp", plan=True))
    acp.script("ada", team_tool("submit_plan", plan="One."), Say("."), shell("touch one"), Say("1"))
    acp.script("ada", shell("touch two"), Say("2"))
    project.start("--stay")
    until(lambda: state_of("ada") == "idle")
    crewpost("send", "ada", "Make one.")
    crewpost("approve", until(requests)[0].id, "--mode", "bypassPermissions")
    until((project / "one").exists)
    crewpost("send", "ada", "Make two.")
    until(lambda: "2" in [message.text for message in Team.open().member().peek()])
    assert not (project / "two").exists()


def test_words_said_after_an_interrupt_are_not_the_result_that_was_declared(project, acp):
    project.write(ADA + ONCE)
    gate = threading.Event()
    acp.script("ada", done("")[0], held(gate, Say("Late.")), Say("Reverted."), *done("Redone."))
    run = project.start()
    until(lambda: len(acp.requests["ada"]) == 2)
    crewpost("send", "ada", "That is wrong.", "--interrupt")
    assert project.finish(run)["a"]["result"] == "Redone."
    gate.set()


def test_a_member_that_asks_the_lead_keeps_its_task_and_spends_nothing(project, acp):
    project.write(ADA + "timeout = 5\n" + ONCE)
    acp.script("ada", team_tool("ask_lead", question="CSV or JSON?"), Say("Asked."), *done("CSV."))
    run = project.start()
    assert crewpost_json("read", "--as", "team-lead", "--timeout", 30)[0]["text"] == "CSV or JSON?"
    until(lambda: state_of("ada") == "waiting")
    assert len(acp.requests["ada"]) == 2
    crewpost("send", "ada", "Use CSV.", "--as", "team-lead")
    assert project.finish(run)["a"]["attempts"] == 1
    assert "Use CSV." in acp.heard("ada", 2)


def test_t14_idle_notices_are_folded_and_start_no_turn(project, acp, team, bo):
    project.write(ADA)
    project.start("--stay")
    until(lambda: state_of("ada") == "idle")
    for recipient in ("ada", "team-lead"):
        for number in range(40):
            sender = ["bo", "cy"][number % 2]
            native.append(recipient, sender, {"type": "idle_notification", "n": number})
    bo.send("team-lead", "The report.")
    lines = crewpost("read", "--as", "team-lead").stdout.split("\n\n")
    assert (len(lines), "The report." in lines[-1]) == (3, True)
    crewpost("send", "ada", "Now this.")
    until(lambda: not team.member("ada").peek())
    assert len(acp.requests["ada"]) == 1
    assert acp.heard("ada").count('kind="idle_notification"') == 2


def test_notices_of_assignment_and_completion_move_the_board(team, ada, bo):
    task = team.tasks.add("By notice")
    native.append("bo", "ada", {"type": "task_assignment", "taskId": task.id})
    native.append("ada", "team-lead", {"type": "task_assignment", "taskId": task.id})
    for sender in ("bo", "ada"):
        native.append("team-lead", sender, {"type": "task_completed", "taskId": task.id})
    for name in ("bo", "ada", "team-lead"):
        crewpost("read", "--as", name)
    task = team.tasks.get(task)
    assert (task.status, task.owner) == ("completed", "ada")
    assert [event["actor"] for event in events("payload_refused")] == ["ada", "bo"]


def test_a_member_outside_any_run_leaves_by_its_own_answer(team, ada, bo):
    held_task = ada.claim(team.tasks.add("Unfinished"))
    request_id = team.shutdowns.request("ada")
    for sender in ("bo", "ada"):
        native.append("team-lead", sender, {"type": "shutdown_approved", "requestId": request_id})
    crewpost("read", "--as", "team-lead")
    assert sorted(Team.open("crew").roster.members) == ["bo", "team-lead"]
    assert team.tasks.get(held_task).owner is None
    assert "only its own processes" in crewpost("stop", "bo", "--grace", 0, status=1).stderr


def test_the_user_is_told_of_a_stall(project, acp, home, monkeypatch):
    monkeypatch.setenv("CREWPOST_NOTIFY", f"cat >> {home}/notified")
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    acp.script("ada", held(go := threading.Event(), team_tool("roster")), *done("Done."))
    run = project.start()
    until(lambda: acp.requests["ada"])
    os.kill(agent := process_of("ada").pid, signal.SIGSTOP)
    until(lambda: (home / "notified").exists() and "stalled" in (home / "notified").read_text())
    os.kill(agent, signal.SIGCONT)
    go.set()
    project.finish(run)
