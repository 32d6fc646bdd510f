"""A run begins by bringing the user's new commits into the team's branch."""

import pytest

from support.project import crewpost


@pytest.fixture(autouse=True)
def first_run(project, repository, crew):
    """One task has merged, and another has failed for want of a file."""
    tasks = {"a": "echo team > shared", "b": {"do": "touch b", "check": "test -e fix"}}
    tasks["b"]["after"] = ["a"]
    crew.write(tasks, check="test ! -e broken")
    project.run(status=1)


def test_a_retry_has_the_users_fix(project, repository):
    repository.commit(fix="MINE")
    project.run("--retry")
    assert (repository.show("fix"), repository.show("shared")) == ("MINE", "team")


def test_a_conflict_stops_the_run_until_the_user_follows_the_advice(project, repository):
    tip = repository.git("rev-parse", "crewpost/crew")
    repository.commit(shared="mine\n", fix="")
    stopped = project.run("--retry", status=1).summary["stopped"]
    assert "conflict with crewpost/crew in shared" in stopped
    assert "git merge crewpost/crew" in stopped
    assert repository.git("rev-parse", "crewpost/crew") == tip
    repository.git("merge", "--quiet", "-Xours", "crewpost/crew")
    project.run()
    assert repository.show("shared") == "mine"


def test_p13_commits_that_break_the_check_are_kept_out(project, repository, crew):
    repository.commit(broken="", fix="")
    assert "would fail its check" in project.run("--retry", status=1).summary["stopped"]
    assert ("broken" in repository.git("ls-tree", "crewpost/crew"), crew.turns()) == (
        False,
        ["a", "b"],
    )


def test_the_team_follows_the_branch_that_it_started_on(project, repository):
    repository.commit(fix="MINE")
    repository.git("switch", "--quiet", "--create", "experiment")
    repository.commit(experiment="")
    assert "follows your branch main" in crewpost("run", project.file, "--retry").stdout
    assert "experiment" not in repository.git("ls-tree", "crewpost/crew")
