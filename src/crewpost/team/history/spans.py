"""Stretches of time in the log: an attempt at a task, a model's turn, a wait for an answer."""

from typing import NamedTuple

from crewpost.model.events import Event

TASK, TURN, REQUEST = "task", "turn", "request"

_OPENS = {"task_claimed": TASK, "turn_started": TURN, "request_opened": REQUEST}
_TASK_ENDINGS = ("completed", "failed", "attempt_failed", "released", "passed", "deleted")
_CLOSES = {f"task_{ending}": TASK for ending in _TASK_ENDINGS} | {
    "usage": TURN,
    "request_ended": REQUEST,
}


class Span(NamedTuple):
    kind: str
    start: Event
    end: Event | None = None

    @property
    def outcome(self) -> str | None:
        return self.end and str(self.end.data.get("outcome") or self.end.type.removeprefix("task_"))


class Spans:
    def __init__(self) -> None:
        self.open: dict[tuple[str, str | None], Span] = {}

    def feed(self, event: Event) -> Span | None:
        """The span that the event ends, if it ends one."""
        kind = _OPENS.get(event.type) or _CLOSES.get(event.type)
        if kind is None:
            return None
        key = kind, event.actor if kind == TURN else event.ref
        if event.type in _OPENS:
            self.open[key] = Span(kind, event)
            return None
        span = self.open.pop(key, None)
        return span and span._replace(end=event)
