"""When a member begins a new conversation, and what the new conversation is told of the old."""

from collections import deque
from collections.abc import Sequence

from crewpost.backends import prompts
from crewpost.model import envelope
from crewpost.model.attempt import Outcome
from crewpost.model.envelope import Message
from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import ConversationReplaced, MemberSaid, ToolCalled
from crewpost.model.plaintext import brief
from crewpost.model.task import Task
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import WorkerContext

MOST_CARRIED_TOKENS = 20_000
"""Every model call pays for the whole conversation, so a longer one ends with its task."""
_MOST_MESSAGES = 20
_MOST_STEPS = 40
_STEP_LENGTH = 400


class Memory:
    """What one member's conversation holds."""

    def __init__(self, context: WorkerContext, agent: Agent) -> None:
        self.has_history = context.activity.current.session is not None
        """The model has answered in this conversation, which may therefore be at fault."""
        self._context = context
        self._agent = agent
        self._mail: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        """The mail that the member has had since its last task ended."""
        self._has_unseen_mail = False

    async def turn_to(self, task: Task) -> None:
        """Leaves the conversation behind if it is long, and about another task."""
        held = self._context.activity.current
        is_short = 0 < held.session_tokens <= MOST_CARRIED_TOKENS
        if held.session and held.session_task not in (None, task.id) and not is_short:
            await self.replace()

    async def replace(self, reason: str | None = None) -> None:
        """The agent starts again, without a conversation, for its next turn."""
        await self._agent.stop()
        self._context.activity.set_session(None)
        self.has_history = False
        self._has_unseen_mail = True
        self._context.record(ConversationReplaced(reason=reason))

    def note_mail(self, messages: Sequence[Message]) -> None:
        self._mail.extend(message for message in messages if message.kind == envelope.TEXT)

    def end_task(self) -> None:
        self._mail.clear()

    def catch_up(self, task: Task | None) -> list[str]:
        """What the conversation must be told along with the task, since it has not seen that."""
        activity = self._context.activity
        notes = []
        if self._has_unseen_mail and self._mail:
            notes.append(prompts.earlier_mail(self._mail))
        self._has_unseen_mail = False
        if task and activity.current.session_task != task.id:
            if steps := self._steps_so_far(task):
                notes.append(prompts.work_so_far(steps))
            activity.set_session_task(task.id)
        return notes

    def _steps_so_far(self, task: Task) -> list[str]:
        """The steps of this attempt, and of those just before it that were cut short."""
        attempts = self._context.team.attempts
        alike = [each for each in attempts.of(task.id) if each.number <= task.fence]
        numbers = {task.fence}
        for earlier in reversed(alike[:-1]):
            # Candidates work apart, so one is not told of another's steps.
            if task.candidate or earlier.outcome is not Outcome.CUT_SHORT:
                break
            numbers.add(earlier.number)
        wanted = [each for each in attempts.whole(task.id) if each.attempt.number in numbers]
        lines = [_as_line(step) for attempt in wanted for step in attempt.steps]
        return [line for line in lines if line][-_MOST_STEPS:]


def _as_line(step: LogEntry) -> str | None:
    """The results of tools are left out, since they are what fills or spoils a conversation."""
    if said := step.read(MemberSaid):
        return f"Said: {brief(said.text, _STEP_LENGTH)}"
    if call := step.read(ToolCalled):
        return f"Called {call.tool}: {brief(call.input, _STEP_LENGTH)}"
    return None
