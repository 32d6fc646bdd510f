"""Gets one prompt through to a member, in spite of interrupts, outages and refusals."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from crewpost.backends import prompts
from crewpost.backends.base import (
    Crashed,
    Interrupted,
    Outage,
    Turn,
    TurnFailed,
    Unavailable,
    misreading,
)
from crewpost.model import envelope, flows
from crewpost.model.attempt import Outcome
from crewpost.model.causes import Cause
from crewpost.model.events.members import TurnInterrupted
from crewpost.runtime.budget import OverBudget
from crewpost.runtime.worker import replies
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.inbox import NO_MAIL, Inbox
from crewpost.runtime.worker.job import Job, MemberFailed, Setback, TaskRefused
from crewpost.runtime.worker.memory import Memory
from crewpost.runtime.worker.shutdown import Left
from crewpost.runtime.worker.waiting import ProviderWait
from crewpost.team.mail.mailbox import TakenMail

_MOST_REPLACEMENTS = 3
"""New conversations for one prompt. A task that fills them all is too large."""


@dataclass
class Prompt:
    """What a member is to be told."""

    has_task: bool = False
    mail: TakenMail = NO_MAIL
    notes: list[str] = field(default_factory=list)


class Turns:
    """Takes the turns of one member."""

    def __init__(
        self,
        context: WorkerContext,
        agent: Agent,
        inbox: Inbox,
        wait: ProviderWait,
        memory: Memory,
        before_turn: Callable[[], Awaitable[None]],
    ) -> None:
        self._context = context
        self._agent = agent
        self._backend = agent.backend
        self._inbox = inbox
        self._wait = wait
        self._memory = memory
        self._before_turn = before_turn
        self._has_been_answered = False
        """A model call of the running turn has succeeded."""
        self._is_testing = False
        """The running turn only shows whether the model answers, and holds nothing of the job."""

    async def take(self, job: Job, prompt: Prompt) -> str:
        """Returns the member's last words, once its turn has ended as the member meant it to."""
        job.begin_turn()
        if self._backend.is_model:
            text = await self._in_any_conversation(job, prompt)
        else:
            try:
                text = await self._deliver(job, prompt)
            except Crashed:
                raise
            except TurnFailed as error:
                raise Setback(Outcome.GAVE_UP, str(error)) from error
        if job.task is None and prompt.mail.messages:
            replies.send(self._context, job, prompt.mail, text)
        self._inbox.mark_handled(prompt.mail)
        self._memory.note_mail(prompt.mail.messages)
        return text

    def interrupt(self) -> None:
        if self._wait.current:
            self._wait.skip()
        self._backend.interrupt()

    def model_answered(self) -> None:
        self._note_answer()
        if self._is_testing:
            self._backend.interrupt()  # One answer is all that the test has to show.

    def _note_answer(self) -> None:
        self._has_been_answered = True
        self._memory.has_history = True
        self._wait.model_answered()

    async def _in_any_conversation(self, job: Job, prompt: Prompt) -> str:
        """A conversation that the model refuses, as for its length, is replaced by a new one."""
        for _ in range(_MOST_REPLACEMENTS + 1):
            try:
                return await self._deliver(job, prompt)
            except Crashed:
                raise
            except TurnFailed as error:
                reason = str(error)
            had_history = self._memory.has_history
            await self._memory.replace(reason)
            if not had_history:
                await self._require_working_model(job)
                break
            job.withdraw_declaration()
            _tell_from_the_start(job, prompt)
        raise TaskRefused(reason)

    async def _require_working_model(self, job: Job) -> None:
        """A new conversation was refused. A prompt without the task shows what is to blame."""
        self._is_testing = True
        try:
            await self._deliver(job, Prompt())
        except Crashed:
            raise
        except TurnFailed as error:
            raise MemberFailed(
                Cause.REFUSED,
                f"The model refuses even a new conversation with no task. It said: {error}\n"
                "Check the member's model, its prompt and the agent's settings.",
            ) from error
        finally:
            self._is_testing = False
        # The test is too small to be the cause of a later refusal.
        self._memory.has_history = False

    async def _deliver(self, job: Job, prompt: Prompt) -> str:
        """Takes one turn, or more if the turn is interrupted or the provider fails."""
        sent_to: int | None = None
        """Which start of the agent's program holds the prompt in its conversation."""
        sent_mail = NO_MAIL
        while True:
            was_interrupted = await self._wait.sit_out()
            if was_interrupted and not self._is_testing:
                prompt.mail = self._inbox.take()
            await self._before_turn()
            if self._wait.current and not self._context.exhausted:
                continue  # Another member has reached the account's limit meanwhile.
            if self._is_testing:
                turn = Turn(None, {}, [], [prompts.CONNECTION_TEST], read_only=True)
            elif sent_to == self._agent.starts:
                turn = self._continuation(prompt, sent_mail)
            else:
                if sent_to is not None:
                    _tell_from_the_start(job, prompt)
                turn = self._compose(job, prompt)
            try:
                return await self._one_turn(turn)
            except Interrupted:
                if self._is_testing:
                    return ""
                sent_to = None
                self._note_interrupt(job, prompt)
            except Unavailable as fault:
                if self._has_been_answered or self._backend.keeps_failed_turns:
                    sent_to, sent_mail = self._agent.starts, prompt.mail
                self._context.meter.refund_turn()
                self._wait.begin(fault)

    def _note_interrupt(self, job: Job, prompt: Prompt) -> None:
        # What the model says next is no longer the result that it declared.
        job.withdraw_declaration()
        job.begin_turn()
        self._context.record(TurnInterrupted())
        self._context.note(prompts.INTERRUPTED)
        prompt.mail = self._inbox.take()

    def _compose(self, job: Job, prompt: Prompt) -> Turn:
        context = self._context
        task = job.task if prompt.has_task else None
        _add_notes(prompt, context.take_notes())
        if task and not job.opening_notes:
            job.opening_notes = list(prompt.notes)
        notes = []
        if self._backend.is_model:
            _add_notes(prompt, self._memory.catch_up(task))
            notes = [*self._standing_notes(), *prompt.notes]
        return Turn(
            task=task,
            inputs=context.team.tasks.inputs(task) if task else {},
            mail=envelope.folded(prompt.mail.messages),
            notes=notes,
            read_only=context.gate.mode == "plan",
            review=job.review if task else None,
            team_notes=[note.text for note in context.team.notes.all()],
            goal=None if context.spec.leads else context.run.file.goal,
        )

    def _continuation(self, prompt: Prompt, sent_mail: TakenMail) -> Turn:
        """The conversation has the prompt already, and a copy would be paid for at every call."""
        context = self._context
        told = {message.id for message in sent_mail.messages}
        news = envelope.folded([each for each in prompt.mail.messages if each.id not in told])
        notes = [prompts.GO_ON, *context.take_notes()]
        return Turn(None, {}, news, notes, read_only=context.gate.mode == "plan")

    def _standing_notes(self) -> list[str]:
        context = self._context
        notes = [prompts.PLAN_FIRST] if context.gate.plan_state == flows.PLANNING else []
        # A lead is briefed in every turn, since nothing tells when it has lost its context.
        if context.spec.leads:
            notes.append(prompts.briefed(context.team.member(context.name).briefing()))
        return notes

    async def _one_turn(self, turn: Turn) -> str:
        if not self._backend.is_model:
            with misreading():
                return await self._backend.turn(turn)
        meter, retries = self._context.meter, self._context.retries
        if self._context.shutdown.state == flows.LEAVING:
            raise Left
        meter.begin_turn()
        retries.begin_turn()
        self._has_been_answered = False
        try:
            with misreading():
                text = await self._backend.turn(turn)
            self._note_answer()
            meter.refuse_unmetered_turn(is_complete=True)
        except Interrupted:
            meter.refuse_unmetered_turn(is_complete=False)
            if meter.forbids_another_call:
                raise OverBudget(meter.exhausted) from None
            if retries.given_up:
                raise Outage(retries.given_up) from None
            raise
        except Unavailable:
            retries.refund_time()
            raise
        finally:
            retries.note_progress()
            meter.end_turn()
        return text


def _tell_from_the_start(job: Job, prompt: Prompt) -> None:
    prompt.has_task = job.task is not None
    prompt.notes = list(dict.fromkeys([*job.opening_notes, *prompt.notes]))


def _add_notes(prompt: Prompt, notes: Sequence[str]) -> None:
    prompt.notes = list(dict.fromkeys([*prompt.notes, *notes]))
