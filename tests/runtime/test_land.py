"""`land` merges the team's branch into the user's, and costs the user no file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.project import crewpost, crewpost_json, until


@pytest.fixture
def finished(project, team_of):
    """The team has changed `shared`, and made `made` and `out/file`. Its check refuses `poison`."""
    team_of('put("shared"); put("made"); os.mkdir("out"); put("out/file")', {"a": {}})
    slow = "test ! -e ~/slow || { touch ~/checking; until test -e ~/go; do sleep 0.05; done; }"
    project.run("--check", f"test ! -e poison -o ! -e made\n{slow}")


def test_it_fast_forwards_and_leaves_other_uncommitted_work_alone(project, repository, finished):
    (project / "staged").write_text("MINE")
    repository.git("add", "staged")
    (project / "work.py").write_text("MINE")
    repository.git("config", "branch.main.mergeOptions", "--squash")
    landed = crewpost_json("land")
    assert (landed["commits"], len(landed["checks"])) == (1, 1)
    assert repository.git("rev-parse", "main") == repository.git("rev-parse", "crewpost/crew")
    assert repository.git("status", "--porcelain").splitlines() == ["A  staged", " M work.py"]
    assert "has all the work" in crewpost("land").stdout


def test_it_checks_the_merged_result_before_it_changes_anything(project, repository, finished):
    repository.commit(poison="x")
    before = repository.users_state()
    assert "would fail a check" in crewpost("land", status=1).stderr
    assert repository.users_state() == before
    repository.git("rm", "--quiet", "poison")
    repository.commit(mine="x")
    crewpost("land")
    assert [(project / name).exists() for name in ("made", "mine")] == [True, True]
    assert len(repository.git("log", "-1", "--format=%P").split()) == 2


def test_it_overwrites_no_edited_untracked_or_ignored_file(project, repository, finished):
    repository.git("config", "merge.autoStash", "true")
    for name, is_ignored in [("shared", 0), ("made", 0), ("made", 1), ("out", 1), ("made/in", 1)]:
        (project / ".git/info/exclude").write_text("made\nout\n" if is_ignored else "")
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("MINE")
        assert f"nothing was changed: {name}." in crewpost("land", status=1).stderr
        assert (project / name).read_text() == "MINE"
        repository.git("checkout", ".")
        repository.git("clean", "-qfdx")


def test_a_file_that_appears_during_the_check_is_safe(project, repository, finished, home):
    (home / "slow").touch()
    with ThreadPoolExecutor() as pool:
        landing = pool.submit(crewpost, "land", status=1)
        until((home / "checking").exists)
        (project / "made").write_text("MINE")
        (home / "go").touch()
    assert ("made" in landing.result().stderr, (project / "made").read_text()) == (True, "MINE")


def test_a_conflict_a_detached_head_and_the_teams_own_branch_are_refused(repository, finished):
    repository.commit(shared="MINE")
    assert "conflicts with main in shared" in crewpost("land", status=1).stderr
    repository.git("switch", "--quiet", "--detach")
    assert "No branch is checked out" in crewpost("land", status=1).stderr
    repository.git("switch", "--quiet", "crewpost/crew")
    assert "the team's own branches" in crewpost("land", status=1).stderr


def test_a_tasks_own_check_guards_the_merge_too(project, repository, team_of):
    team_of('put("made")', {"a": {"check": "test ! -e poison"}})
    project.run()
    repository.commit(poison="x")
    assert "test ! -e poison" in crewpost("land", status=1).stderr


def test_a_tasks_check_that_a_later_task_made_fail_is_named(project, team_of):
    tasks = {"a": {"check": "grep -q a made"}, "b": {"after": ["a"]}}
    team_of('put("made", task["key"])', tasks)
    project.run()
    said = crewpost("land").stdout
    assert ("fails `grep -q a made`" in said, "not checked" in said) == (True, False)


def test_in_a_linked_worktree_it_merges_into_that_worktrees_branch(repository, finished, tmp_path):
    main, linked = repository.git("rev-parse", "main"), tmp_path / "linked"
    repository.git("worktree", "add", "--quiet", "-b", "feature", str(linked))
    assert crewpost_json("land", "--team", "crew", cwd=linked)["into"] == "feature"
    assert ((linked / "made").exists(), repository.git("rev-parse", "main")) == (True, main)


def test_a_team_without_worktrees_has_nothing_to_land(project):
    project.program("", {"a": {}})
    project.run()
    assert "has no branch" in crewpost("land", status=1).stderr
