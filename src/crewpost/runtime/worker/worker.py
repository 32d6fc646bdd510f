"""One member's life in a run: it starts, takes jobs, rests after a fault, and leaves."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from crewpost.backends import prompts
from crewpost.backends.base import CannotStart, Crashed, NeedsUser, ToolAccess
from crewpost.config.members import MemberSpec
from crewpost.errors import ClaimLost, Conflict, NotFound
from crewpost.model import flows
from crewpost.model.attempt import Outcome
from crewpost.model.causes import Cause
from crewpost.model.events.members import MailTurnFailed
from crewpost.model.payloads import Payload
from crewpost.model.records import MemberState
from crewpost.runtime.backoff import Backoff
from crewpost.runtime.budget import Budget, OverBudget
from crewpost.runtime.merge.queue import MergeQueue
from crewpost.runtime.run import Run
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.conversation import Conversation
from crewpost.runtime.worker.inbox import NO_MAIL, Inbox
from crewpost.runtime.worker.job import Job, MemberFailed, Setback, TaskRefused
from crewpost.runtime.worker.memory import Memory
from crewpost.runtime.worker.shutdown import Left
from crewpost.runtime.worker.turns import Turns
from crewpost.runtime.worker.waiting import Account, ProviderWait
from crewpost.runtime.worker.workplace import SharedFolder, Workplace
from crewpost.runtime.worker.worktree import Worktree
from crewpost.runtime.workspaces import RunWorkspace
from crewpost.system.reaper import Reaper
from crewpost.team import shutdowns
from crewpost.team.permissions.modes import MODES
from crewpost.workspace.secrets import without_own_secrets

_MOST_IN_A_ROW = {Cause.CRASH: 5, Cause.FAILED_TURN: 3}


class SharedParts(NamedTuple):
    """What all the workers of a run have in common."""

    reaper: Reaper
    budget: Budget
    merge_queue: MergeQueue | None
    tools_for: Callable[[str], Awaitable[ToolAccess]]
    on_change: Callable[[], None]
    accounts: dict[object, Account]


class _RestartFailed(Crashed):
    """The program did not start again in the middle of a job, for which no task is to blame."""


class Worker:
    """Runs one member, one job at a time."""

    def __init__(self, run: Run, spec: MemberSpec, shared: SharedParts) -> None:
        self.name = spec.name
        self.spec = spec
        self.context = WorkerContext(run, spec, shared.reaper, shared.budget, self)
        self.inbox = Inbox(run.team, spec, self._obey)
        self.agent = Agent(self.context, shared.tools_for, lambda: self._workplace.environment())
        account = shared.accounts.setdefault(Account.key_of(spec), Account())
        account.on_limit.append(self._stir)
        self.wait = ProviderWait(self.context, account, shared.on_change)
        self._memory = Memory(self.context, self.agent)
        self._turns = Turns(
            self.context, self.agent, self.inbox, self.wait, self._memory, self._before_turn
        )
        self.conversation = Conversation(self.context, self._turns, self.inbox, shared.on_change)
        self._workplace: Workplace = SharedFolder(self.context)
        if spec.worktree and shared.merge_queue:
            workspace = RunWorkspace(run, spec.name, shared.reaper)
            queue, end_leftovers = shared.merge_queue, self.agent.end_leftovers
            self._workplace = Worktree(self.context, workspace, queue, end_leftovers)

        self.available = False
        self.ended = False
        self._team = run.team
        self._clock = run.clock
        self._on_change = shared.on_change
        self._stirred = asyncio.Event()
        self._crash: str | None = None
        self._ended_early: Setback | None = None
        self._crashes = Backoff(0.5, 30)
        self._faults = Backoff(0.5, 30)
        self._mail_failures = Backoff(0.5, 30)

    @property
    def job(self) -> Job | None:
        return self.context.job

    @property
    def is_staying(self) -> bool:
        return self.context.shutdown.state == flows.STAYING

    def give(self, job: Job) -> None:
        self.context.begin_job(job)
        self._stir()

    def abandon_job(self, reason: str) -> None:
        """Ends a job whose task is no longer the member's."""
        self._end_early(Setback(Outcome.CUT_SHORT, reason))

    def interrupt(self) -> None:
        if self.job:
            self.conversation.interrupt()
        else:
            self._turns.interrupt()
            self._stir()

    def beat(self) -> None:
        self.context.beat()
        self.context.retries.end_if_overdue(self.agent.backend.interrupt)

    def show_idle(self) -> None:
        """Tells why the member is given nothing, if something keeps it idle."""
        activity, spent = self.context.activity, self.conversation.idle_turns.spent
        if cap := self.context.exhausted:
            activity.enter(MemberState.IDLE, cap, Cause.CAP)
        elif spent:
            kept = f"{self.name} {spent}. Its mail is kept until it gets a task or you write."
            activity.enter(MemberState.IDLE, kept, Cause.MAIL_LOOP)
        else:
            activity.enter(MemberState.IDLE)

    async def serve(self) -> None:
        """Runs until it is cancelled, leaves, or has failed for good."""
        failure: tuple[str, Cause] | None = None
        try:
            async with self.context.shutdown.enforced():
                while True:
                    await self._step()
        except Left:
            pass
        except (MemberFailed, NeedsUser, CannotStart) as error:
            failure = str(error), error.cause
            await self.agent.stop()
            await self._cut_short(f"{self.name} has failed")
            self.context.tell_lead(failure=str(error))
        finally:
            self.available = False
            try:
                await self._wind_down()
            finally:
                self.ended = True
                self._show_end(failure)

    def _show_end(self, failure: tuple[str, Cause] | None) -> None:
        activity = self.context.activity
        if failure:
            activity.enter(MemberState.FAILED, *failure)
        elif cap := self.context.meter.own_cap_reached:
            activity.enter(MemberState.STOPPED, cap, Cause.CAP)
        else:
            activity.enter(MemberState.STOPPED)

    async def _wind_down(self) -> None:
        await self.agent.stop()
        if not self.is_staying:
            await self.agent.sweep()
        await self._cut_short("the run stopped" if self.is_staying else f"{self.name} has left")
        await self._workplace.close()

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
            await self._rest(self._crashes, Cause.CRASH, str(crash))
        except OverBudget as reason:
            await self._cut_short(str(reason))

    async def _rest(self, backoff: Backoff, cause: Cause, reason: str) -> None:
        pause = backoff.next_pause()
        if backoff.failures >= _MOST_IN_A_ROW[cause]:
            count = f"{self.name} failed {backoff.failures} times in a row."
            raise MemberFailed(cause, f"{count} The last time: {reason}")
        self.available = False
        detail, until = f"Trying again in {pause:g} s. {reason}", self._clock.now() + pause
        self.context.activity.enter(MemberState.RESTING, detail, cause, until)
        self._on_change()
        await self._clock.sleep(pause)

    async def _next_job(self) -> Job:
        shutdown = self.context.shutdown
        while self.job is None:
            if self._crash:
                raise Crashed(self._crash)
            if shutdown.state == flows.LEAVING:
                raise Left
            if self.wait.current and not self.context.exhausted:
                await self.wait.sit_out()
                continue
            await self._yield_to_user()
            if shutdown.state == flows.ASKED and self.context.has_notes:
                self.context.begin_job(Job(None, NO_MAIL))
                continue
            self._stirred.clear()
            self.available = self.is_staying
            self._on_change()
            await self._stirred.wait()
        return self.job

    async def _before_turn(self) -> None:
        await self._yield_to_user()
        await self._workplace.before_turn()
        if self._crash or not self.agent.running:
            with self.context.limit.paused():
                await self._restart()

    async def _restart(self) -> None:
        await self.agent.stop()
        self._crash = None
        try:
            await self.agent.start()
        except CannotStart:
            raise
        except Crashed as crash:
            raise _RestartFailed(str(crash)) from crash
        self.context.activity.enter(MemberState.BUSY)

    async def _yield_to_user(self) -> None:
        if self.agent.wanted_by_user:
            if self.job is None:
                await self._workplace.before_mail()
            await self.agent.hand_to_user()
            self.context.activity.enter(MemberState.BUSY if self.job else MemberState.IDLE)

    # One job

    async def _work(self, job: Job) -> None:
        context, task = self.context, job.task
        context.gate.turn_to(task.id if task else None)
        context.activity.enter(MemberState.BUSY)
        if task:
            await self._memory.turn_to(task)
        seconds = (task.timeout if task else None) or self.spec.timeout
        try:
            async with context.limit.of(seconds):
                await self._carry_out(job)
        except TimeoutError:
            # The program must be gone before its task is offered again.
            await self.agent.stop()
            late = Setback(
                Outcome.TIMED_OUT, f"The attempt was stopped at its time limit of {seconds:g} s."
            )
            await self._failed(job, self._ended_early or late)
        except (ClaimLost, NotFound) as lost:
            if task is None:
                raise
            await self._failed(job, Setback(Outcome.CUT_SHORT, lost.cause))
        except CannotStart:
            raise
        except Crashed as crash:
            await self.agent.stop()
            outcome = Outcome.CUT_SHORT if isinstance(crash, _RestartFailed) else Outcome.CRASHED
            await self._failed(job, Setback(outcome, str(crash)))
            raise
        except Setback as setback:
            await self._failed(job, setback)
            is_agents_fault = setback.outcome is Outcome.AGENT_FAILED
            if task and is_agents_fault and not isinstance(setback, TaskRefused):
                await self._rest(self._faults, Cause.FAILED_TURN, str(setback))
        else:
            self._succeeded()
        finally:
            self._ended_early = None
            context.gate.withdraw_plan()
            if task:
                self._memory.end_task()

    async def _carry_out(self, job: Job) -> None:
        if job.task:
            await self._workplace.carry_out(job, job.task, self.conversation)
        else:
            await self._workplace.before_mail()
            await self.conversation.answer(job)

    def _end_early(self, setback: Setback) -> None:
        self._ended_early = setback
        self.context.limit.expire()

    def _succeeded(self) -> None:
        for backoff in (self._crashes, self._faults, self._mail_failures):
            backoff.reset()
        self.context.end_job()
        self._on_change()

    async def _failed(self, job: Job, setback: Setback) -> None:
        if not self.agent.backend.is_model:
            await self.agent.sweep()
        if not self.is_staying:
            await self._cut_short(f"{self.name} was asked to leave")
        elif job.task:
            await self._end_attempt(setback.outcome, str(setback))
        else:
            await self._failed_on_mail(str(setback))

    async def _failed_on_mail(self, reason: str) -> None:
        self.context.end_job()
        self.context.tell_lead(failure=reason)
        self.context.record(MailTurnFailed(reason=reason))
        try:
            await self._rest(self._mail_failures, Cause.FAILED_TURN, reason)
        except MemberFailed:
            self.conversation.idle_turns.give_up()

    async def _cut_short(self, reason: str) -> None:
        await self._end_attempt(Outcome.CUT_SHORT, reason)

    async def _end_attempt(self, outcome: Outcome, reason: str) -> None:
        """Saves what the attempt has left, and only then puts its task back."""
        if task := self.context.task:
            work = await self._workplace.put_away(task, is_cut_short=outcome is Outcome.CUT_SHORT)
            with suppress(Conflict, NotFound):
                self._team.supervised.set_back(task, outcome, without_own_secrets(reason), work)
        self.context.end_job()
        self._on_change()

    # Control messages

    def _obey(self, control: Payload) -> None:
        gate, fields = self.context.gate, control.fields
        if control.type == "shutdown_request":
            self._ask_to_leave(control)
        elif control.type == "team_permission_update":
            gate.update(fields["permission_update"])
        elif control.type == "mode_set_request":
            gate.update({"type": "setMode", "mode": fields["mode"]})
            if fields["mode"] in MODES:
                self.context.note(prompts.mode_is(gate.mode))
        gate.collect_answers()

    def _ask_to_leave(self, request: Payload) -> None:
        context = self.context
        is_new = context.shutdown.ask(request.request_id, shutdowns.grace_of(request))
        if not is_new or context.shutdown.state != flows.ASKED:
            return
        can_answer = self.agent.backend.is_model and self.agent.running and not context.exhausted
        if can_answer and not self.wait.current:
            context.note(prompts.shutdown_asked(str(request.fields.get("reason") or "")))
        else:
            context.shutdown.answer(approve=True)
        # A program finishes its turn if it can. A model has to hear the question.
        if can_answer or not self.job:
            self.interrupt()

    def _stir(self) -> None:
        self.available = False
        self._stirred.set()

    # What the backend reports

    def crashed(self, reason: str) -> None:
        self._crash = reason
        self._stir()

    def model_answered(self) -> None:
        self._turns.model_answered()

    def reached_cap(self) -> None:
        self.agent.backend.stop_at_cap()
