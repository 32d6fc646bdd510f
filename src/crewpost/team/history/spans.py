"""Stretches of time in the log: an attempt at a task, a model's turn, a wait for an answer."""

from typing import NamedTuple

from crewpost.model.events import members, permissions, tasks
from crewpost.model.events.base import LogEntry

TASK, TURN, REQUEST = "task", "turn", "request"

_OPENS = {
    tasks.TaskClaimed.type_name(): TASK,
    members.TurnStarted.type_name(): TURN,
    permissions.RequestOpened.type_name(): REQUEST,
}
_ENDS_AN_ATTEMPT = (
    tasks.TaskAttemptFailed,
    tasks.TaskCancelled,
    tasks.TaskCompleted,
    tasks.TaskDeleted,
    tasks.TaskFailed,
    tasks.TaskPassed,
    tasks.TaskQueued,
    tasks.TaskReleased,
)
_CLOSES = {kind.type_name(): TASK for kind in _ENDS_AN_ATTEMPT} | {
    members.TurnUsage.type_name(): TURN,
    permissions.RequestEnded.type_name(): REQUEST,
}


class Span(NamedTuple):
    """The time from one event to the event that ends what it began."""

    kind: str
    start: LogEntry
    end: LogEntry | None = None

    @property
    def outcome(self) -> str | None:
        if self.end is None:
            return None
        return str(self.end.data.get("outcome") or self.end.type.removeprefix("task_"))


class Spans:
    """Pairs the events that begin and end spans, as they are fed in order."""

    def __init__(self) -> None:
        self.open: dict[tuple[str, str | None], Span] = {}

    def feed(self, event: LogEntry) -> Span | None:
        """The span that the event ends, if it ends one."""
        kind = _OPENS.get(event.type) or _CLOSES.get(event.type)
        if kind is None:
            return None
        subject = event.actor if kind == TURN else event.ref
        key = kind, subject
        if event.type in _OPENS:
            self.open[key] = Span(kind, event)
            return None
        span = self.open.pop(key, None)
        return span._replace(end=event) if span else None
