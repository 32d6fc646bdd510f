"""The user may run `git gc --prune=now` while members work and checks run."""

from support.project import crewpost

GC = 'git -C "$CREWPOST_PROJECT" gc --quiet --prune=now'


def pins(repository):
    return repository.git("for-each-ref", "--format=%(refname)", "refs/crewpost").split()


def test_p16_a_gc_during_work_reviews_and_checks_costs_nothing(project, repository, crew, home):
    # The tasks form a chain, since git itself is not safe while one process prunes and one writes.
    # The second attempt at `b` starts from a merge of its first with a commit by the user.
    moves_the_branch = """
        cd ~/rival; git checkout -q --detach crewpost/crew; echo rival > shared; touch rival
        git add .; git commit -qm Rival; git branch -f crewpost/crew
    """
    b = f"echo b > shared; if test -e rival; then {GC}; else {moves_the_branch} fi"
    tasks = {
        "a": {"do": "touch a-$ATTEMPT", "attempts": 2},
        "b": {"do": b, "after": ["a"]},
        "c": {"do": "touch c", "after": ["b"], "reviewer": "w"},
    }
    check = f"{GC}; git log --stat -1; test -e a-2"
    crew.write(tasks, check=check, setup="true", review=f"{GC}; git show HEAD", count=2)
    repository.git("worktree", "add", "--quiet", "--detach", home / "rival")
    project.run()
    assert crew.turns() == ["a", "a", "b", "b", "c", "review"]
    assert pins(repository) == ["refs/crewpost/crew/tip"]
    repository.git("fsck", "--no-dangling")


def test_a_gc_during_the_checks_of_a_rerun_a_rejection_and_land_stops_none(
    project, repository, crew
):
    crew.write({"a": "touch a", "b": {"do": "touch b", "after": ["a"]}}, check=GC)
    project.run()
    repository.commit(first="x")
    project.run()
    assert repository.show("first") == "x"
    crewpost("tasks", "reject", "b", "--reason", "Not needed.")
    repository.commit(second="x")
    crewpost("land")
    assert [(project / name).exists() for name in ("a", "b", "second")] == [True, False, True]
    assert pins(repository) == ["refs/crewpost/crew/tip"]
