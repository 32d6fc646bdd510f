"""One member reviews another's work before it merges."""

from support.model import Say, done, sends_back, shell, team_tool, write
from support.project import crewpost, crewpost_json, events, member_text, tasks_text


def reviewed(project, **task):
    members = member_text("ada", "acp", workspace="worktree") + member_text("bo", "acp")
    tasks = tasks_text({"a": {"reviewer": "bo", "attempts": 1, **task}})
    project.write('[policy]\nallow = ["edit", "run:*"]\n' + members + tasks)


def test_a_reviewer_sends_work_back_and_none_of_its_files_is_merged(project, repository, acp):
    reviewed(project)
    acp.script("ada", write("made", "DRAFT"), *done("One."), write("made", "FINAL"), *done("Two."))
    acp.script("bo", shell("touch by-reviewer"), *sends_back("Not a draft."))
    acp.script("bo", shell("echo FILES: *; echo SPOILT > made; touch more"), *done("Approved."))
    task = project.run()["a"]
    assert (task["result"], task["member"], task["attempts"]) == ("Two.", "ada", 1)
    assert task["remarks"] == []
    for words in ("+DRAFT", "No check has tested the work", "FILES: made shared"):
        assert words in acp.heard("bo")
    assert repository.git("ls-tree", "--name-only", "crewpost/crew").split() == ["made", "shared"]
    assert "Not a draft." in acp.heard("ada")
    story = crewpost("why", 1).stdout
    assert "to ada. bo reviewed the work, and sent it back: Not a draft." in story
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


def test_a_reviewer_runs_the_check_unasked_and_its_remarks_are_kept(project, repository, acp):
    check = "sh prepared && test -e made"
    head = f'workspace = "worktree"\ncheck = "{check}"\nsetup = "echo echo TESTS-RAN > prepared"\n'
    members = member_text("ada", "acp") + member_text("bo", "acp", role="reviewer")
    tasks = tasks_text({"a": {"reviewer": "reviewer"}, "b": {}})
    project.write(f'{head}[policy]\nallow = ["edit"]\n{members}{tasks}')
    acp.script("ada", write("made", "x"), *done("Made."), write("made", "x"), *done("Also."))
    approval = team_tool("finish_task", outcome="done", reason="The name is odd.")
    acp.script("bo", shell(check), approval, Say("Add a test later."))

    printed = crewpost("run", project.file).stdout
    assert f"has passed this check:\n\n<task-check>\n{check}" in acp.heard("bo")
    assert ("\nTESTS-RAN" in acp.heard("bo"), events("request_opened")) == (True, [])
    assert "bo approved the work, and remarked: The name is odd. Add a test later." in printed
    assert "Add a test later." in crewpost("tasks", "show", "a").stdout
    assert [task["author"] for task in crewpost_json("tasks", "list")] == ["ada", "ada"]
