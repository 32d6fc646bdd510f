"""Where a member does its tasks: the contract, and the team's own folder."""

import asyncio
from collections.abc import Mapping
from typing import Protocol

from crewpost.errors import Conflict, NotFound
from crewpost.model.attempt import Outcome
from crewpost.model.events.tasks import ResultDiscarded
from crewpost.model.task import Task, Work
from crewpost.runtime import commands
from crewpost.runtime.commands import Output, Place
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.conversation import Conversation
from crewpost.runtime.worker.job import Job, Setback


class Workplace(Protocol):
    """The steps of a job that depend on where the member works."""

    def environment(self) -> Mapping[str, str]:
        """The variables of the member's program. The workplace is open by then."""

    async def open(self) -> None: ...

    async def carry_out(self, job: Job, task: Task, conversation: Conversation) -> None:
        """Takes the task to its next state, or raises Setback."""

    async def before_mail(self) -> None: ...

    async def before_turn(self) -> None: ...

    async def put_away(self, task: Task, *, is_cut_short: bool) -> Work | None:
        """Keeps what an attempt has left that did not finish its task. Returns the task's work."""

    async def close(self) -> None: ...


class SharedFolder:
    """The team file's own folder, which members share with each other and with the user."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._runnable_checks: set[str] = set()

    def environment(self) -> Mapping[str, str]:
        return self._context.run.environment(self._context.name)

    async def open(self) -> None:
        pass

    async def carry_out(self, job: Job, task: Task, conversation: Conversation) -> None:
        context = self._context
        if task.check and task.check not in self._runnable_checks:
            await asyncio.to_thread(commands.refuse_missing_program, task.check, self._place())
            self._runnable_checks.add(task.check)
        result = await conversation.attempt(job)
        if task.check:
            with context.limit.paused():
                await self._check(task, task.check)
        try:
            context.team.supervised.finish(task, result, is_lead_told=result in job.sent_to_lead)
        except (Conflict, NotFound) as lost:
            context.record(ResultDiscarded(reason=lost.cause, result=result))

    async def before_mail(self) -> None:
        pass

    async def before_turn(self) -> None:
        pass

    async def put_away(self, task: Task, *, is_cut_short: bool) -> Work | None:
        return None

    async def close(self) -> None:
        pass

    async def _check(self, task: Task, command: str) -> None:
        """A check that fails is run once more, so that a flake does not have the work redone."""
        context, team = self._context, self._context.team
        seconds = context.run.check_seconds(task) or context.spec.timeout
        for is_second_run in (False, True):
            run = await commands.run_check(
                command, self._place(), seconds, Output(), now=team.now()
            )
            flaky = run.passed and is_second_run
            team.attempts.record_check(run, [(task.id, task.fence)], context.name, flaky=flaky)
            if run.passed:
                return
        raise Setback(Outcome.CHECK_FAILED, commands.explain_check(run))

    def _place(self) -> Place:
        return Place(self._context.run.file.folder, self.environment(), self._context)
