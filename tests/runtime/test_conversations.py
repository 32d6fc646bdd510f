"""What a member's conversation holds, and who is woken. Every token in it is paid for again."""

import pytest

from support.model import Refuse, Say, Tokens, done, shell, team_tool
from support.project import crewpost, crewpost_json, member_text, tasks_text

ALLOW = '[policy]\nallow = ["run:*"]\n'


@pytest.mark.agents
@pytest.mark.usefixtures("claude")
def test_a_long_conversation_ends_with_its_task_but_the_mail_for_the_next_is_kept(project, acp):
    acp.tokens_of = lambda _: Tokens(input=30_000)
    tasks = {
        "first": {"for": "ada", "check": "test -f fixed"},
        "other": {"for": "bo", "after": ["first"]},
        "second": {"for": "ada", "after": ["other"]},
    }
    project.write(
        ALLOW + member_text("ada", "claude") + member_text("bo", "acp") + tasks_text(tasks)
    )
    acp.script("ada", *done("ONE-TRY"), shell("touch fixed"), *done("Fixed."))
    acp.script("ada", Say("Noted."), *done("Second."))
    acp.script("bo", team_tool("send", to="ada", text="USE-TABS"), shell("sleep 1"), *done("Sent."))
    assert project.run()["second"]["result"] == "Second."
    assert "ONE-TRY" in acp.heard("ada", 4), "another attempt at the task needs what came before"
    heard = acp.heard("ada")
    assert ("Do first" in heard, "Do second" in heard, "USE-TABS" in heard) == (False, True, True)


def test_p16_a_model_that_refuses_everything_stops_its_member_and_fails_no_task(project, acp):
    project.write(member_text("ada", "acp") + tasks_text({key: {"attempts": 1} for key in "ab"}))
    acp.refusal_of = lambda _: Refuse(400)
    tasks = project.run(status=1)
    assert [(task["outcome"], task["attempts"]) for task in tasks.values()] == [("blocked", 0)] * 2
    assert (tasks.summary["members"][0]["cause"], len(acp.requests["ada"])) == ("refused", 2)


def test_a_task_that_was_cut_short_goes_on_with_its_steps_in_another_conversation(project, acp):
    members = member_text("ada", "acp", fallback="bo") + member_text("bo", "acp")
    project.write(ALLOW + members + tasks_text({"a": {"for": "ada", "attempts": 1}}))
    acp.script("ada", shell("touch half-done"), *[Refuse(429)] * 9)
    acp.script("bo", *done("Stood in."))
    task = project.run()["a"]
    assert (task["member"], task["result"]) == ("bo", "Stood in.")
    assert "touch half-done" in acp.heard("bo", 0)


def test_members_that_work_between_their_mails_are_not_taken_for_a_loop(project, acp, team):
    for name, other in (("ada", "bo"), ("bo", "ada")):
        turn = [shell("true"), team_tool("send", to=other, text="Your move."), Say("Sent.")]
        acp.script(name, *turn * 11)
    project.write(ALLOW + member_text("ada", "acp") + member_text("bo", "acp"))
    team.join("ada")
    team.member().send("ada", "Begin.")
    assert "only exchanged mail" not in crewpost("run", project.file).stdout
    assert crewpost_json("status")["usage"]["turns"] == 23


def test_the_lead_sleeps_through_a_failed_check_that_the_run_sends_back(project, repository, acp):
    members = member_text("team-lead", "acp") + member_text("ada", "acp")
    task = tasks_text({"a": {"check": "test -f fixed"}})
    project.write('goal = "Ship it"\n' + ALLOW + members + task)
    acp.script("team-lead", Say("Waiting."), *done("Shipped."))
    acp.script("ada", *done("Broken."), shell("touch fixed"), *done("Fixed."))
    tasks = project.run()
    assert (tasks["a"]["attempts"], tasks["goal"]["usage"]["turns"]) == (2, 2)
    assert "My attempt at task" in acp.heard("team-lead")


def test_a_task_that_fills_one_conversation_after_another_fails_in_the_end(project, acp):
    project.write(ALLOW + member_text("ada", "acp") + tasks_text({"a": {"attempts": 1}}))
    acp.script("ada", *[shell("true"), Refuse(400)] * 9)
    assert project.run(status=1)["a"]["outcome"] == "failed"
    assert len(acp.requests["ada"]) == 4 * 2
