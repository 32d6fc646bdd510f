"""One member's life in a run: start, take jobs, rest after a fault, start again."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from crewpost.backends import prompts
from crewpost.backends.base import (
    Crashed,
    Launch,
    LoginMissing,
    RateLimited,
    ToolAccess,
    TurnFailed,
)
from crewpost.errors import BadInput, Conflict, NotFound
from crewpost.protocol.task import Task
from crewpost.runtime import turns
from crewpost.runtime.backoff import Backoff
from crewpost.runtime.desk import Desk
from crewpost.runtime.opening import Run, tell
from crewpost.runtime.teamfile import MemberSpec
from crewpost.store.contract import Delivery
from crewpost.system import processes
from crewpost.system.reaper import Reaper
from crewpost.team import presence

_START_SECONDS = 120
MOST_MAIL_TURNS = 25
"""In a row, while no task moves. Past this, members are only keeping each other awake."""


class Job(NamedTuple):
    task: Task | None
    mail: Delivery


class _GivenUp(Exception):
    pass


class Worker:
    def __init__(
        self, run: Run, spec: MemberSpec, reaper: Reaper, on_change: Callable[[], None]
    ) -> None:
        self.name = spec.name
        self.spec = spec
        self.desk = Desk(run, spec, reaper, self._note_crash)
        self.tools: ToolAccess | None = None
        self.job: Job | None = None
        self.available = False
        self.failed = False
        self.mail_turns_left = MOST_MAIL_TURNS
        self._team = run.team
        self._on_change = on_change
        self._backend = spec.backend(self.desk)
        self._environment = {
            **os.environ,
            **run.site.environment(),
            "CREWPOST_TEAM": run.team.name,
            "CREWPOST_MEMBER": spec.name,
            "PWD": spec.settings.folder,
            processes.MARK: self.desk.mark,
        }
        self._stirred = asyncio.Event()
        self._crash: str | None = None
        self._running = self._has_started = False
        self._crashes = Backoff(0.5, 30, tries=5)
        self._rate_limits = Backoff(2, 300, tries=100)
        self._mail_failures = Backoff(0.5, 30, tries=3)

    def give(self, job: Job) -> None:
        self.job, self.available = job, False
        self._stirred.set()

    def abandon_job(self) -> None:
        self.desk.limit.expire()

    async def serve(self) -> None:
        """Until cancelled, or until the member has failed for good. Raises LoginMissing."""
        ending: tuple[str, str | None] = presence.STOPPED, None
        try:
            while True:
                await self._step()
        except _GivenUp as reason:
            ending = presence.FAILED, str(reason)
            self.desk.tell_lead(failure=str(reason))
        except LoginMissing as reason:
            ending = presence.FAILED, str(reason)
            raise
        finally:
            self.available = False
            await self._backend.stop()
            self._hand_back("the run stopped")
            self.failed = ending[0] == presence.FAILED
            self.desk.enter(*ending)
            self._on_change()

    async def _step(self) -> None:
        try:
            if not self._running:
                await self._start()
            await self._work(await self._next_job())
        except Crashed as crash:
            await self._stop()
            await self._rest(self._crashes, str(crash))
        except RateLimited as limit:
            self._hand_back("the model is rate limited")
            await self._rest(self._rate_limits, f"Rate limited. {limit}")

    async def _start(self) -> None:
        self.desk.enter(presence.STARTING)
        self._crash = None
        session = self.desk.activity.session
        role = prompts.role(self.name, self._team.name, self.spec.settings.prompt)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self._backend.start(
                    Launch(self.spec.settings, self._environment, role, self.tools, session)
                )
        except (Crashed, TimeoutError, BadInput) as error:
            reason = str(error) or f"It was not ready after {_START_SECONDS} s."
            await self._stop()
            if session:
                tell(self._team, f"{self.name} could not resume, and starts anew: {reason}")
                self.desk.session_started(None)
                await self._start()
                return
            # A program that never started will not start by being tried again.
            raise (Crashed if self._has_started else _GivenUp)(reason) from None
        self._running = self._has_started = True

    async def _stop(self) -> None:
        self._running = self.available = False
        await self._backend.stop()

    async def _rest(self, backoff: Backoff, reason: str) -> None:
        pause = backoff.next_pause()
        if pause is None:
            raise _GivenUp(f"It failed {backoff.tries} times in a row. The last time: {reason}")
        self.desk.enter(presence.RESTING, f"Trying again in {pause:g} s. {reason}")
        self._on_change()
        await asyncio.sleep(pause)

    async def _next_job(self) -> Job:
        while self.job is None:
            if self._crash:
                raise Crashed(self._crash)
            self._stirred.clear()
            self.available = True
            self._on_change()
            await self._stirred.wait()
        return self.job

    async def _work(self, job: Job) -> None:
        self.desk.task, self.desk.told_lead = job.task, []
        self.desk.enter(presence.BUSY)
        seconds = (job.task and job.task.timeout) or self.spec.timeout
        try:
            async with self.desk.limit.of(seconds):
                result = await self._turn(job)
        except TimeoutError:
            await self._stop()  # before the task is offered again
            await self._failed(job, f"It was stopped at its time limit of {seconds:g} s.")
        except Crashed as crash:
            await self._stop()
            await self._failed(job, str(crash))
            raise
        except TurnFailed as failure:
            await self._failed(job, str(failure))
        else:
            self._succeeded(job, result)

    async def _turn(self, job: Job) -> str:
        if job.task is None:
            self.mail_turns_left -= 1
            await turns.answer_mail(self._backend, self.desk, job.mail)
            return ""
        result = await turns.attempt(self._backend, self.desk, job.task, job.mail)
        if job.task.check:
            folder = self.spec.settings.folder
            await turns.check(self.desk, job.task.check, folder, self._environment)
        return result

    def _succeeded(self, job: Job, result: str) -> None:
        for backoff in (self._crashes, self._rate_limits, self._mail_failures):
            backoff.reset()
        if job.task:
            report = [self.desk.report_to_lead(result=result)]
            try:
                self._team.claims.complete(self.name, job.task, result, letters=report)
            except (Conflict, NotFound) as lost:
                self.desk.report("result_discarded", reason=lost.cause, result=result)
        elif not self.mail_turns_left:
            turns_taken = f"{self.name} took {MOST_MAIL_TURNS} turns on mail while no task moved."
            tell(self._team, f"{turns_taken} Its mail is kept for its next task.")
        self.job = self.desk.task = None

    async def _failed(self, job: Job, reason: str) -> None:
        if job.task:
            report = [self.desk.report_to_lead(failure=reason)]
            with suppress(Conflict, NotFound):
                self._team.claims.fail(self.name, job.task, reason, letters=report, final=False)
            self.job = self.desk.task = None
            return
        self.job = None
        self.desk.tell_lead(failure=reason)
        self.desk.report("turn_failed", reason=reason)
        try:
            await self._rest(self._mail_failures, reason)
        except _GivenUp:
            self.mail_turns_left = 0
            tell(self._team, f"{self.name} keeps failing on its mail, which is kept unread.")

    def _hand_back(self, reason: str) -> None:
        if self.job and self.job.task:
            with suppress(Conflict, NotFound):
                self._team.claims.hand_back(self.job.task, reason)
        self.job = self.desk.task = None

    def _note_crash(self, reason: str) -> None:
        self._crash, self.available = reason, False
        self._stirred.set()
