"""Caps, and what stops a team that is getting nowhere."""

import pytest

from support.model import TOKENS_IN, TOKENS_OUT, Say, done, team_tool
from support.project import crewpost, crewpost_json, member_text, tasks_text

FOUR = tasks_text({key: {} for key in "abcd"})
PER_TASK = 2 * (TOKENS_IN + TOKENS_OUT)


def outcomes(tasks):
    return [task["outcome"] for task in tasks.values()]


@pytest.mark.parametrize("cap", ["turns = 2", f"tokens = {2 * PER_TASK}"])
def test_a_cap_stops_new_work_until_it_is_raised(project, acp, cap):
    acp.script("ada", *done("Done.") * 4)
    project.write(f"[limits]\n{cap}\n" + member_text("ada", "acp") + FOUR)
    for _ in range(2):
        tasks = project.run(status=1)
        assert outcomes(tasks) == ["completed"] * 2 + ["blocked"] * 2
    assert "reached its limit" in tasks.summary["stopped"]
    usage = tasks.summary["members"][0]["usage"]
    assert (usage["turns"], usage["cost_usd"], len(acp.requests["ada"])) == (2, None, 4)
    assert "cost unknown" in crewpost("status").stdout
    assert "1 turn, 240 tokens in" in crewpost("tasks", "show", 1).stdout
    project.run("--max-turns", 9, "--max-tokens", 9_000)


def test_members_that_start_together_cannot_pass_a_cap_together(project, acp):
    project.write("[limits]\nturns = 2\n" + member_text("m", "acp", count=4) + FOUR)
    tasks = project.run(status=1)
    assert sum(map(len, acp.requests.values())) == 2
    assert "limit of 2 turns" in tasks.summary["stopped"]


def test_a_members_own_cap_leaves_the_work_to_others(project, acp):
    acp.script("ada", *done("Done.") * 4)
    acp.script("bo", *done("Done.") * 4)
    project.write(
        member_text("ada", "acp") + "limits.turns = 1\n" + member_text("bo", "acp") + FOUR
    )
    assert [task["member"] for task in project.run().values()].count("ada") <= 1


def test_a_cap_on_cost_is_refused_for_an_agent_that_reports_none(project, acp):
    project.write("[limits]\ncost = 5\nturns = 9\n" + member_text("ada", "acp"))
    assert "no known price" in crewpost("run", project.file, status=1).stderr


def test_a_cap_on_time_ends_the_run_and_lists_what_is_left(project):
    project.program('task["key"] == "a" or wait_for("never")', {"a": {}, "b": {}})
    tasks = project.run("--max-time", 1.5, status=1)
    assert (outcomes(tasks), "1.5 s" in tasks.summary["stopped"]) == (
        ["completed", "blocked"],
        True,
    )


def test_the_cap_on_members_refuses_a_spawn(project):
    project.program("", {})
    crewpost("run", project.file, "--detach", "--max-members", 2)
    crewpost("spawn", "second", "--command", "true")
    assert "limit of 2 members" in crewpost("spawn", "third", "--command", "true", status=1).stderr


def test_models_that_only_keep_each_other_awake_are_stopped_and_their_mail_kept(project, acp, team):
    for name, other in (("ada", "bo"), ("bo", "ada")):
        acp.script(name, *[team_tool("send", to=other, text="Thanks!"), Say("Sent.")] * 40)
    project.write(member_text("ada", "acp") + member_text("bo", "acp"))
    team.join("ada")
    team.member().send("ada", "Thank bo.")
    assert "took 10 turns in which it only exchanged mail" in crewpost("run", project.file).stdout
    assert [len(acp.requests[name]) for name in ("ada", "bo")] == [20, 20]
    assert crewpost_json("read", "--as", "ada", "--peek")[0]["text"] == "Thanks!"


def test_a_member_whose_turns_always_fail_is_given_up_before_it_fails_the_board(project, acp):
    project.write(member_text("ada", "acp") + FOUR)
    tasks = project.run(status=1)
    assert [task["attempts"] for task in tasks.values()] == [2, 1, 0, 0]
    assert "3 times in a row" in tasks.summary["members"][0]["detail"]


def test_what_a_member_used_is_still_counted_after_it_has_left(project, acp):
    acp.script("ada", *done("Done."))
    acp.script("bo", *done("Done."))
    tasks = tasks_text({"a": {"for": "ada"}, "b": {"for": "bo"}})
    project.write(member_text("ada", "acp") + member_text("bo", "acp") + tasks)
    project.run()
    crewpost("stop", "ada")
    status = crewpost_json("status")
    assert [member["name"] for member in status["members"]] == ["bo", "team-lead"]
    assert status["usage"]["input_tokens"] == 4 * TOKENS_IN
    shown = crewpost("status").stdout
    assert ("In all: 2 turns" in shown, "ada (left): 1 turn" in shown) == (True, True)
