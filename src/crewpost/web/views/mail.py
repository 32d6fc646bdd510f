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
class Letter:
    """A message, or the copies of one broadcast."""

    number: int
    """Later letters have higher numbers."""
    sender: str
    recipients: list[str]
    text: str
    time: str | None
    is_notice: bool = False
    """The text is what a notice to the lead says about a turn or a task."""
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
    letters = [replace(each, receipt=_receipt_of(visit, each)) for each in found[:_PAGE_SIZE]]
    earlier = None
    if len(found) > _PAGE_SIZE:
        earlier = visit.link("parts", "mail", search=search, before=letters[-1].number)
    return View("parts/mail", {"letters": letters, "earlier": earlier, "search": search})


def message(visit: Visit) -> View:
    """The text of one long message."""
    number = visit.number("number")
    entry = next(visit.team.history.latest_mail(before=number + 1), None)
    letter = _letter(entry) if entry and entry.seq == number else None
    if letter is None:
        raise NotFound("This message is no longer in the team's log.")
    return View("parts/message", {"text": letter.text})


@lru_cache(maxsize=8)
def _search(team: Team, search: str, before: int | None, last_message_seq: int) -> list[Letter]:
    """A page of letters and one more. It may take a whole log, so it is kept until mail comes."""
    entries = team.history.latest_mail(search, before=before or last_message_seq + 1)
    found = (letter for letter in _without_repeats(_letters(entries)) if letter.has_all(search))
    return list(islice(found, _PAGE_SIZE + 1))


def _letters(entries: Iterable[LogEntry]) -> Iterator[Letter]:
    """Newest first. The copies of a broadcast follow each other in the log, and become one."""
    last: Letter | None = None
    for letter in filter(None, map(_letter, entries)):
        if last and _is_a_copy(letter, last):
            last.number = letter.number
            last.recipients[:0] = letter.recipients
            last.ids[:0] = letter.ids
            continue
        if last:
            yield last
        last = letter
    if last:
        yield last


def _is_a_copy(letter: Letter, of: Letter) -> bool:
    is_same = (letter.sender, letter.time, letter.text) == (of.sender, of.time, of.text)
    return is_same and letter.recipients[0] not in of.recipients


def _without_repeats(letters: Iterable[Letter]) -> Iterator[Letter]:
    """Leaves out a notice that says what its sender's last message said."""
    held: list[Letter] = []
    for letter in letters:
        held = [each for each in held if not _repeats(each, letter)]
        held.append(letter)
        while held and not (held[0].is_notice and _are_close(held[0], letter)):
            yield held.pop(0)
    yield from held


def _repeats(later: Letter, earlier: Letter) -> bool:
    is_same = (later.sender, later.text.strip()) == (earlier.sender, earlier.text.strip())
    return later.is_notice and not earlier.is_notice and is_same


def _are_close(later: Letter, earlier: Letter) -> bool:
    first, second = (stamps.seconds(each.time or "") or 0 for each in (earlier, later))
    return abs(second - first) <= _REPEAT_SECONDS and later.number - earlier.number < 100


def _letter(entry: LogEntry) -> Letter | None:
    message = envelope.read(entry.data, str(entry.ref))
    text, payload = message.text, message.payload
    if payload:
        fields = payload.fields if payload.type == envelope.IDLE_NOTICE else {}
        told = fields.get("failure_reason") or fields.get("result") or fields.get("summary")
        if not told:
            return None
        text = str(told)
    return Letter(
        number=entry.seq,
        sender=message.sender,
        recipients=[str(entry.target)],
        text=text,
        time=stamps.iso(stamps.seconds(message.timestamp) or entry.at),
        is_notice=payload is not None,
        ids=[message.id],
    )


def _receipt_of(visit: Visit, letter: Letter) -> receipts.Progress | None:
    if letter.is_notice or len(letter.ids) > 1:
        return None
    try:
        return visit.team.receipts.of(letter.ids[0])
    except NotFound:
        return None
