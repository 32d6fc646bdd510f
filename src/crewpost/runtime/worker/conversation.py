"""The turns that make up one attempt at a task, or one answer to mail."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from crewpost.backends import prompts
from crewpost.backends.base import Review
from crewpost.model import contest, flows
from crewpost.model.attempt import Outcome
from crewpost.model.plaintext import excerpt
from crewpost.model.records import MemberState
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.idle_turns import IdleTurns
from crewpost.runtime.worker.inbox import Inbox
from crewpost.runtime.worker.job import Job, Setback
from crewpost.runtime.worker.turns import Prompt, Turns
from crewpost.team.mail.mailbox import TakenMail
from crewpost.team.permissions.answers import PLAN


class Conversation:
    """Takes a member through the turns of its jobs."""

    def __init__(
        self, context: WorkerContext, turns: Turns, inbox: Inbox, on_wait: Callable[[], None]
    ) -> None:
        self.awaits_team = False
        """The member is a lead between its turns."""
        self.idle_turns = IdleTurns()
        self._context = context
        self._turns = turns
        self._inbox = inbox
        self._on_wait = on_wait
        self._settled_at: int | None = None
        self._told_settled_at: int | None = None
        self._stirred = asyncio.Event()
        self._wait_limit: asyncio.Timeout | None = None

    async def attempt(self, job: Job, review: Review | None = None) -> str:
        """Returns the result, or raises Setback. Silence is never success."""
        name = self._context.name
        self._told_settled_at = None
        self.idle_turns.reset()
        job.review = review
        text = await self._turns.take(job, Prompt(has_task=True, mail=job.mail))
        if not self._context.spec.backend.is_model:
            return text
        text = await self._follow_up(job, text)
        if job.declaration is None and self._context.spec.read_only and text.strip():
            # To a question, words are the answer, and the user is their judge.
            return text
        if job.declaration is None:
            reminder = prompts.REVIEW_REMINDER if review else prompts.REMINDER
            reminded = await self._turns.take(job, Prompt(notes=[reminder]))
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
        await self._follow_up(job, await self._idle_turn(job, Prompt(mail=job.mail)))

    def interrupt(self) -> None:
        """Ends the running turn, or the wait between two. The next turn brings any new mail."""
        if self._wait_limit is None:
            self._turns.interrupt()
        elif not self._wait_limit.expired():
            self._wait_limit.reschedule(0)

    def stir(self) -> None:
        self._stirred.set()

    def board_settled(self, tasks_started: int) -> None:
        """Tells a lead that nothing more will happen unless it acts."""
        self._settled_at = tasks_started
        self.stir()

    async def _idle_turn(self, job: Job, prompt: Prompt) -> str:
        """A turn that brings no new task. Too many in a row mean that the member gets nowhere."""
        spec = self._context.spec
        self.idle_turns.count()
        helps_another = job.task is None and self._is_from_member_at_work(prompt.mail)
        text = await self._turns.take(job, prompt)
        if job.has_worked:
            self.idle_turns.note_work()
        elif spec.backend.is_model and prompt.mail.messages and not (spec.leads or helps_another):
            self.idle_turns.count_mail_alone()
        return text

    def _is_from_member_at_work(self, mail: TakenMail) -> bool:
        team = self._context.team
        tasks = contest.all_parts(team.tasks.by_id(max_age=float("inf")).values())
        at_work = {task.claimant for task in tasks} - {team.roster.lead}
        return any(message.sender in at_work for message in mail.messages)

    async def _follow_up(self, job: Job, text: str) -> str:
        """The further turns of a model that waits for an answer, or for its team."""
        while (notes := await self._wait(job, text)) is not None:
            if self.idle_turns.spent:
                raise Setback(Outcome.TIMED_OUT, f"{self._context.name} {self.idle_turns.spent}.")
            self._context.activity.enter(MemberState.BUSY)
            text = await self._idle_turn(job, Prompt(mail=self._inbox.take(), notes=notes))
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
            context.activity.enter(
                MemberState.WAITING, "Waiting for the lead to answer a question."
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(context.run.file.answer_seconds(context.spec, PLAN)):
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
            raise Setback(Outcome.TIMED_OUT, f"The plan was not approved. {decision.reason}")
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
