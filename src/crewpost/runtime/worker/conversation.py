"""The turns that make up one attempt at a task, or one answer to mail."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from crewpost.backends import prompts
from crewpost.backends.base import (
    Backend,
    Crashed,
    Interrupted,
    Review,
    Turn,
    TurnFailed,
    misreading,
)
from crewpost.model import envelope, flows
from crewpost.model.attempt import Outcome
from crewpost.model.events.members import TurnInterrupted
from crewpost.model.plaintext import excerpt
from crewpost.model.records import MemberState
from crewpost.model.task import Task
from crewpost.runtime.budget import OverBudget
from crewpost.runtime.worker import replies
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.inbox import NO_MAIL, Inbox
from crewpost.runtime.worker.job import Job, Setback
from crewpost.runtime.worker.shutdown import Left
from crewpost.team.mail.mailbox import TakenMail

MOST_IDLE_TURNS = 25
"""Turns in a row while no task starts. Past this, members are only keeping each other awake."""


class Conversation:
    """Takes a member through the turns of its jobs."""

    def __init__(
        self,
        backend: Backend,
        context: WorkerContext,
        inbox: Inbox,
        before_turn: Callable[[], Awaitable[None]],
        on_wait: Callable[[], None],
    ) -> None:
        self.awaits_team = False
        """The member is a lead between its turns."""
        self._backend = backend
        self._context = context
        self._inbox = inbox
        self._before_turn = before_turn
        self._on_wait = on_wait
        self._idle_turns = 0
        self._settled_at: int | None = None
        self._told_settled_at: int | None = None
        self._stirred = asyncio.Event()
        self._wait_limit: asyncio.Timeout | None = None

    @property
    def has_idle_turns_left(self) -> bool:
        return self._idle_turns < MOST_IDLE_TURNS

    @property
    def has_spent_idle_turns(self) -> bool:
        return self._idle_turns > 0

    def note_progress(self) -> None:
        self._idle_turns = 0

    def ignore_mail(self) -> None:
        """Mail wakes the member no more, until a task starts or the user writes."""
        self._idle_turns = MOST_IDLE_TURNS

    async def attempt(self, job: Job, review: Review | None = None) -> str:
        """Returns the result, or raises Setback. Silence is never success."""
        name = self._context.name
        self._told_settled_at = None
        text = await self._say(job, job.task, job.mail, review=review)
        if not self._backend.is_model:
            return text
        text = await self._follow_up(job, text)
        if job.declaration is None and self._context.spec.read_only and text.strip():
            # To a question, words are the answer, and the user is their judge.
            return text
        if job.declaration is None:
            reminder = prompts.REVIEW_REMINDER if review else prompts.REMINDER
            reminded = await self._say(job, notes=[reminder])
            text = await self._follow_up(job, reminded) or text
        if job.declaration is None:
            last = f" Its last words: {text}" if text else ""
            reason = f"{name} stopped twice without calling finish_task.{last}"
            raise Setback(Outcome.AGENT_FAILED, reason)
        if not job.declaration.is_done:
            reason = "\n".join(filter(None, [job.declaration.reason, text]))
            raise Setback(Outcome.GAVE_UP, reason or f"{name} gave up.")
        if review:
            # A reviewer may put its remarks in the tool's call, in its last message, or in both.
            return "\n".join(dict.fromkeys(filter(None, [job.declaration.reason, text])))
        return text or job.declaration.reason

    async def answer(self, job: Job) -> None:
        self._idle_turns += 1
        await self._follow_up(job, await self._say(job, mail=job.mail))

    def interrupt(self) -> None:
        """Ends the running turn, or the wait between two. The next turn brings any new mail."""
        if self._wait_limit is None:
            self._backend.interrupt()
        elif not self._wait_limit.expired():
            self._wait_limit.reschedule(0)

    def stir(self) -> None:
        self._stirred.set()

    def board_settled(self, tasks_started: int) -> None:
        """Tells a lead that nothing more will happen unless it acts."""
        self._settled_at = tasks_started
        self.stir()

    async def _say(
        self,
        job: Job,
        task: Task | None = None,
        mail: TakenMail = NO_MAIL,
        notes: Sequence[str] = (),
        review: Review | None = None,
    ) -> str:
        """Takes one turn, or more if it is interrupted. Only a job's first turn has the task."""
        context = self._context
        inputs = context.team.tasks.inputs(task) if task else {}
        goal = None if context.spec.leads else context.run.file.goal
        while True:
            await self._before_turn()
            team_notes = [note.text for note in context.team.notes.all()]
            notes = list(dict.fromkeys([*notes, *context.take_notes()]))
            told = self._open_turn(job, notes)
            shown, read_only = envelope.folded(mail.messages), context.gate.mode == "plan"
            try:
                text = await self._turn(
                    Turn(task, inputs, shown, told, read_only, review, team_notes, goal)
                )
                break
            except Interrupted:
                # What the model says next is no longer the result that it declared.
                job.withdraw_declaration()
                context.record(TurnInterrupted())
                mail = self._inbox.take()
                context.note(prompts.INTERRUPTED)
        if job.task is None and mail.messages:
            replies.send(context, job, mail, text)
        self._inbox.mark_handled(mail)
        return text

    async def _turn(self, turn: Turn) -> str:
        meter = self._context.meter
        try:
            with misreading():
                text = await self._backend.turn(turn)
            meter.refuse_unmetered_turn(is_complete=True)
            return text
        except Interrupted:
            meter.refuse_unmetered_turn(is_complete=False)
            if meter.forbids_another_call:
                raise OverBudget(meter.exhausted) from None
            raise
        except Crashed:
            raise
        except TurnFailed as error:
            # A program fails by its own word. A model's error may have nothing to do with the task.
            outcome = Outcome.AGENT_FAILED if self._backend.is_model else Outcome.GAVE_UP
            raise Setback(outcome, str(error)) from error
        finally:
            meter.end_turn()

    def _open_turn(self, job: Job, notes: Sequence[str]) -> list[str]:
        """Counts the turn. Returns all that the run itself has to tell the model."""
        context = self._context
        if not self._backend.is_model:
            return []
        if context.shutdown.state == flows.LEAVING:
            raise Left
        context.meter.begin_turn()
        job.begin_turn()
        standing = [prompts.PLAN_FIRST] if context.gate.plan_state == flows.PLANNING else []
        # A lead is briefed in every turn, since nothing tells when it has lost its context.
        if context.spec.leads:
            standing.append(prompts.briefed(context.team.member(context.name).briefing()))
        return [*standing, *notes]

    async def _follow_up(self, job: Job, text: str) -> str:
        """The further turns of a model that waits for an answer, or for its team."""
        while (notes := await self._wait(job, text)) is not None:
            if not self.has_idle_turns_left:
                reason = f"It took {MOST_IDLE_TURNS} turns while no task started."
                raise Setback(Outcome.TIMED_OUT, reason)
            self._idle_turns += 1
            self._context.activity.enter(MemberState.BUSY)
            text = await self._say(job, mail=self._inbox.take(), notes=notes)
        return text

    async def _wait(self, job: Job, text: str) -> list[str] | None:
        """Returns what to tell the model next, or None if it waits for nothing."""
        try:
            async with asyncio.timeout(None) as self._wait_limit:
                return await self._next_notes(job, text)
        except TimeoutError:
            return [prompts.INTERRUPTED]
        finally:
            self._wait_limit, self.awaits_team = None, False

    async def _next_notes(self, job: Job, text: str) -> list[str] | None:
        context, gate = self._context, self._context.gate
        if (job.task and job.declaration) or context.shutdown.state != flows.STAYING:
            return None
        # A plan is a plan, whether or not the model has used the tool for it.
        if job.task and gate.plan_state == flows.PLANNING and text and not job.has_asked_lead:
            gate.submit_plan(excerpt(text))
        if gate.plan_state == flows.SUBMITTED:
            return await self._plan_answer()
        if job.task and job.has_asked_lead:
            context.activity.enter(MemberState.WAITING, "It has asked the lead a question.")
            with suppress(TimeoutError):
                async with asyncio.timeout(context.spec.answer_timeout):
                    await self._until(lambda: self._inbox.wakes)
            return [] if self._inbox.wakes else [prompts.NO_REPLY]
        if job.task and context.spec.leads:
            return await self._team_news()
        return None

    async def _plan_answer(self) -> list[str]:
        gate = self._context.gate
        decision = await gate.plan_answer()
        if decision is None:
            return [prompts.mode_is(gate.mode)]
        if decision.outcome not in (flows.ALLOWED, flows.DENIED):
            raise Setback(Outcome.TIMED_OUT, f"Its plan was not approved. {decision.reason}")
        if decision.allow:
            return prompts.plan_approved(decision)
        return [prompts.plan_rejected(decision.reason)]

    async def _team_news(self) -> list[str] | None:
        self._context.activity.enter(MemberState.IDLE)
        self._settled_at, self.awaits_team = None, True
        await self._until(lambda: self._inbox.wakes or self._settled_at is not None)
        if self._settled_at is None:
            return []
        if self._settled_at == self._told_settled_at:
            self._context.activity.enter(MemberState.BUSY)
            return None
        self._told_settled_at = self._settled_at
        return [prompts.SETTLED]

    async def _until(self, condition: Callable[[], bool]) -> None:
        self._inbox.poll()
        self._on_wait()
        with self._context.limit.paused():
            while not condition():
                self._stirred.clear()
                await self._stirred.wait()
