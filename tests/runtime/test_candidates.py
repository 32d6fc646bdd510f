"""Several members try one task at once, and one piece of work is merged."""

from collections import Counter

from crewpost import Team
from support.model import Say, done, team_tool, write
from support.project import crewpost, crewpost_json, events, member_text, tasks_text, until

SIZED = """n = task["candidate"]
(home / f"at-{n}").touch()
for other in (1, 2, 3): wait_for(home / f"at-{other}")
put("made", "\\n".join(["broken" if n == 1 else "fine"] * n))
print("Candidate", n)"""


def outcomes_of_attempts():
    attempts = crewpost_json("tasks", "show", 1)["history"]
    return Counter((attempt["candidate"], attempt["outcome"]) for attempt in attempts)


def test_the_check_removes_one_and_the_smallest_of_the_rest_is_merged(project, repository, team_of):
    team_of(SIZED, {"a": {"candidates": 3, "check": "! grep -q broken made"}}, count=3)
    tasks = project.run()
    assert (tasks["a"]["result"], tasks["a"]["attempts"]) == ("Candidate 2", 1)
    assert (repository.merged(), repository.show("made")) == (["Do a"], "fine\nfine")
    others = [repository.show("made", branch) for branch in tasks.summary["git"]["unmerged"]]
    assert others == ["broken", "fine\nfine\nfine"]
    assert outcomes_of_attempts().keys() == {(1, "check failed"), (2, "merged"), (3, "not chosen")}
    assert len({event["actor"] for event in events("task_claimed")}) == 3
    assert events("task_failed") == []


def test_work_that_changes_nothing_does_not_win_by_its_size(project, repository, team_of):
    team_of('task["candidate"] == 1 or put("made")', {"a": {"candidates": 2}}, count=2)
    project.run()
    assert repository.show("made") == "x"


def test_with_fewer_members_than_candidates_each_member_tries_once(project, repository, team_of):
    team_of('put("made", os.environ["CREWPOST_MEMBER"])', {"a": {"candidates": 4}}, count=2)
    project.run()
    assert sorted(event["actor"] for event in events("task_claimed")) == ["worker-1", "worker-2"]


def test_a_round_that_all_lose_costs_one_attempt_and_can_be_accepted(project, repository, team_of):
    body = 'note("made", task["attempt"])'
    team_of(body, {"a": {"candidates": 2, "check": "false"}}, count=2)
    task = project.run(status=1)["a"]
    assert (task["attempts"], "Candidate 2: The check" in task["reason"]) == (2, True)
    assert outcomes_of_attempts() == {(1, "check failed"): 2, (2, "check failed"): 2}
    crewpost("tasks", "accept", "a")
    assert repository.show("made") == "1\n2"


def test_after_a_kill_only_the_unfinished_candidate_is_tried_again(
    project, repository, team_of, home
):
    body = (
        'note(home / "ran", task["candidate"]); task["candidate"] == 1 or meet("go"); put("made")'
    )
    team_of(body, {"a": {"candidates": 2}}, count=2)
    run = project.start()
    until(lambda: (home / "a").exists() and events("candidate_ended"))
    assert [member["tasks"] for member in Team.open().status()["members"]].count(["1"]) == 1
    run.kill()
    run.wait()
    (home / "go").touch()
    project.run()
    assert (sorted(project.notes(home / "ran")), repository.merged()) == ([1, 2, 2], ["Do a"])


def test_cancelling_ends_every_candidate(project, repository, team_of, home):
    team_of('meet("never")', {"a": {"candidates": 2}}, count=2)
    run = project.start()
    until(lambda: len(events("task_claimed")) == 2)
    crewpost("tasks", "cancel", "a")
    assert project.finish(run)["a"]["outcome"] == "cancelled"
    assert outcomes_of_attempts().keys() == {(1, "cancelled"), (2, "cancelled")}


def test_one_of_a_group_is_kept_out_to_review_and_a_program_names_its_choice(
    project, repository, team_of
):
    body = """if task["review"]: print(task["review"]["candidates"][-1]["number"], "is thorough.")
else: put("made", "line\\n" * task["candidate"])"""
    team_of(body, {"a": {"candidates": 3, "reviewer": "worker"}}, count=3)
    project.run()
    [choice] = events("candidate_chosen")
    authors = {event["actor"] for event in events("candidate_ended")}
    assert (choice["candidate"], len(authors), choice["actor"] in authors) == (2, 2, False)
    assert repository.show("made") == "line\nline"


def test_a_model_sees_every_diff_and_chooses(project, repository, acp):
    writer = ["sh", "-c", "echo BY-$CREWPOST_MEMBER > made"]
    members = member_text("w", "command", command=writer, count=2) + member_text("ada", "acp")
    members += member_text("judge", "acp")
    tasks = tasks_text({"a": {"candidates": 2, "reviewer": "judge"}})
    project.write(f'workspace = "worktree"\n[policy]\nallow = ["edit"]\n{members}{tasks}')
    acp.script("ada", write("made", "BY-ADA\nAT-LENGTH"), *done("Long."))
    choices = [team_tool("finish_task", outcome="done", candidate=number) for number in (7, 2)]
    acp.script("judge", *choices, Say("The longer."))
    # The second candidate goes to the other kind of agent, although a second program is free.
    assert project.run()["a"]["member"] == "ada"
    for words in ("+BY-w-", "+BY-ADA", "has no candidate 7"):
        assert words in acp.heard("judge")
    assert repository.show("made") == "BY-ADA\nAT-LENGTH"


def test_every_candidate_and_every_later_turn_hears_why_the_user_rejected_the_work(
    project, repository, acp
):
    members = member_text("w", "acp", count=2) + member_text("judge", "acp")
    tasks = tasks_text({"a": {"candidates": 2, "reviewer": "judge"}})
    project.write(f'workspace = "worktree"\n{members}{tasks}')
    for name in ("w-1", "w-2"):
        for version in range(3):
            acp.script(name, write("made", f"{name} {version}"), *done("Made."))
    choice = team_tool("finish_task", outcome="done", candidate=1), Say("Approved")
    refusal = team_tool("finish_task", outcome="failed", reason="NOT-YET", candidate=1), Say("")
    acp.script("judge", *choice, *refusal, *done("Approved"))
    project.run()
    crewpost("tasks", "reject", "a", "--reason", "USE-TABS")
    project.run()

    def last_prompt(name):
        return acp.heard(name).rpartition('<task id="1">')[2]

    for name in ("w-1", "w-2", "judge"):
        assert "USE-TABS" in last_prompt(name)
    assert "NOT-YET" in last_prompt("judge")
    assert "was approved" not in acp.heard("judge")
