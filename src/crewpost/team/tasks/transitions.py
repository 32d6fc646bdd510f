"""A change to a task, with all that is committed along with it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crewpost.model.attempt import Outcome
from crewpost.model.envelope import OutgoingMessage
from crewpost.model.events.base import Event
from crewpost.model.events.tasks import TaskEvent
from crewpost.model.task import Task

SHOWN_LENGTH = 2_000
"""How much of a result or a reason an event holds."""
_SUBJECT_LENGTH = 200


class Transition(NamedTuple):
    """A task's next state, and how the attempt ended that this state ends."""

    task: Task
    events: Sequence[Event] = ()
    messages: Sequence[OutgoingMessage] = ()
    outcome: Outcome = Outcome.CUT_SHORT
    report: str | None = None
    reason: str | None = None
    durable: bool = True
    """False if a power cut would make the change void anyway, so that it need not be synced."""


def event_about(task: Task, kind: type[TaskEvent], actor: str, **details: Any) -> TaskEvent:
    return kind(actor=actor, ref=task.id, subject=task.subject[:_SUBJECT_LENGTH], **details)
