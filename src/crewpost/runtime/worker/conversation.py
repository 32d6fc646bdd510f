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
from crewpost.errors import BadInput, NotFound
from crewpost.model import envelope, flows, names
from crewpost.model.envelope import TEXT
from crewpost.model.plaintext import excerpt
from crewpost.model.task import Task
from crewpost.runtime.worker.context import Desk
from crewpost.runtime.worker.inbox import NO_MAIL, Inbox
from crewpost.runtime.worker.shutdown import Left
from crewpost.store.contract import TakenMail
from crewpost.team.liveness import presence
from crewpost.team.mail.mailbox import Draft

MOST_IDLE_TURNS = 25
"""In a row, while no task starts. Past this, members are only keeping each other awake."""


class AgentFault(TurnFailed):
    """The model failed or fell silent, which may have nothing to do with the task."""


class Declined(TurnFailed):
    """The member says that the task failed, or that the work under review did."""


class Conversation:
    def __init__(
        self,
        backend: Backend,
        desk: Desk,
        inbox: Inbox,
        before_turn: Callable[[], Awaitable[None]],
        on_wait: Callable[[], None],
    ) -> None:
        self._backend = backend
        self._desk = desk
        self._inbox = inbox
        self._before_turn = before_turn
        self._on_wait = on_wait
        self.turns_left = MOST_IDLE_TURNS
        self.awaits_team = False
        """A lead between its turns."""
        self._settled_at: int | None = None
        self._told_settled_at: int | None = None
        self._stirred = asyncio.Event()
        self._pause: asyncio.Timeout | None = None

    async def attempt(self, task: Task, mail: TakenMail, review: Review | None = None) -> str:
        """Returns the result, or raises TurnFailed. Silence is never success."""
        desk = self._desk
        desk.declared = self._told_settled_at = None
        text = await self._say(task, mail, review=review)
        if not self._backend.is_model:
            return text
        text = await self._follow_up(text)
        if desk.declared is None and desk.spec.read_only and text.strip():
            return text  # to a question, words are the answer, and the person is their judge
        if desk.declared is None:
            text = await self._follow_up(await self._say(notes=[prompts.REMINDER])) or text
        if desk.declared is None:
            last = f" Its last words: {text}" if text else ""
            raise AgentFault(f"{desk.name} stopped twice without calling finish_task.{last}")
        outcome, reason = desk.declared
        if outcome != "done":
            raise Declined("\n".join(filter(None, [reason, text])) or f"{desk.name} gave up.")
        return text or reason

    async def answer(self, mail: TakenMail) -> None:
        self.turns_left = max(self.turns_left - 1, 0)
        await self._follow_up(await self._say(mail=mail))

    def interrupt(self) -> None:
        """End the running turn, or the wait between two. The next one brings any new mail."""
        if self._pause is None:
            self._backend.interrupt()
        elif not self._pause.expired():
            self._pause.reschedule(0)

    def stir(self) -> None:
        self._stirred.set()

    def board_settled(self, tasks_started: int) -> None:
        """For a lead: nothing more will happen unless it acts."""
        self._settled_at = tasks_started
        self.stir()

    async def _say(
        self,
        task: Task | None = None,
        mail: TakenMail = NO_MAIL,
        notes: Sequence[str] = (),
        review: Review | None = None,
    ) -> str:
        desk = self._desk
        inputs = desk.team.tasks.inputs(task) if task else {}
        while True:
            await self._before_turn()
            kept = [note.text for note in desk.team.notes.all()]
            notes = list(dict.fromkeys([*notes, *desk.take_notes()]))
            told = self._open_turn(notes)
            try:
                shown, read_only = envelope.folded(mail.messages), desk.gate.mode == "plan"
                with misreading():
                    text = await self._backend.turn(
                        Turn(task, inputs, shown, told, read_only, review, kept)
                    )
                break
            except TurnFailed as error:
                if isinstance(error, Crashed):
                    raise
                raise (AgentFault if self._backend.is_model else Declined)(str(error)) from error
            except Interrupted:
                desk.declared = None  # what it says next is no longer that result
                desk.report("turn_interrupted")
                mail = self._inbox.take()
                desk.note(prompts.INTERRUPTED)
        if desk.task is None and mail.messages:
            self._reply(mail, text)
        self._inbox.mark_handled(mail)
        return text

    def _open_turn(self, notes: Sequence[str]) -> list[str]:
        desk = self._desk
        if not self._backend.is_model:
            return []
        if desk.departure.state == flows.LEAVING:
            raise Left
        desk.count_turn()
        desk.asked_lead = False
        standing = [prompts.PLAN_FIRST] * (desk.gate.plan_state == flows.PLANNING)
        if desk.spec.leads:  # every turn, since we cannot tell when it has lost its context
            standing.append(prompts.briefed(desk.team.member(desk.name).briefing()))
        return [*standing, *notes]

    async def _follow_up(self, text: str) -> str:
        """The further turns of a model that waits for an answer, or for its team."""
        while (notes := await self._wait(text)) is not None:
            if not self.turns_left:
                raise TurnFailed(f"It took {MOST_IDLE_TURNS} turns while no task started.")
            self.turns_left -= 1
            self._desk.enter(presence.BUSY)
            text = await self._say(mail=self._inbox.take(), notes=notes)
        return text

    async def _wait(self, text: str) -> list[str] | None:
        """What to tell it next. None if it waits for nothing."""
        try:
            async with asyncio.timeout(None) as self._pause:
                return await self._next_notes(text)
        except TimeoutError:
            return [prompts.INTERRUPTED]
        finally:
            self._pause, self.awaits_team = None, False

    async def _next_notes(self, text: str) -> list[str] | None:
        desk, gate = self._desk, self._desk.gate
        if (desk.task and desk.declared) or desk.departure.state != flows.STAYING:
            return None
        if desk.task and gate.plan_state == flows.PLANNING and text and not desk.asked_lead:
            gate.submit_plan(excerpt(text))  # a plan is a plan, with or without the tool
        if gate.plan_state == flows.SUBMITTED:
            return await self._plan_answer()
        if desk.task and desk.asked_lead:
            desk.enter(presence.WAITING, "It has asked the lead a question.")
            with suppress(TimeoutError):
                async with asyncio.timeout(desk.spec.answer_timeout):
                    await self._until(lambda: self._inbox.wakes)
            return [] if self._inbox.wakes else [prompts.NO_REPLY]
        return await self._team_news() if desk.task and desk.spec.leads else None

    async def _plan_answer(self) -> list[str]:
        ending = await self._desk.gate.plan_answer()
        if ending is None:
            return [prompts.mode_is(self._desk.gate.mode)]
        if ending.outcome not in (flows.ALLOWED, flows.DENIED):
            raise TurnFailed(f"Its plan was not approved. {ending.reason}")
        if ending.allow:
            return prompts.plan_approved(ending)
        return [prompts.plan_rejected(ending.reason)]

    async def _team_news(self) -> list[str] | None:
        self._desk.enter(presence.IDLE)
        self._settled_at, self.awaits_team = None, True
        await self._until(lambda: self._inbox.wakes or self._settled_at is not None)
        if self._settled_at is None:
            return []
        if self._settled_at == self._told_settled_at:
            self._desk.enter(presence.BUSY)
            return None
        self._told_settled_at = self._settled_at
        return [prompts.SETTLED]

    async def _until(self, condition: Callable[[], bool]) -> None:
        self._inbox.poll()
        self._on_wait()
        with self._desk.limit.paused():
            while not condition():
                self._stirred.clear()
                await self._stirred.wait()

    def _reply(self, mail: TakenMail, text: str) -> None:
        desk = self._desk
        asking = [m for m in mail.messages if m.kind == TEXT and not envelope.is_automatic(m)]
        senders = {message.sender for message in asking} - {desk.name}
        overseer = desk.team.overseer_of(desk.name)
        # To Claude Code a notice is no answer, and an empty one costs it a turn.
        native = desk.team.presence.is_claude_code(overseer, desk.team.roster)
        if self._backend.is_model:
            # A model writes to its teammates itself. Relaying every last word would never end.
            senders &= {names.HUMAN, *[overseer] * (native and not desk.told_lead)}
        if not text.strip():
            senders = set()
        for sender in sorted(senders):
            # The key makes it harmless to repeat, should we die before the mail is acknowledged.
            self._send_reply(Draft(sender, text, f"reply:{mail.rows[-1]}", automatic=True))
        unheard = bool(text.strip()) and not senders
        notified = (self._backend.is_model and not native) or (unheard and not desk.told_lead)
        if notified and overseer not in senders:
            desk.tell_lead(result=text)

    def _send_reply(self, reply: Draft) -> None:
        desk, text = self._desk, str(reply.text)
        try:
            desk.team.mail.send(desk.name, [reply])
        except NotFound:
            desk.tell_lead(result=f"[to {reply.to}, who is not a member] {text}")
        except BadInput:
            desk.report("member_said", text=text)
            cut = f"{excerpt(text)}\nThe whole reply is in `crewpost log`."
            with suppress(BadInput):
                desk.team.mail.send(desk.name, [reply._replace(text=cut)])
