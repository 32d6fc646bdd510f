"""One member's life in a run: start, take jobs, rest after a fault, start again, leave."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from crewpost.backends import prompts
from crewpost.backends.base import (
    CannotStart,
    Crashed,
    LoginMissing,
    RateLimited,
    ToolAccess,
    TurnFailed,
)
from crewpost.config.members import MemberSpec
from crewpost.errors import ClaimLost, Conflict, NotFound
from crewpost.model import flows
from crewpost.model.payloads import Payload
from crewpost.model.task import Task
from crewpost.runtime.backoff import Backoff
from crewpost.runtime.budget import Budget, OverBudget
from crewpost.runtime.notices import tell
from crewpost.runtime.stages import OwnWorktree
from crewpost.runtime.startup import Run
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import Desk
from crewpost.runtime.worker.conversation import MOST_IDLE_TURNS, AgentFault, Conversation
from crewpost.runtime.worker.inbox import NO_MAIL, Inbox
from crewpost.runtime.worker.shutdown import Left
from crewpost.runtime.workplace import SharedFolder
from crewpost.store.contract import TakenMail
from crewpost.system.reaper import Reaper
from crewpost.team import shutdowns
from crewpost.team.liveness import presence
from crewpost.team.permissions.policy import MODES


class Job(NamedTuple):
    task: Task | None
    mail: TakenMail


class _GivenUp(Exception):
    pass


class Worker:
    def __init__(
        self,
        run: Run,
        spec: MemberSpec,
        reaper: Reaper,
        budget: Budget,
        tools: Callable[["Worker"], Awaitable[ToolAccess]],
        on_change: Callable[[], None],
        merge_queue: asyncio.Lock,
    ) -> None:
        self.name = spec.name
        self.spec = spec
        self.desk = Desk(run, spec, reaper, budget, self._note_crash)
        self.inbox = Inbox(run.team, spec, self._obey)
        self.agent = Agent(run, self.desk, lambda: tools(self))
        self.conversation = Conversation(
            self.agent.backend, self.desk, self.inbox, self._before_turn, on_change
        )
        self._workplace = SharedFolder(self.desk, self.agent, self.conversation)
        if spec.worktree and run.repository:
            parts = self.desk, self.agent, self.conversation
            self._workplace = OwnWorktree(*parts, run.repository, merge_queue)
        self._cut_short: str | None = None
        self.job: Job | None = None
        self.available = self.ended = self.rate_limited = False
        self._team = run.team
        self._on_change = on_change
        self._stirred = asyncio.Event()
        self._crash: str | None = None
        self._crashes = Backoff(0.5, 30, tries=5)
        self._faults = Backoff(0.5, 30, tries=3)
        self._rate_limits = Backoff(2, 300, tries=100)
        self._mail_failures = Backoff(0.5, 30, tries=3)

    @property
    def is_staying(self) -> bool:
        return self.desk.departure.state == flows.STAYING

    def give(self, job: Job) -> None:
        self.job, self.available = job, False
        self._stirred.set()

    def abandon_job(self, reason: str) -> None:
        self._cut_short = reason
        self.desk.limit.expire()

    def enforce_budget(self) -> None:
        if (most := self.spec.turn_tokens) and self.agent.backend.turn_tokens > most:
            self.abandon_job(f"It was stopped at its limit of {most:,} tokens.")

    def interrupt(self) -> None:
        if self.job:
            self.conversation.interrupt()
        else:
            self.available = False
            self._stirred.set()

    async def serve(self) -> None:
        """Until it is cancelled, leaves, or has failed for good. Raises LoginMissing."""
        ending: tuple[str, str | None] = presence.STOPPED, None
        try:
            async with self.desk.departure.enforced():
                while True:
                    await self._step()
        except Left:
            pass
        except (_GivenUp, CannotStart, LoginMissing) as reason:
            ending = presence.FAILED, str(reason)
            await self.agent.stop()
            self._hand_back(f"{self.name} has failed")
            self.desk.tell_lead(failure=str(reason))
            if isinstance(reason, LoginMissing):
                raise
        finally:
            self.available = False
            await self.agent.stop()
            if not self.is_staying:
                await self.agent.sweep()
            self._hand_back("the run stopped" if self.is_staying else f"{self.name} has left")
            self._workplace.close()
            self.ended = True
            self.desk.enter(*ending)

    async def _step(self) -> None:
        try:
            if not self.agent.running:
                self._crash = None
                await self._workplace.open()
                await self.agent.start()
            await self._work(await self._next_job())
        except CannotStart:
            raise
        except Crashed as crash:
            await self.agent.stop()
            await self._rest(self._crashes, str(crash))
        except OverBudget as reason:
            self._hand_back(str(reason))
        except RateLimited as limit:
            self._hand_back("the model is rate limited")
            self.rate_limited = True
            await self._rest(self._rate_limits, f"Rate limited. {limit}")
            self.rate_limited = False

    async def _rest(self, backoff: Backoff, reason: str) -> None:
        pause = backoff.next_pause()
        if pause is None:
            raise _GivenUp(f"It failed {backoff.tries} times in a row. The last time: {reason}")
        self.available = False
        self.desk.enter(presence.RESTING, f"Trying again in {pause:g} s. {reason}")
        self._on_change()
        await asyncio.sleep(pause)

    async def _next_job(self) -> Job:
        while self.job is None:
            if self._crash:
                raise Crashed(self._crash)
            if self.desk.departure.state == flows.LEAVING:
                raise Left
            await self._yield_to_person()
            if self.desk.departure.state == flows.ASKED and self.desk.has_notes:
                self.job = Job(None, NO_MAIL)
                break
            self._stirred.clear()
            self.available = self.is_staying
            self._on_change()
            await self._stirred.wait()
        return self.job

    async def _before_turn(self) -> None:
        await self._yield_to_person()
        await self._workplace.before_turn()

    async def _yield_to_person(self) -> None:
        if self.agent.wanted_by_person:
            if self.job is None:
                await self._workplace.before_mail()
            await self.agent.lend()
            self.desk.enter(presence.BUSY if self.job else presence.IDLE)

    async def _work(self, job: Job) -> None:
        desk = self.desk
        desk.task, desk.told_lead = job.task, []
        desk.gate.turn_to(job.task and job.task.id)
        desk.enter(presence.BUSY)
        seconds = (job.task and job.task.timeout) or self.spec.timeout
        self._cut_short = None
        try:
            async with desk.limit.of(seconds):
                result = await self._take_turns(job)
        except TimeoutError:
            await self.agent.stop()  # before the task is offered again
            late = f"It was stopped at its time limit of {seconds:g} s."
            await self._failed(job, self._cut_short or late + self._workplace.out_of_time())
        except ClaimLost as lost:
            await self._failed(job, lost.cause)
        except CannotStart:
            raise
        except Crashed as crash:
            await self.agent.stop()
            await self._failed(job, str(crash))
            raise
        except TurnFailed as failure:
            await self._failed(job, str(failure))
            if job.task and isinstance(failure, AgentFault):
                await self._rest(self._faults, str(failure))
        else:
            self._succeeded(job, result)
        finally:
            desk.gate.withdraw_plan()

    async def _take_turns(self, job: Job) -> str | None:
        if job.task:
            return await self._workplace.carry_out(job.task, job.mail)
        await self._workplace.before_mail()
        await self.conversation.answer(job.mail)
        return None

    def _succeeded(self, job: Job, result: str | None) -> None:
        for backoff in (self._crashes, self._faults, self._rate_limits, self._mail_failures):
            backoff.reset()
        if job.task and result is not None:
            report = [self.desk.report_to_lead(result=result)]
            try:
                self._team.claims.complete(self.name, job.task, result, letters=report)
            except (Conflict, NotFound) as lost:
                self.desk.report("result_discarded", reason=lost.cause, result=result)
        elif not (job.task or self.conversation.turns_left):
            turns_taken = f"{self.name} took {MOST_IDLE_TURNS} turns on mail while no task moved."
            tell(self._team, f"{turns_taken} Its mail is kept until a task starts or you write.")
        self.job = self.desk.task = None

    async def _failed(self, job: Job, reason: str) -> None:
        if not self.agent.backend.is_model:
            await self.agent.sweep()
        self._workplace.put_away()
        if not self.is_staying:
            self._hand_back(f"{self.name} was asked to leave")
        elif job.task:
            report = [self.desk.report_to_lead(failure=reason)]
            with suppress(Conflict, NotFound):
                self._team.claims.fail(self.name, job.task, reason, letters=report, final=False)
            self.job = self.desk.task = None
        else:
            self.job = None
            self.desk.tell_lead(failure=reason)
            self.desk.report("turn_failed", reason=reason)
            try:
                await self._rest(self._mail_failures, reason)
            except _GivenUp:
                self.conversation.turns_left = 0
                tell(self._team, f"{self.name} keeps failing on its mail, which is kept unread.")

    def _hand_back(self, reason: str) -> None:
        if self.job and self.job.task:
            self._workplace.put_away()
            with suppress(Conflict, NotFound):
                self._team.claims.hand_back(self.job.task, reason)
        self.job = self.desk.task = None

    def _obey(self, control: Payload) -> None:
        gate, fields = self.desk.gate, control.fields
        if control.type == "shutdown_request":
            self._ask_to_leave(control)
        elif control.type == "team_permission_update":
            gate.update(fields["permission_update"])
        elif control.type == "mode_set_request":
            gate.update({"type": "setMode", "mode": fields["mode"]})
            if fields["mode"] in MODES:
                self.desk.note(prompts.mode_is(gate.mode))
        gate.collect_answers()

    def _ask_to_leave(self, request: Payload) -> None:
        desk = self.desk
        if not desk.departure.ask(request.request_id, shutdowns.grace_of(request)):
            return
        if desk.departure.state != flows.ASKED:
            return
        can_answer = self.agent.backend.is_model and self.agent.running and not desk.exhausted
        if can_answer and not self.rate_limited:
            desk.note(prompts.shutdown_asked(str(request.fields.get("reason") or "")))
        else:
            desk.departure.answer(approve=True)
        # A program finishes its turn if it can. A model has to hear the question.
        if can_answer or not self.job:
            self.interrupt()

    def _note_crash(self, reason: str) -> None:
        self._crash, self.available = reason, False
        self._stirred.set()
