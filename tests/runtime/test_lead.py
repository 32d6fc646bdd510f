"""A model as lead."""

import re

import pytest

from support.model import Say, done, sends_back, shell, team_tool, write
from support.project import (
    crewpost,
    crewpost_json,
    events,
    member_text,
    outcomes,
    processes_under,
    requests,
    tasks_text,
    until,
)

LED = 'goal = "Ship it."\n' + member_text("team-lead", "acp")


def answer(model, **verdict):
    """The lead answers the last request that it was shown."""

    def step():
        ids = re.findall(r"(?:plan|perm)-\d+-\w+", model.heard("team-lead"))
        return team_tool("answer", id=ids[-1], **verdict)

    return step


@pytest.mark.agents
def test_a_goal_needs_no_team_file(project, claude, codex, home):
    claude.script(
        "team-lead",
        team_tool("add_task", subject="Write it", description="In made.", member="ada"),
        team_tool("add_task", subject="Check it", description="", after=["2"]),
        team_tool("spawn", name="ada", backend="gemini"),
        team_tool("spawn", name="ada", backend="codex", plan=True),
        team_tool("spawn", name="bo"),
        *done("Too early."),
        answer(claude, approve=False, feedback="Say which file."),
        Say("."),
        *[answer(claude, approve=True), Say(".")] * 2,
        *done("All shipped."),
    )
    claude.script("ada", Say("A plan."), Say("A better plan."), write(project / "made", "x"))
    claude.script("ada", *done("Wrote it."), Say("I will look."), *done("Checked."))
    words = ["run", "--goal", "Ship it.", "--allow", "edit", "--max-members", 1]
    tasks = outcomes(crewpost_json(*words, cwd=project.folder))
    assert [task["result"] for task in tasks.values()] == ["All shipped.", "Wrote it.", "Checked."]
    assert (tasks.summary["report"], (project / "made").exists()) == ("All shipped.", True)
    heard = claude.heard("team-lead")
    for words in (
        "The agents are: claude, codex",
        "limit of 1 members",
        "is not finished",
        "Checked.",
    ):
        assert words in heard
    assert tasks.summary["members"][0]["usage"]["turns"] == 5
    assert processes_under(home) == []


def test_a_goal_without_any_agent_cli_says_so():
    assert "Install one" in crewpost("run", "--goal", "Ship it.", status=1).stderr


def test_a_tool_request_goes_to_the_user_and_the_lead_cannot_answer_it(project, acp):
    project.write(LED + member_text("ada", "acp") + tasks_text({"a": {}}))
    acp.script("ada", shell("touch made"), *done("Done."))
    acp.script("team-lead", Say("Waiting."), answer(acp, approve=True), Say("."), *done("Shipped."))
    run = project.start()
    [request] = until(requests)
    until(lambda: events("usage"))
    assert len(acp.requests["team-lead"]) == 1
    crewpost("send", "team-lead", f"Please look at {request.id}.")
    until(lambda: "Only the user" in acp.heard("team-lead"))
    crewpost("deny", request.id)
    project.finish(run)
    assert not (project / "made").exists()


def test_the_lead_answers_tool_requests_if_the_user_says_so(project, acp):
    members = LED + "approves = true\n" + member_text("ada", "acp")
    project.write(members)
    acp.script("ada", shell("touch made"), *done("Done."))
    acp.script("team-lead", team_tool("add_task", subject="Make it", description=""), Say("."))
    acp.script("team-lead", answer(acp, approve=True), Say("."), *done("Shipped."))
    project.run()
    assert (project / "made").exists()


def test_the_lead_hears_of_a_failure_and_retries_with_better_words(project, acp):
    project.write(LED + member_text("ada", "acp") + tasks_text({"a": {"attempts": 1}}))

    def fails_once_the_lead_waits():
        until(lambda: acp.requests["team-lead"])
        return team_tool("finish_task", outcome="failed", reason="Which port?")

    acp.script("ada", fails_once_the_lead_waits, Say("."), *done("Done."))
    acp.script(
        "team-lead", Say("."), team_tool("retry_task", id="2", description="Port 8."), Say(".")
    )
    acp.script("team-lead", *done("Shipped."))
    project.run()
    assert ("Which port?" in acp.heard("team-lead"), "Port 8." in acp.heard("ada")) == (True, True)


def test_a_lead_that_does_nothing_fails_the_run_in_a_few_turns(project, acp):
    project.write(LED)
    assert project.run(status=1)["goal"]["outcome"] == "failed"
    assert len(acp.requests["team-lead"]) == 6


def test_a_briefing_of_a_large_team_stays_short(team):
    for number in range(5):
        team.join(f"member-{number}").send("team-lead", "Hello.")
        team.requests.submit_plan(f"member-{number}", "A long plan. " * 500, None)
    for _ in range(200):
        team.tasks.add("A long subject. " * 50)
    briefing = crewpost("brief", "--as", "team-lead").stdout
    assert len(briefing.encode()) < 2_000
    for words in ("You are team-lead", "member-4", "#1 A long", "plan-", "Unread mail: 10"):
        assert words in briefing


def test_a_new_goal_is_new_work_on_the_same_branch_and_an_old_one_is_not(project, repository, acp):
    project.write(member_text("team-lead", "acp") + '[policy]\nallow = ["run:touch *"]')
    repository.commit()
    acp.script("team-lead", shell("touch csv"), *done("CSV is done."))
    acp.script("team-lead", shell("touch json"), *done("JSON is done."))

    def report(goal):
        return project.run("--goal", goal).summary["report"]

    assert [report("Add CSV."), report("Add JSON.")] == ["CSV is done.", "JSON is done."]
    assert "Add JSON." in acp.heard("team-lead")
    calls = len(acp.requests["team-lead"])
    assert [report("Add JSON."), report("Add CSV.")] == ["JSON is done.", "CSV is done."]
    assert len(acp.requests["team-lead"]) == calls
    assert [task["key"] for task in crewpost_json("tasks", "list")] == ["goal", "goal:2"]
    assert {"csv", "json"} <= set(repository.git("ls-tree", "--name-only", "crewpost/crew").split())


def test_a_new_goal_replaces_one_that_is_not_finished(project, acp):
    project.write(LED)
    project.run(status=1)
    acp.script("team-lead", *done("Smaller, and shipped."))
    tasks = project.run("--goal", "Ship less.")
    assert [(key, task["subject"]) for key, task in tasks.items()] == [("goal", "Ship less.")]
    assert tasks.summary["report"] == "Smaller, and shipped."


def test_a_new_goal_after_a_cancelled_one_is_worked_on(project, acp):
    project.write(LED)
    project.run(status=1)
    crewpost("tasks", "cancel", "goal")
    again = crewpost("run", project.file)
    assert "crewpost tasks retry goal" in again.stdout + again.stderr
    acp.script("team-lead", *done("Smaller, and shipped."))
    tasks = project.run("--goal", "Ship less.")
    assert [task["outcome"] for task in tasks.values()] == ["cancelled", "completed"]
    assert tasks.summary["report"] == "Smaller, and shipped."


def test_a_goal_is_refused_in_a_repository_that_git_cannot_read(project, repository, acp):
    project.write(LED)
    repository.commit()
    (project / ".git/config").write_text("[damaged")
    assert "bad config line" in crewpost("run", project.file, status=1).stderr
    crewpost("run", project.file, "--workspace", "shared", "--dry-run")


def test_a_lead_replaces_a_failed_task_and_the_run_still_succeeds(project, acp):
    project.write(LED + member_text("ada", "acp") + tasks_text({"mine": {}}))
    acp.script("ada", *done("The user's is done."), *sends_back("No port.") * 2)
    acp.script("ada", *done("Second way."), *done("Documented."))

    def once_it_has_failed():
        until(lambda: events("task_failed"))
        return team_tool("finish_task", outcome="done")

    acp.script(
        "team-lead",
        team_tool("add_task", subject="First way", description="", after=["2"]),
        team_tool("add_task", subject="Document it", description="", after=["3"]),
        once_it_has_failed,
        team_tool("board", id="3"),
        team_tool("cancel_task", id="1"),
        team_tool("cancel_task", id="2"),
        team_tool("add_task", subject="For nobody", description="", member="cy"),
        team_tool("board"),
        team_tool("cancel_task", id="5"),
        team_tool("add_task", subject="Second way", description=""),
        team_tool("cancel_task", id="3", replaced_by="6"),
        lambda: until(lambda: len(events("task_completed")) == 3) and Say("."),
        *done("Shipped."),
    )
    tasks = project.run()
    assert [tasks[key]["outcome"] for key in "3456"] == ["cancelled", "completed"] * 2
    assert tasks["4"]["result"] == "Documented."
    heard = acp.heard("team-lead")
    for words in (
        "Task 3 has failed. Call retry_task, or cancel_task",
        "#3 First way (failed)\n\nWhy the last attempt failed:\nNo port.",
        "Task 1 is your own task.",
        "Task 2 is the user's",
        "Added task 5. It needs you to spawn cy.",
        "#4 Document it (blocked; after #3)\n#5 For nobody (ready; for cy, who is not in the team)",
        "My attempt at task 3 failed.\nNo port.",
        "Task 6 is completed.\nSecond way.",
    ):
        assert words in heard
    assert '{"' not in heard
    assert "<task-goal>\nShip it.\n</task-goal>" in acp.heard("ada")
