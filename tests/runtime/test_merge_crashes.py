"""A run stopped at every git call and write on a task's way to the team's branch."""

import itertools
import os
import sys

import pytest

from crewpost import Team
from crewpost.cli import main
from support import faults, native
from support.project import member_text, processes_under, tasks_text, until

STEPS = {"fork_exec", "executemany", "pwrite", "replace"}
SHARES = 2


@pytest.mark.timeout(400)
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("fault", [faults.kill, faults.fill_disk, faults.break_disk])
def test_the_same_command_then_merges_the_work_exactly_once(
    project, repository, home, monkeypatch, fault, share
):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    worker = member_text("w", "command", command=["sh", "-c", "echo line >> made"])
    project.write(f'workspace = "worktree"\n{worker}{tasks_text({"a": {"check": "test -f made"}})}')
    repository.commit()
    before = repository.users_state()

    def run(name, step):
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        seen = faults.at_step(step, fault, STEPS)
        status = main.main(["run", str(project.file), "--team", name])
        return (faults.SURVIVED if len(seen) >= step else faults.FINISHED) + 10 * status

    for step in itertools.count(1 + share, SHARES):
        name = f"step-{step}"
        ending = faults.in_child(lambda name=name, step=step: run(name, step))()
        assert ending in (faults.FINISHED, faults.SURVIVED, faults.SURVIVED + 10, faults.KILLED)
        until(lambda: not processes_under(home))
        assert faults.in_child(lambda name=name: run(name, 10**9))() == faults.FINISHED, name
        branch = f"crewpost/{name}"
        assert repository.merged(branch=branch) == ["Do a"]
        (task,) = Team.open(name).tasks.all()
        # A check that could not start costs an attempt, and the next builds on the same work.
        assert 1 <= repository.show("made", branch).count("line") <= task.attempts
        if ending == faults.FINISHED:
            break
    native.assert_valid()
    assert (step > 60, repository.users_state()) == (True, before)
