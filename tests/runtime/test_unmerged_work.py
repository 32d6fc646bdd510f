"""Work that has not been merged outlasts kills, a full disk, clean-ups and the user's visits."""

import random
import signal
import time
from pathlib import Path

import pytest

from crewpost import Team
from support.project import crewpost, until
from support.repository import Repository


@pytest.mark.parametrize("verb", ["update-index", "write-tree", "commit-tree", "update-ref"])
def test_a_full_disk_stops_the_run_and_loses_nothing(project, repository, team_of, home, verb):
    body = 'home.joinpath("ran").exists() or put("precious"); (home / "ran").touch()'
    team_of(body, {"a": {}})
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *" {verb}"*) if test -f {home}/ran -a ! -f {home}/freed; then\n'
        f'echo "No space left on device" >&2; exit 128; fi; esac\nexec {real} "$@"\n'
    )
    git.chmod(0o755)
    assert "No space left" in project.run(status=1).summary["stopped"]
    (home / "freed").touch()
    project.run()
    kept = [repository.git("ls-tree", "--name-only", branch) for branch in repository.branches()]
    assert "precious" in " ".join(kept)


@pytest.mark.parametrize(
    ("verb", "name"), [("ls-files", "INT"), ("write-tree", "KILL"), ("update-ref", "TERM")]
)
def test_p16_a_signal_that_ends_git_costs_no_attempt(
    project, repository, team_of, home, verb, name
):
    team_of('put("made"); (home / "ran").touch()', {"a": {"attempts": 1}})
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *" {verb}"*) if test -f {home}/ran -a ! -f {home}/ended; then\n'
        f'touch {home}/ended; kill -{name} $$; fi; esac\nexec {real} "$@"\n'
    )
    git.chmod(0o755)
    assert f"was ended by SIG{name}" in project.run(status=1).summary["stopped"]
    assert project.run()["a"]["attempts"] == 1
    assert repository.merged() == ["Do a"]


def test_cleanup_keeps_what_is_unmerged_and_says_where(project, repository, team_of, home):
    body = """put(task["key"])
if task["key"] == "fails": sys.exit(1)
note(home / "place", os.getcwd()); wait_for("never")"""
    team_of(body, {"fails": {"attempts": 1}, "killed": {"after": []}})
    run = project.start()
    until((home / "place").exists)
    run.kill()
    run.wait()
    [place] = project.notes(home / "place")
    for words in (["teams", "cleanup"], ["teams", "delete", "crew"]):
        until(lambda: not Team.open().presence.running(Team.open().roster))
        assert "crewpost/crew.task-1, crewpost/crew.task-2" in crewpost(*words).stdout
    assert repository.show("fails", "crewpost/crew.task-1") == "x"
    assert repository.show("killed", "crewpost/crew.task-2") == "x"
    assert not Path(place).exists()


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_as_the_branch_moves_merges_once_and_repeats_no_work(
    project, repository, team_of, home, moment
):
    team_of('note(home / "ran", 1); put("made"); print("The result.")', {"a": {}})
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    call = f'{real} "$@"' if moment == "after" else "true"
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *"crewpost: merge"*) {call}; kill -9 $PPID; exit; esac\n'
        f'exec {real} "$@"\n'
    )
    git.chmod(0o755)
    crewpost("run", project.file, status=-signal.SIGKILL)
    git.unlink()
    git.symlink_to(real)
    task = project.run()["a"]
    assert (task["result"], task["attempts"], project.notes(home / "ran")) == (
        "The result.",
        1,
        [1],
    )
    assert (repository.merged(), repository.branches()) == (["Do a"], ["crewpost/crew", "main"])


def test_what_a_stopped_program_left_is_set_aside_and_it_starts_again(
    project, repository, team_of, home
):
    team_of('note("made", (home / "go").exists()); meet("go")', {"a": {}})
    run = project.start()
    until((home / "a").exists)
    run.kill()
    run.wait()
    (home / "go").touch()
    project.run()
    aside = "crewpost/crew.task-1.cut-short"
    assert [repository.show("made"), repository.show("made", aside)] == ["true", "false"]


def test_a_run_killed_again_and_again_merges_each_task_once(project, repository, team_of):
    keys = [f"t{number}" for number in range(24)]
    team_of('note(task["key"], 1)', {key: {} for key in keys}, count=3)
    pauses = random.Random(2)
    for _ in range(6):
        run = project.start()
        time.sleep(pauses.uniform(0, 0.6))
        run.kill()
        run.wait()
    project.run()
    assert sorted(repository.merged()) == sorted(f"Do {key}" for key in keys)
    assert {repository.show(key) for key in keys} == {"1"}


BRANCH = "crewpost/crew.task-1"


@pytest.fixture
def failed(project, team_of, home):
    """A task has failed its check. Its next attempt waits for the file `go`."""
    body = 'note("made", "line"); (home / "slow").exists() and meet("go")'
    team_of(body, {"a": {"check": "test -e ~/go"}})
    project.run(status=1)
    (home / "slow").touch()


def commit_on_the_branch(repository, branch=BRANCH):
    repository.git("switch", "--quiet", branch)
    repository.commit(fix="MINE")
    commit = repository.git("rev-parse", "HEAD")
    repository.git("switch", "--quiet", "main")
    return commit


def test_a_retry_goes_on_from_the_users_commit(project, repository, failed, home):
    commit_on_the_branch(repository)
    (home / "go").touch()
    project.run("--retry")
    assert (repository.show("fix"), repository.branches()) == ("MINE", ["crewpost/crew", "main"])


@pytest.mark.parametrize(
    "visit",
    [
        f"git switch {BRANCH}",
        f"git switch --detach {BRANCH}",
        f"git switch --detach {BRANCH}; git commit --allow-empty -m Mine",
        f"git switch --detach {BRANCH}; git branch backup",
    ],
)
def test_a_visit_to_a_failed_tasks_branch_merges_nothing_and_deletes_nothing(
    project, repository, failed, visit
):
    for command in visit.split("; "):
        repository.git(*command.split()[1:])
    project.run(status=1)
    assert "has not been merged" in crewpost("run", project.file, "--fresh", status=1).stderr
    crewpost("teams", "cleanup", "crew")
    assert (repository.merged(), BRANCH in repository.branches()) == ([], True)


def test_a_branch_made_from_failed_work_does_not_move_the_teams(project, repository, failed):
    repository.git("switch", "--quiet", "--create", "look", BRANCH)
    project.run(status=1)
    assert repository.merged() == []


def run_with_another_task(project, status=0):
    with project.file.open("a") as file:
        file.write('\n[[tasks]]\nkey = "b"\nsubject = "Do b"\n')
    said = crewpost("run", project.file, status=status)
    return said.stdout + said.stderr


def follow_the_advice(repository, said):
    for command in said.partition("start from there: ")[2].splitlines()[0].split(" && "):
        repository.git(*command.split()[1:])


def test_the_advice_to_move_the_branch_up_drops_no_finished_work(project, repository, team_of):
    team_of('put(task["key"])', {"a": {"check": "false", "attempts": 1}})
    project.run(status=1)
    repository.git("merge", "--quiet", BRANCH)
    follow_the_advice(repository, run_with_another_task(project, status=1))
    assert (repository.show("a"), repository.show("b")) == ("x", "x")


@pytest.mark.parametrize("update", ["rebase", "merge"])
def test_the_users_commits_in_a_tasks_branch_stay_theirs(project, repository, failed, update):
    repository.commit(later="MINE")
    repository.git("switch", "--quiet", BRANCH)
    repository.git(update, "--quiet", "main")
    repository.git("switch", "--quiet", "--create", "look")
    project.run(status=1)
    assert "made" not in repository.git("ls-tree", "crewpost/crew")
    repository.git("switch", "--quiet", "main")
    project.run(status=1)
    assert repository.git("rev-parse", "crewpost/crew") == repository.git("rev-parse", "main")


def test_a_fresh_start_from_the_users_branch_names_unchecked_work(project, repository, team_of):
    team_of('put("made")', {"a": {"check": "false", "attempts": 1}})
    project.run(status=1)
    repository.git("switch", "--quiet", "--create", "look", BRANCH)
    said = crewpost("run", project.file, "--fresh", status=1)
    assert "unchecked work from a task's branch" in said.stdout + said.stderr


def test_a_deleted_team_branch_is_not_made_again_from_failed_work(project, repository, failed):
    repository.git("branch", "--delete", "crewpost/crew")
    repository.git("switch", "--quiet", "--detach", BRANCH)
    assert "has not been merged" in crewpost("run", project.file, "--retry", status=1).stderr


def test_the_teams_branch_never_moves_under_the_users_checkout(project, repository, team_of, home):
    team_of('put("made"); meet("go")', {"a": {}})
    run = project.start()
    until((home / "a").exists)
    repository.git("switch", "--quiet", "crewpost/crew")
    before = repository.users_state()
    (home / "go").touch()
    assert (run.wait(), repository.users_state()) == (1, before)
    repository.git("switch", "--quiet", "main")
    project.run()
    assert repository.merged() == ["Do a"]


def test_a_run_without_worktrees_says_what_begun_work_lacks(project, repository, failed):
    project.file.write_text(project.file.read_text().replace('"worktree"', '"shared"'))
    assert 'workspace = "worktree"' in project.run("--retry", status=1)["a"]["reason"]


def test_failed_work_stays_unchecked_when_it_is_rebased_and_taken_in_part(
    project, repository, failed
):
    repository.commit(later="MINE")
    repository.git("rebase", "--quiet", "main", BRANCH)
    repository.git("switch", "--quiet", "main")
    repository.git("merge", "--quiet", f"{BRANCH}~1")
    assert "work that was never merged" in crewpost("run", project.file, status=1).stdout
    assert "made" not in repository.git("ls-tree", "crewpost/crew")


def test_failed_work_stays_unchecked_when_it_is_cherry_picked(project, repository, failed):
    repository.commit(later="MINE")
    repository.git("cherry-pick", f"{BRANCH}~1")
    assert "work that was never merged" in crewpost("run", project.file, status=1).stdout
    assert "made" not in repository.git("ls-tree", "crewpost/crew")


@pytest.mark.parametrize(
    "move", [f"branch --force {BRANCH} main", f"rebase --onto main {BRANCH} {BRANCH}"]
)
def test_the_users_commit_stays_theirs_when_a_tasks_branch_is_put_there(
    project, repository, failed, move
):
    repository.commit(later="MINE")
    repository.git(*move.split())
    repository.git("switch", "--quiet", "main")
    project.run(status=1)
    assert repository.show("later") == "MINE"


def test_failed_work_stays_unchecked_when_its_branch_is_rebased_onto_it(
    project, repository, failed
):
    repository.git("switch", "--quiet", "--create", "look", BRANCH)
    repository.commit(fix="MINE")
    repository.git("rebase", "--quiet", "look", BRANCH)
    repository.git("switch", "--quiet", "look")
    project.run(status=1)
    assert repository.merged() == []


@pytest.mark.parametrize(("side", "status"), [("worker-17", 1), ("before", 0), ("before-17", 0)])
def test_a_fresh_start_is_only_from_checked_work(project, repository, team_of, side, status):
    team_of('put("made")', {"a": {}})
    project.run()
    repository.git("switch", "--quiet", "--create", f"crewpost/crew.{side}")
    repository.commit(aside="x")
    crewpost("run", project.file, "--fresh", status=status)
    assert ("aside" in repository.git("ls-tree", "crewpost/crew")) == (status == 0)


def test_a_rebase_of_a_tasks_branch_can_go_on_after_a_retry(project, repository, failed, home):
    repository.git("switch", "--quiet", BRANCH)
    repository.git("-c", "sequence.editor=sed -i 1s/^pick/edit/", "rebase", "--interactive", "main")
    repository.git("commit", "--amend", "--message=Reworded")
    (home / "go").touch()
    project.run("--retry")
    repository.git("rebase", "--continue")
    assert (repository.merged(), repository.merged(branch=BRANCH)[0]) == (["Do a"], "Reworded")


def test_an_attempt_that_fails_during_a_visit_is_built_on(project, repository, team_of, home):
    body = 'note("made", "line"); turn = len(open("made").readlines())\n'
    team_of(body + 'turn == 2 and meet("go"); sys.exit(turn < 3)', {"a": {"attempts": 3}})
    run = project.start()
    until((home / "a").exists)
    repository.git("switch", "--quiet", BRANCH)
    (home / "go").touch()
    assert project.finish(run)["a"]["attempts"] == 3


@pytest.mark.parametrize("moment", ["before the retry", "during it", "after its kill"])
def test_a_branch_never_moves_under_the_user(project, repository, failed, home, moment):
    def visit():
        repository.git("switch", "--quiet", BRANCH)
        return repository.users_state()

    before = moment == "before the retry" and visit()
    run = project.start("--retry")
    until((home / "a").exists)
    if moment == "after its kill":
        run.kill()
        run.wait()
    before = before or visit()
    (home / "go").touch()
    tasks = project.run() if moment == "after its kill" else project.finish(run)
    assert (repository.users_state(), repository.merged()) == (before, ["Do a"])
    assert repository.show("made") == repository.show("made", BRANCH) + '\n"line"'
    assert BRANCH not in tasks.summary["git"]["unmerged"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_users_commit_during_a_retry_is_kept(project, repository, failed, home, is_killed):
    run = project.start("--retry")
    until((home / "a").exists)
    if is_killed:
        run.kill()
        run.wait()
    mine = commit_on_the_branch(repository)
    (home / "go").touch()
    tasks = project.run() if is_killed else project.finish(run)
    [holder] = repository.git("branch", "--format=%(refname:short)", "--contains", mine).split()
    assert holder in tasks.summary["git"]["unmerged"]


def test_the_users_commit_during_the_check_is_kept(project, repository, team_of, home):
    team_of('put("made")', {"a": {"check": "touch ~/a; until test -e ~/go; do sleep 0.05; done"}})
    run = project.start()
    until((home / "a").exists)
    commit_on_the_branch(repository)
    (home / "go").touch()
    assert project.finish(run).summary["git"]["unmerged"] == [BRANCH]
    assert repository.show("fix", BRANCH) == "MINE"


def add_remote(project, repository, home):
    project.file.write_text(f'remote = "origin"\n{project.file.read_text()}')
    repository.commit()
    repository.git("clone", "--quiet", ".", theirs := home / "origin")
    repository.git("remote", "add", "origin", theirs)
    return Repository(theirs)


@pytest.mark.parametrize("is_on_it", [False, True])
def test_with_a_remote_a_retry_goes_on_from_an_amend(project, repository, team_of, home, is_on_it):
    team_of('put("made")', {"a": {"check": "test -e fix", "attempts": 1}})
    add_remote(project, repository, home)
    [branch] = project.run(status=1).summary["git"]["unmerged"]
    repository.git("switch", "--quiet", branch)
    (project / "fix").write_text("MINE")
    repository.git("add", "fix")
    repository.git("commit", "--quiet", "--amend", "--no-edit")
    if not is_on_it:
        repository.git("switch", "--quiet", "main")
    assert project.run("--retry").summary["git"]["unmerged"] == []
    assert repository.show("fix") == "MINE"


def test_a_refused_fresh_start_leaves_the_remote_as_it_was(project, repository, team_of, home):
    team_of('put("made")', {"a": {}})
    origin = add_remote(project, repository, home)
    project.run()
    repository.git("worktree", "add", "--quiet", home / "look", "crewpost/crew")
    assert "cannot move" in crewpost("run", project.file, "--fresh", status=1).stderr
    assert origin.merged() == ["Do a"]


def test_with_a_remote_a_rerun_brings_in_the_users_commits(project, repository, team_of, home):
    team_of('put(task["key"])', {"a": {}})
    add_remote(project, repository, home)
    project.run()
    repository.git("merge", "--quiet", "crewpost/crew")
    repository.commit(later="MINE")
    run_with_another_task(project)
    assert (repository.show("later"), repository.show("b")) == ("MINE", "x")


def test_with_a_remote_a_commit_on_the_teams_branch_is_kept(project, repository, team_of, home):
    team_of('put("made"); meet("go")', {"a": {}})
    add_remote(project, repository, home)
    run = project.start()
    until((home / "a").exists)
    commit_on_the_branch(repository, "crewpost/crew")
    (home / "go").touch()
    assert run.wait() == 0
    [kept] = [branch for branch in repository.branches() if ".before" in branch]
    assert repository.show("fix", kept) == "MINE"


def test_with_a_remote_the_run_names_the_unmerged_work_in_head(project, repository, team_of, home):
    team_of('put("made")', {"a": {"check": "false", "attempts": 1}})
    origin = add_remote(project, repository, home)
    [branch] = project.run(status=1).summary["git"]["unmerged"]
    repository.git("merge", "--quiet", branch)
    said = crewpost("run", project.file, status=1)
    assert "work that was never merged" in said.stdout + said.stderr
    assert "git push origin HEAD:crewpost/crew" in said.stdout + said.stderr
    assert origin.merged() == []


def test_a_commit_pushed_to_a_tasks_branch_on_the_remote_is_kept(
    project, repository, team_of, home
):
    team_of('put("made"); meet("go")', {"a": {}})
    origin = add_remote(project, repository, home)
    run = project.start()
    until((home / "a").exists)
    [task] = Team.open("crew").tasks.all()
    origin.commit(fix="THEIRS")
    origin.git("branch", task.work.branch)
    (home / "go").touch()
    [kept] = project.finish(run).summary["git"]["unmerged"]
    assert repository.show("fix", kept) == "THEIRS"
