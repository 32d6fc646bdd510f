"""A run stopped at every git call and write on the way of a batch of two tasks to the branch."""

import importlib
import itertools
import os
import sys
from contextlib import closing
from functools import partial

import pytest

from crewpost import Team
from crewpost.cli import main
from support import faults, native
from support.project import member_text, processes_under, tasks_text, until

STEPS = {"fork_exec", "executemany", "pwrite", "replace"}
GIT_READS = {"version", "var", "config", "worktree", "status", "symbolic-ref", "for-each-ref"}
GIT_READS |= {"rev-parse", "rev-list", "ls-files", "ls-tree", "diff-files", "diff-tree", "cat-file"}
WORK = "echo line >> $(grep -o 'made-[ab]' | head -1)"
# Neither task's check ends without the other task, so the two always land as one batch.
TEAM = f"""
workspace = "worktree"
check = "test -f made-a -a -f made-b || sleep 60"
merge.parallel = 2
{member_text("w", "command", command=["sh", "-c", WORK])}
{tasks_text({"made-a": {}, "made-b": {}})}
"""
BOTH = ["Do made-a", "Do made-b"]
# Each run is a fork, which would otherwise import these anew.
MODULES_OF_A_RUN = ("crewpost.cli.run", "crewpost.cli.progress", "crewpost.runtime.supervisor")


def leaves_no_trace(frame):
    """A kill before such a step leaves just what a kill before the next step does."""
    if "sql" in frame.f_locals:
        return frame.f_locals["sql"] != "COMMIT"
    command = frame.f_locals["args"] if frame.f_code.co_name == "_execute_child" else [""]
    return command[0] == "git" and not GIT_READS.isdisjoint(command)


def sweep(fault, first, stride, *marks):
    return pytest.param(fault, first, stride, marks=marks, id=f"{fault.__name__}-{first}-{stride}")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("fault", "first", "stride"),
    [
        # The steps before these start the run, and do for one task what is then done for another.
        sweep(faults.kill, 40, 3),
        sweep(faults.fill_disk, 3, 17),
        sweep(faults.break_disk, 11, 17),
        sweep(faults.kill, 1, 1, pytest.mark.thorough),
        sweep(faults.fill_disk, 1, 1, pytest.mark.thorough),
        sweep(faults.break_disk, 1, 1, pytest.mark.thorough),
    ],
)
def test_p13_the_same_command_then_merges_each_task_exactly_once(
    project, repository, home, monkeypatch, fault, first, stride
):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    project.write(TEAM)
    repository.commit()
    before = repository.users_state()
    for module in MODULES_OF_A_RUN:
        importlib.import_module(module)

    def run(name, step):
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        if fault is faults.kill:
            seen = faults.at_step(step, fault, {*STEPS, "execute"}, skip=leaves_no_trace)
        else:
            seen = faults.at_step(step, fault, STEPS)
        status = main.main(["run", str(project.file), "--team", name])
        return (faults.SURVIVED if len(seen) >= step else faults.FINISHED) + 10 * status

    def run_again(name):
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        return main.main(["run", str(project.file), "--team", name])

    for step in itertools.count(first, stride):
        name = f"step-{step}"
        branch = f"crewpost/{name}"
        ending = faults.in_child(partial(run, name, step))()
        assert ending in (faults.FINISHED, faults.SURVIVED, faults.SURVIVED + 10, faults.KILLED)
        until(lambda: not processes_under(home))
        assert faults.in_child(partial(run_again, name))() == 0, name

        assert sorted(repository.merged(branch=branch)) == BOTH, name
        with closing(Team.open(name)) as team:
            for task in team.tasks.all():
                # A program that could not start costs an attempt, but a kill never does.
                assert task.attempts == 1 or fault is not faults.kill, name
                assert repository.show(task.key, branch) == "line", name
        if ending == faults.FINISHED:
            break
    native.assert_valid()
    assert (step > 60, repository.users_state()) == (True, before)
