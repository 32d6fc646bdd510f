"""What a team was denied, and which requests nobody has answered."""

from typing import NamedTuple

from crewpost.model import envelope, flows, names
from crewpost.model.events.base import MESSAGE, LogEntry
from crewpost.model.events.permissions import PermissionDenied, RequestEnded
from crewpost.team.history.log import History


class Denial(NamedTuple):
    """All the times that one thing was denied."""

    subject: str
    members: list[str]
    times: int
    rules: list[str]
    """The `allow` rules that would permit it."""
    reason: str


def since(history: History, after: int = 0) -> list[Denial]:
    """The denials after that event, in the order in which each first occurred."""
    by_subject: dict[str, list[PermissionDenied]] = {}
    for entry in history.after(after, [PermissionDenied.type_name()]):
        event = entry.read(PermissionDenied)
        if event:
            by_subject.setdefault(event.subject, []).append(event)
    return [
        Denial(
            subject,
            list(dict.fromkeys(event.actor for event in events)),
            len(events),
            events[-1].rules,
            events[-1].reason,
        )
        for subject, events in by_subject.items()
    ]


def is_still_unanswered(history: History, subject: str, after: int) -> bool:
    """Whether a request for this timed out after that event, with no sign of the user since."""
    last = None
    for entry in history.after(after, [PermissionDenied.type_name(), "unanswered"]):
        event = entry.read(PermissionDenied)
        if event and event.cause == "unanswered" and event.subject == subject:
            last = entry.seq
    if last is None:
        return False
    signs = (*history.after(last, [names.HUMAN]), *history.after(last, [RequestEnded.type_name()]))
    return not any(map(_shows_someone, signs))


def _shows_someone(entry: LogEntry) -> bool:
    ended = entry.read(RequestEnded)
    if ended:
        return ended.outcome in (flows.ALLOWED, flows.DENIED)
    # The answer that a lead gets at a timeout is mailed in the user's name.
    is_control = entry.type == MESSAGE and entry.to_json()["kind"] != envelope.TEXT
    return entry.actor == names.HUMAN and not is_control
