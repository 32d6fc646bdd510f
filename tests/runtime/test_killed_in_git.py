"""A run is killed in the middle of a move of one of its refs, or just after the move."""

import signal
import subprocess
import sys

from support.agents import required
from support.crew import before_git
from support.project import PROGRAM, processes_under, until


def run_until_the_branch_has_moved(project, home):
    kill_once = "test -e ~/killed || { touch ~/killed; kill -9 $PPID; }"
    before_git('*"crewpost: merge"*', f'{required("git")} "$@" || exit; {kill_once}; exit 0')
    (home / "killed").unlink(missing_ok=True)
    run = subprocess.run([*PROGRAM, "run", project.file], stdout=sys.stderr)
    assert run.returncode == -signal.SIGKILL
    until(lambda: not processes_under(home))


def test_p13_after_a_kill_the_users_commits_must_still_pass_the_check(
    project, repository, crew, home
):
    crew.write({"a": "touch a", "b": {"do": "touch b", "after": ["a"]}}, check="test ! -e broken")
    repository.git("branch", "crewpost/crew")
    run_until_the_branch_has_moved(project, home)  # The first task has merged.
    repository.commit(harmless="")
    run_until_the_branch_has_moved(project, home)  # The user's commit has been brought in.
    repository.commit(broken="")

    assert "would fail its check" in project.run(status=1).summary["stopped"]
    files = repository.git("ls-tree", "--name-only", "crewpost/crew").split()
    assert files == ["a", "harmless", "shared", "team.toml"]


def git_that_holds_locks(repository, *updates):
    command = ["git", "update-ref", "--stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    git = subprocess.Popen(command, cwd=repository.folder, text=True, **pipes)
    print("start", *updates, "prepare", sep="\n", file=git.stdin, flush=True)
    assert [git.stdout.readline(), git.stdout.readline()] == ["start: ok\n", "prepare: ok\n"]
    return git


def locks_in(repository):
    return sorted(path.name for path in repository.folder.glob(".git/**/*.lock"))


def test_p16_the_locks_of_a_killed_git_stop_neither_the_next_run_nor_the_user(
    project, repository, crew
):
    crew.write({"a": "touch a"})
    repository.git("branch", "crewpost/crew.task-9")
    with git_that_holds_locks(
        repository,
        "update refs/heads/crewpost/crew HEAD",
        "update refs/crewpost/crew/tip HEAD",
        "delete refs/heads/crewpost/crew.task-9",
    ) as git:
        git.kill()
    assert "packed-refs.lock" in locks_in(repository)

    project.run()

    assert (repository.merged(), locks_in(repository)) == (["Do a"], [])


def test_p15_locks_on_other_refs_stay(project, repository, crew):
    crew.write({"a": "true"})
    repository.git("branch", "crewpost/crew2")
    with git_that_holds_locks(repository, "delete refs/heads/crewpost/crew2"):
        held = locks_in(repository)
        project.run()
        assert locks_in(repository) == held
