"""No command, deleted branch or lost ledger makes a task count as completed that is not merged."""

import json
import os

import pytest

from support import native
from support.project import crewpost, crewpost_json


@pytest.mark.parametrize("is_pin_gone", [False, True])
def test_p13_a_deleted_team_branch_is_restored_or_the_run_refuses(
    project, repository, crew, is_pin_gone
):
    crew.write({"api": "touch api"})
    project.run()
    repository.git("branch", "--quiet", "-D", "crewpost/crew")
    if is_pin_gone:
        repository.git("update-ref", "-d", "refs/crewpost/crew/tip")
    repository.git("gc", "--quiet", "--prune=now")
    crew.write({"api": "touch api", "docs": {"do": "cp api docs", "after": ["api"]}})
    if is_pin_gone:
        assert "lacks the commits" in crewpost("run", project.file, status=1).stderr
    else:
        project.run()
        assert (repository.show("docs"), crew.turns()) == ("", ["api", "docs"])


def test_p13_nobody_completes_unmerged_work_by_hand(project, repository, crew):
    crew.write({"a": "echo precious > made"}, check="false")
    project.run(status=1)
    crewpost("tasks", "retry", "a")
    crewpost("join", "eve")
    for words in (["done", "a"], ["claim", "a", "--as", "eve"], ["done", "a", "--as", "eve"]):
        crewpost("tasks", *words, status=1)
    crewpost("teams", "cleanup", "crew")
    assert crewpost_json("tasks", "show", "a")["status"] == "pending"
    assert repository.show("made", "crewpost/crew.task-1") == "precious"


def test_p13_no_member_completes_a_task_past_its_reviewer(team, ada, bo):
    team.tasks.add("Reviewed", reviewer="ada")
    assert "is the reviewer" in crewpost("tasks", "claim", 1, "--as", "ada", status=1).stderr
    assert "needs a review" in crewpost("tasks", "claim", 1, "--as", "bo", status=1).stderr
    crewpost("tasks", "done", 1, "--as", "bo", status=1)
    assert not team.tasks.get("1").completed


def test_p13_no_member_gets_past_the_teams_check_by_a_file_or_under_the_users_name(project):
    body = """
    for verb in () if task["key"] == "b" else ("done", "cancel", "delete"):
        command = ["crewpost", "tasks", verb, "b", "--as", "human"]
        note("refusals", subprocess.run(command, capture_output=True, text=True).stderr)
    sys.exit(1)
    """
    project.program(body, {"a": {"attempts": 1}, "b": {"attempts": 1}})
    project.run("--check", "false", status=1)
    assert ["belongs to the member" in text for text in project.notes("refusals")] == [True] * 3
    crewpost("tasks", "add", "Added later")
    assert "may not delete" in crewpost("tasks", "delete", 2, "--as", "worker", status=1).stderr
    for number in (1, 2, 3):
        path = native.task_file(number)
        path.write_text(json.dumps(native.load(path) | {"status": "completed", "owner": "worker"}))
    states = [task["state"] for task in crewpost_json("tasks", "list")]
    assert states == ["failed", "failed", "pending"]


def test_a_lost_ledger_runs_no_completed_task_again(project, repository, crew, home):
    crew.write({"deploy": "touch made"})
    project.run()
    [ledger] = home.glob("state/teams/*/*/ledger.db")
    ledger.write_bytes(os.urandom(8192))
    assert "aside" in crewpost("run", project.file, status=1).stderr
    ledger.rename(home / "aside.db")
    assert len(project.run().summary["tasks"]) == 1
    assert (crew.turns(), repository.merged()) == (["deploy"], ["Do deploy"])
