"""The user takes a merged task's work off the team's branch, and has the task done again."""

import signal

import pytest

from support.project import crewpost, crewpost_json, events, until

REDOES = 'put(task["key"] + ("-again" if task["error"] else "")); print(task["error"])'


def files(repository):
    return set(repository.git("ls-tree", "--name-only", "crewpost/crew").split()) - {
        *("shared", "team.toml", "work.py")
    }


def reject(key, status=0):
    return crewpost("tasks", "reject", key, "--reason", "Too slow.", status=status)


def test_the_task_and_its_dependants_leave_the_branch_and_are_done_again(
    project, repository, team_of
):
    team_of(REDOES, {"a": {"check": "ls a*"}, "b": {"after": ["a"]}, "other": {}})
    first = project.run()
    before = repository.users_state()
    assert "open again too: #2" in reject("a").stdout
    assert (files(repository), repository.users_state()) == ({"other"}, before)
    assert [task["state"] for task in crewpost_json("tasks", "list")] == ["pending"] * 2 + [
        "merged"
    ]
    assert "Too slow." in crewpost("why", "crewpost/crew", cwd=project.folder).stdout

    tasks = project.run()
    assert files(repository) == {"a-again", "b-again", "other"}
    assert "Too slow." in tasks["a"]["result"]
    assert first["b"]["commit"][:12] in tasks["b"]["result"]
    history = crewpost_json("tasks", "show", "a")["history"]
    assert [attempt["outcome"] for attempt in history] == ["rejected", "merged"]


def test_a_rejection_that_would_break_the_check_changes_nothing(project, repository, team_of):
    team_of(REDOES, {"a": {}, "needs-a": {}})
    project.run("--check", "test -e a -o ! -e needs-a")
    tip = repository.git("rev-parse", "crewpost/crew")
    assert "would fail a check" in reject("a", status=1).stderr
    assert (repository.git("rev-parse", "crewpost/crew"), events("task_rejected")) == (tip, [])
    reject("needs-a")
    reject("a")
    assert files(repository) == set()


def test_the_task_that_made_the_check_pass_can_be_rejected(project, repository, team_of):
    team_of(REDOES, {"a": {}})
    project.run("--check", "ls a*")
    reject("a")
    assert files(repository) == set()


def test_later_work_on_the_same_lines_is_named(project, repository, team_of):
    tasks = {key: {"paths": ["shared"]} for key in "ab"}
    team_of('put("shared", task["key"])', tasks)
    project.run()
    assert "First reject #2" in reject("a", status=1).stderr


@pytest.mark.parametrize("candidates", [1, 2])
def test_a_failed_task_is_not_rejected_but_retried_with_a_reason(
    project, repository, team_of, candidates
):
    task = {"check": "ls a-again", "attempts": 1, "candidates": candidates}
    team_of(REDOES, {"a": task}, count=candidates)
    project.run(status=1)
    assert "has failed, so it cannot be rejected" in reject("a", status=1).stderr
    crewpost("tasks", "retry", "a", "--reason", "Name it a-again.")
    told = project.run()["a"]["result"]
    assert "Name it a-again." in told
    assert "ls a-again" in told


def test_work_that_is_being_checked_goes_back_at_no_cost(project, repository, team_of, home):
    check = f"touch {home}/checking; until test -e {home}/go; do sleep 0.05; done"
    team_of(REDOES, {"a": {"check": check, "attempts": 1}})
    run = project.start()
    until((home / "checking").exists)
    reject("a")
    (home / "go").touch()
    assert "The user sent the work back: Too slow." in project.finish(run)["a"]["result"]
    assert files(repository) == {"a", "a-again"}
    history = crewpost_json("tasks", "show", "a")["history"]
    assert [attempt["outcome"] for attempt in history] == ["sent back", "merged"]


def test_a_dependant_that_is_running_waits_for_the_new_work(project, repository, team_of, home):
    body = f'task["key"] == "b" and not os.path.exists("a-again") and meet("never")\n{REDOES}'
    team_of(body, {"a": {}, "b": {"after": ["a"]}})
    run = project.start()
    until((home / "b").exists)
    reject("a")
    assert project.finish(run)["b"]["attempts"] == 1
    assert files(repository) == {"a-again", "b"}


@pytest.mark.parametrize(("moment", "made"), [("before", "a"), ("after", "a-again")])
def test_after_a_kill_as_the_branch_moves_the_board_agrees_with_the_branch(
    project, repository, team_of, home, moment, made
):
    team_of(REDOES, {"a": {}})
    project.run()
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    call = f'{real} "$@"' if moment == "after" else "true"
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *"crewpost: merge"*) {call}; kill -9 $PPID; exit; esac\n'
        f'exec {real} "$@"\n'
    )
    git.chmod(0o755)
    reject("a", status=-signal.SIGKILL)
    git.unlink()
    git.symlink_to(real)
    project.run()
    assert files(repository) == {made}


def squash(repository):
    repository.git("merge", "--quiet", "--squash", "crewpost/crew")
    repository.git("commit", "--quiet", "--message=Take the team's work")


def cherry_pick(repository):
    repository.commit(mine="x")
    repository.git("cherry-pick", "main..crewpost/crew")


@pytest.mark.parametrize("take", [squash, cherry_pick])
@pytest.mark.parametrize("is_redone", [False, True])
def test_a_copy_of_rejected_work_leaves_the_users_branch(
    project, repository, team_of, take, is_redone
):
    edits_a = '\nif task["key"] == "b" and not task["error"]: put("a", "changed")'
    team_of(REDOES + edits_a, {"a": {}, "b": {"after": ["a"]}, "other": {}})
    project.run()
    take(repository)
    reject("a")
    assert "a copy of the rejected work of task 1" in crewpost("diff").stderr
    if is_redone:
        project.run()
    crewpost("land")
    left = {name for name in ("a", "b", "other", "a-again") if (project / name).exists()}
    assert left == ({"other", "a-again"} if is_redone else {"other"})


def test_a_copy_that_the_user_has_changed_is_left_to_the_user(project, repository, team_of):
    team_of(REDOES, {"a": {}})
    project.run()
    squash(repository)
    repository.commit(a="MINE")
    reject("a")
    assert "you have changed that copy since, in a." in crewpost("land", status=1).stderr
    assert (project / "a").read_text() == "MINE"


def test_a_copy_that_the_user_makes_after_the_rejection_stays(
    project, repository, team_of, monkeypatch
):
    team_of(REDOES, {"a": {}})
    commit = project.run()["a"]["commit"]
    reject("a")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z")
    repository.git("cherry-pick", commit)
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    crewpost("land")
    assert (project / "a").exists()


def test_the_users_own_change_to_the_same_lines_is_no_copy(project, repository, team_of):
    team_of('put("shared")', {"a": {}})
    project.run()
    repository.commit(shared="MINE")
    reject("a")
    crewpost("land")
    assert (project / "shared").read_text() == "MINE"
