"""The team's mail: what its members and the user wrote, without the protocol's own messages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from crewpost.errors import NotFound
from crewpost.model import envelope, stamps
from crewpost.model.events.base import LogEntry
from crewpost.team.mail import receipts
from crewpost.team.team import Team
from crewpost.web.rendering import View
from crewpost.web.views.members import natural_order
from crewpost.web.views.visit import Visit

_PAGE_SIZE = 30
_REPEAT_SECONDS = 10
"""A notice to the lead repeats the reply that its sender has just sent, within this time."""


@dataclass
class ShownMessage:
    """A message, or the copies of one broadcast."""

    number: int
    """Later messages have higher numbers."""
    sender: str
    recipients: list[str]
    text: str
    time: str | None
    is_notice: bool = False
    """The text is what a notice to the lead says about a turn or a task."""
    is_failure: bool = False
    """The text tells why work failed. It may quote a program's output, so it is not Markdown."""
    ids: list[str] = field(default_factory=list)
    receipt: receipts.Progress | None = None

    def has_all(self, search: str) -> bool:
        searched = " ".join([self.sender, *self.recipients, self.text]).casefold()
        return all(word in searched for word in search.casefold().split())


def page(visit: Visit) -> View:
    names = sorted(visit.live.survey.members, key=natural_order)
    return View("pages/mail", {**fragment(visit).facts, "names": names})


def fragment(visit: Visit) -> View:
    search, before = visit.text("search").strip(), visit.number("before") or None
    found = _search(visit.team, search, before, visit.live.recent.last_message_seq)
    messages = [replace(each, receipt=_receipt_of(visit, each)) for each in found[:_PAGE_SIZE]]
    earlier = None
    if len(found) > _PAGE_SIZE:
        earlier = visit.link("parts", "mail", search=search, before=messages[-1].number)
    return View("parts/mail", {"messages": messages, "earlier": earlier, "search": search})


def whole_text(visit: Visit) -> View:
    """The text of one long message."""
    number = visit.number("number")
    entry = next(visit.team.history.latest_mail(before=number + 1), None)
    message = _message_in(entry) if entry and entry.seq == number else None
    if message is None:
        raise NotFound("This message is no longer in the team's log.")
    return View("parts/message", {"text": message.text})


@lru_cache(maxsize=8)
def _search(
    team: Team, search: str, before: int | None, last_message_seq: int
) -> list[ShownMessage]:
    """A page of messages and one more. It may take a whole log, so it is kept until mail comes."""
    entries = team.history.latest_mail(search, before=before or last_message_seq + 1)
    found = (message for message in _without_repeats(_messages(entries)) if message.has_all(search))
    return list(islice(found, _PAGE_SIZE + 1))


def _messages(entries: Iterable[LogEntry]) -> Iterator[ShownMessage]:
    """Newest first. The copies of a broadcast follow each other in the log, and become one."""
    last: ShownMessage | None = None
    for message in filter(None, map(_message_in, entries)):
        if last and _is_a_copy(message, last):
            last.number = message.number
            last.recipients[:0] = message.recipients
            last.ids[:0] = message.ids
            continue
        if last:
            yield last
        last = message
    if last:
        yield last


def _is_a_copy(message: ShownMessage, of: ShownMessage) -> bool:
    is_same = (message.sender, message.time, message.text) == (of.sender, of.time, of.text)
    return is_same and message.recipients[0] not in of.recipients


def _without_repeats(messages: Iterable[ShownMessage]) -> Iterator[ShownMessage]:
    """Leaves out a notice that says what its sender's last message said."""
    held: list[ShownMessage] = []
    for message in messages:
        held = [each for each in held if not _repeats(each, message)]
        held.append(message)
        while held and not (held[0].is_notice and _are_close(held[0], message)):
            yield held.pop(0)
    yield from held


def _repeats(later: ShownMessage, earlier: ShownMessage) -> bool:
    is_same = (later.sender, later.text.strip()) == (earlier.sender, earlier.text.strip())
    return later.is_notice and not earlier.is_notice and is_same


def _are_close(later: ShownMessage, earlier: ShownMessage) -> bool:
    first, second = (stamps.seconds(each.time or "") or 0 for each in (earlier, later))
    return abs(second - first) <= _REPEAT_SECONDS and later.number - earlier.number < 100


def _message_in(entry: LogEntry) -> ShownMessage | None:
    stored = envelope.read(entry.data, str(entry.ref))
    text, payload = stored.text, stored.payload
    notice = payload.fields if payload and payload.type == envelope.IDLE_NOTICE else {}
    if payload:
        told = notice.get("failure_reason") or notice.get("result") or notice.get("summary")
        if not told:
            return None
        text = str(told)
    return ShownMessage(
        number=entry.seq,
        sender=stored.sender,
        recipients=[str(entry.target)],
        text=text,
        time=stamps.iso(stamps.seconds(stored.timestamp) or entry.at),
        is_notice=payload is not None,
        is_failure=bool(notice.get("failure_reason")),
        ids=[stored.id],
    )


def _receipt_of(visit: Visit, message: ShownMessage) -> receipts.Progress | None:
    if message.is_notice or len(message.ids) > 1:
        return None
    try:
        return visit.team.receipts.of(message.ids[0])
    except NotFound:
        return None
