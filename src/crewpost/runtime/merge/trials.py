"""The merge queue's running checks, and the verdicts of those that have ended."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crewpost.model import names
from crewpost.model.attempt import CheckRun
from crewpost.model.merge_plan import Check, Trial, Verdicts
from crewpost.model.records import RunningCheck
from crewpost.model.task import Task
from crewpost.runtime.commands import Output
from crewpost.runtime.merge.checker import Checker, CheckJob
from crewpost.runtime.run import Run


class Subject(NamedTuple):
    """What a trial judges."""

    commit: str
    base: str
    tasks: Sequence[Task]
    """The tasks whose work the commit adds to the base."""


class _Progress(NamedTuple):
    """The check that a trial has got to."""

    shown: RunningCheck
    output: Output


class Trials:
    """Runs the trials that the plan asks for, and keeps their verdicts."""

    def __init__(self, run: Run, checker: Checker, on_change: Callable[[], None]) -> None:
        self.verdicts = Verdicts()
        self.broken_setups: set[str] = set()
        """The checks whose set-up has failed. A set-up must work on the team's branch itself."""
        self._run = run
        self._checker = checker
        self._on_change = on_change
        self._tasks: dict[Trial, asyncio.Task[None]] = {}
        self._progress: dict[object, _Progress] = {}
        self._last_failure: dict[tuple[str, Check], CheckRun] = {}

    def running(self) -> list[Trial]:
        """Raises whatever has ended a trial that is no verdict, such as a full disk."""
        for trial, task in list(self._tasks.items()):
            if task.done():
                del self._tasks[trial]
                task.result()
        return list(self._tasks)

    def shown(self) -> tuple[RunningCheck, ...]:
        return tuple(
            progress.shown.replace(last_lines=progress.output.last_lines())
            for progress in self._progress.values()
        )

    def last_failure(self, tree: str, check: Check) -> CheckRun:
        return self._last_failure[tree, check]

    def start(self, trial: Trial, subject: Subject) -> None:
        self._tasks[trial] = asyncio.create_task(self._try(trial, subject))
        self._tasks[trial].add_done_callback(lambda _: self._on_change())

    async def cancel(self, trials: Sequence[Trial]) -> None:
        tasks = [self._tasks.pop(trial) for trial in trials]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def cancel_all(self) -> None:
        await self.cancel(list(self._tasks))

    def forget(self, tree: str) -> None:
        """The tree's checks are run anew if the same tree is ever handed in again."""
        self.verdicts.forget(tree)
        self._last_failure = {key: run for key, run in self._last_failure.items() if key[0] != tree}

    def forget_failures(self) -> None:
        for tree in {tree for tree, _ in self._last_failure}:
            self.forget(tree)

    async def check(self, tree: str, check: Check, subject: Subject) -> CheckRun:
        """Runs one check, and records its verdict here and for each of the tasks."""
        team, tasks = self._run.team, subject.tasks
        has_failed_before = self.verdicts.failures(tree, check) > 0
        stated = [seconds for task in tasks if (seconds := self._run.check_seconds(task))]
        seconds = max(stated, default=self._run.file.defaults.merge.timeout)
        member = (tasks[0].author if tasks else None) or names.SYSTEM
        job = CheckJob(check, subject.commit, subject.base, member, seconds, has_failed_before)

        ids, limit = tuple(task.id for task in tasks), self._checker.time_limit(job)
        progress = _Progress(RunningCheck(check.command, ids, team.now(), limit), Output())
        self._progress[progress.output] = progress
        self._on_change()
        began = self.verdicts.begin()
        try:
            run, has_setup_failed = await self._checker.check(job, progress.output)
        finally:
            del self._progress[progress.output]

        self.verdicts.end(tree, check, began, passed=run.passed)
        if not run.passed:
            self._last_failure[tree, check] = run
        if has_setup_failed:
            self.broken_setups.add(check.command)
        judged = [(task.id, _attempt_of(task)) for task in tasks]
        team.attempts.record_check(run, judged, member, flaky=run.passed and has_failed_before)
        return run

    async def _try(self, trial: Trial, subject: Subject) -> None:
        for check in trial.checks:
            run = await self.check(trial.tree, check, subject)
            if not run.passed:
                return


def _attempt_of(task: Task) -> int:
    """The number of the attempt whose work is being checked."""
    return task.fence if task.claim or task.work is None else task.work.attempt
