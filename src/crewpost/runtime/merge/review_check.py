"""Checks work before its review, so that no reviewer's time is spent on what fails anyway."""

import asyncio
from contextlib import AsyncExitStack

from crewpost.model.attempt import CheckRun
from crewpost.model.task import Task
from crewpost.runtime.merge.trials import Subject, Trials
from crewpost.runtime.run import Run

# A review does not wait behind the checks of other tasks. The queue checks the work in any case.
_WAIT_SECONDS = 2.0


async def failure_before_review(
    run: Run, trials: Trials, task: Task, commit: str, base: str
) -> CheckRun | None:
    """Returns the run in which the work failed its check, if it did.

    A pass counts for the queue too, if the team's branch has not moved by then.
    """
    check = run.check_of(task)
    if check is None:
        return None
    assert run.project
    tree_of = run.project.repository.tree_of
    tree, subject = await asyncio.to_thread(tree_of, commit), Subject(commit, base, [task])
    # Candidates are chosen by this verdict, so theirs cannot be left to the queue.
    needs_verdict = bool(task.candidate)
    async with AsyncExitStack() as held:
        try:
            async with asyncio.timeout(None if needs_verdict else _WAIT_SECONDS):
                await held.enter_async_context(trials.room.place())
        except TimeoutError:
            return None
        result = await trials.check(tree, check, subject)
        if not result.run.passed and (needs_verdict or not result.was_cut_off):
            result = await trials.check(tree, check, subject)
        if result.run.passed:
            return None
        trials.forget(tree)
        # The queue sees to a check that hangs or is broken, and charges no task for the latter.
        if result.was_cut_off or result.run.lacks_hosts:
            return None
        if check.command in run.team.merge_queue.once_passed():
            base_tree = await asyncio.to_thread(tree_of, base)
            if not (await trials.check(base_tree, check, Subject(base, base, []))).run.passed:
                return None
        return result.run
