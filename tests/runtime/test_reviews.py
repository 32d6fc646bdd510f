"""One member reviews another's work before it merges."""

from support.model import done, sends_back, shell, write
from support.project import crewpost, events, member_text, tasks_text


def reviewed(project, **task):
    members = member_text("ada", "acp", workspace="worktree") + member_text("bo", "acp")
    tasks = tasks_text({"a": {"reviewer": "bo", "attempts": 1, **task}})
    project.write('[policy]\nallow = ["edit", "run:*"]\n' + members + tasks)


def test_a_reviewer_reads_only_and_sends_work_back(project, repository, acp):
    reviewed(project)
    acp.script("ada", write("made", "DRAFT"), *done("One."), write("made", "FINAL"), *done("Two."))
    acp.script("bo", shell("touch by-reviewer"), *sends_back("Not a draft."), *done("Good."))
    task = project.run()["a"]
    assert (task["result"], task["member"], task["attempts"]) == ("Two.", "ada", 1)
    assert ("+DRAFT" in acp.heard("bo"), "only read" in acp.heard("bo")) == (True, True)
    assert "Not a draft." in acp.heard("ada")
    story = crewpost("why", 1).stdout
    assert "to ada. The reviewer bo sent it back: Not a draft." in story
    assert (story.count("Not a draft."), story.count("bo reviewed #1 and approved it")) == (1, 1)
    assert (repository.show("made"), len(repository.merged())) == ("FINAL", 1)
    assert "Crewpost-Reviewer: bo" in repository.merged("%B")


def test_reviews_end_after_their_rounds_with_the_work_kept(project, repository, acp):
    reviewed(project, rounds=2)
    acp.script("ada", write("made", "x"), *done("One."), *done("Two."))
    acp.script("bo", *sends_back("No."), *sends_back("Still no."))
    assert "Still no." in project.run(status=1)["a"]["reason"]
    assert (repository.merged(), repository.show("made", "crewpost/crew.task-1")) == ([], "x")


def test_two_members_that_review_each_other_do_not_wait_for_ever(project, repository, team_of):
    body = 'task["review"] or (meet("a", "b"), put(task["key"]))'
    team_of(body, {key: {"reviewer": "worker"} for key in "ab"}, count=2)
    project.run()
    assert sorted(event["actor"] for event in events("task_reviewed")) == ["worker-1", "worker-2"]
