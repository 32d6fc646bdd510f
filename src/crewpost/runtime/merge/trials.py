"""The merge queue's running checks, and the verdicts of those that have ended."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.model import names
from crewpost.model.attempt import CheckRun
from crewpost.model.merge_plan import Check, Trial, Verdicts
from crewpost.model.records import RunningCheck
from crewpost.model.task import State, Task
from crewpost.runtime.commands import Output
from crewpost.runtime.merge.checker import Checker, CheckJob, CheckResult
from crewpost.runtime.merge.hangs import Hangs, Patience
from crewpost.runtime.merge.room import CheckRoom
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
        self.hangs = Hangs()
        self.room = CheckRoom(run)
        """Whoever calls `check` holds a place here."""
        self._run = run
        self._checker = checker
        self._on_change = on_change
        self._tasks: dict[Trial, asyncio.Task[None]] = {}
        self._progress: dict[object, _Progress] = {}
        self._last_failure: dict[tuple[str, Check], CheckResult] = {}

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
        return self._last_failure[tree, check].run

    def start(self, trial: Trial, subject: Subject) -> None:
        self._tasks[trial] = asyncio.create_task(self._try(trial, subject))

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
        for key in [key for key in self._last_failure if key[0] == tree]:
            del self._last_failure[key]

    def forget_failures(self) -> None:
        for tree in {tree for tree, _ in self._last_failure}:
            self.forget(tree)

    async def check_twice(self, tree: str, check: Check, subject: Subject) -> CheckRun:
        """Runs a check outside the plan, and once more if it fails."""
        async with self.room.place():
            result = await self.check(tree, check, subject)
            if not result.run.passed:
                result = await self.check(tree, check, subject)
        return result.run

    async def check(self, tree: str, check: Check, subject: Subject) -> CheckResult:
        """Runs one check, and records its verdict here and for each of the tasks."""
        earlier, entry = self._last_failure.get((tree, check)), _only_entry_of(subject)
        has_hung = entry is not None and self.hangs.has_hung(entry)
        job = self._job(check, subject, is_second_run=earlier is not None or has_hung)
        began = self.verdicts.begin()
        result = await self._run_in_view(job, subject)

        run = result.run
        if result.is_setup_broken:
            raise BadInput(f"{run.output}\n", "Fix the set-up. No task was charged an attempt.")
        self.verdicts.end(tree, check, began, passed=run.passed)
        if run.passed:
            self.hangs.note_pass(check.command, run.seconds)
        else:
            self._last_failure[tree, check] = result
        if entry and result.was_cut_off:
            self.hangs.note_hang(entry)
        elif has_hung and not run.passed:
            # The run that was cut off was the entry's first failure, although on another tree.
            self.verdicts.end(tree, check, began, passed=False)

        is_flaky = run.passed and earlier is not None and not earlier.was_cut_off
        judged = [(task.id, _attempt_of(task)) for task in subject.tasks]
        self._run.team.attempts.record_check(run, judged, job.member, flaky=is_flaky)
        return result

    def _job(self, check: Check, subject: Subject, *, is_second_run: bool) -> CheckJob:
        tasks = subject.tasks
        stated = [seconds for task in tasks if (seconds := self._run.check_seconds(task))]
        seconds = max(stated, default=self._run.file.defaults.merge.timeout)
        member = (tasks[0].author if tasks else None) or names.SYSTEM
        patience = Patience() if is_second_run else self.hangs.patience_with(check.command)
        return CheckJob(
            check, subject.commit, subject.base, member, seconds, patience, is_second_run
        )

    async def _run_in_view(self, job: CheckJob, subject: Subject) -> CheckResult:
        """While the check runs, `status` shows it."""
        ids, now = tuple(task.id for task in subject.tasks), self._run.team.now()
        limit = min(job.seconds, job.patience.seconds or job.seconds)
        progress = _Progress(RunningCheck(job.check.command, ids, now, limit), Output())
        self._progress[progress.output] = progress
        self._on_change()
        try:
            return await self._checker.check(job, progress.output)
        finally:
            del self._progress[progress.output]

    async def _try(self, trial: Trial, subject: Subject) -> None:
        try:
            async with self.room.place():
                for check in trial.checks:
                    result = await self.check(trial.tree, check, subject)
                    if not result.run.passed:
                        return
        finally:
            # A task's done callback comes too late: the queue could see neither a running trial
            # nor a reason to look again, and the run would end.
            self._on_change()


def _only_entry_of(subject: Subject) -> Task | None:
    """The queue's entry that the verdict is about, if it is about just one."""
    if len(subject.tasks) == 1 and subject.tasks[0].state is State.QUEUED:
        return subject.tasks[0]
    return None


def _attempt_of(task: Task) -> int:
    """The number of the attempt whose work is being checked."""
    return task.fence if task.claim or task.work is None else task.work.attempt
