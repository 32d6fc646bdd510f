"""Reading mail as a person does: with filters, history, and a cursor for what others consumed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from typing import TYPE_CHECKING, NamedTuple

from crewpost.protocol import envelope, stamps
from crewpost.protocol.envelope import Message
from crewpost.protocol.jsontext import Record

if TYPE_CHECKING:
    from crewpost.team.team import Team


class Query(NamedTuple):
    sender: str | None = None
    since: float | None = None
    limit: int | None = None
    """Only the latest so many. The rest stay unread."""
    everything: bool = False
    """Handled mail too."""
    since_last_seen: bool = True
    """Also what another reader has marked as read since the viewer last looked."""
    mark: bool = True
    move_cursor: bool = True
    timeout: float = 0

    def fits(self, message: Message) -> bool:
        if self.sender and self.sender.lower() != message.sender.lower():
            return False
        return self.since is None or (stamps.seconds(message.timestamp) or 0) >= self.since


@contextmanager
def read(team: "Team", name: str, viewer: str, query: Query) -> Iterator[list[Message]]:
    """What is shown is marked, and the cursor moved, only if the block ends cleanly."""
    ledger = team.store.ledger
    cursor = {"at": ledger.now(), "seq": ledger.last_seq()}
    earlier = _history(team, name, query) if query.everything else []
    if query.since_last_seen and not query.everything:
        earlier = _missed(team, name, viewer, _kept(team, name))
    earlier = list(filter(query.fits, earlier))
    timeout, wanted = 0 if earlier else query.timeout, query.fits
    if query.limit is not None:
        latest = (earlier + team.mail.peek(name, timeout, wanted))[::-1][: query.limit]
        ids = {message.id for message in latest}
        earlier, timeout = [message for message in earlier if message.id in ids], 0

        def wanted(message: Message) -> bool:
            return message.id in ids

    if query.mark:
        with team.mail.receive(name, timeout, wanted) as unread:
            yield earlier + unread
    else:
        yield earlier + team.mail.peek(name, timeout, wanted)
    if query.move_cursor and not (query.sender or query.since or query.limit):
        ledger.set_fact("seen", f"{name}/{viewer}", cursor)


def counts(team: "Team", name: str, unread: int, viewer: str | None) -> Record:
    """Of one inbox. For a viewer, `new` also has what others have read since their last look."""
    kept = list(_kept(team, name))
    return {
        "unread": unread,
        "new": unread + (len(_missed(team, name, viewer, kept)) if viewer else 0),
        "total": len(kept),
        "latest": max((message.timestamp for message in kept), default=None),
    }


def _kept(team: "Team", name: str) -> Iterator[Message]:
    """All that is in the inbox. It is read only if the result is used."""
    yield from team.store.inboxes.peek(name, handled_too=True)


def _missed(team: "Team", name: str, viewer: str, kept: Iterable[Message]) -> list[Message]:
    cursor = team.store.ledger.fact("seen", f"{name}/{viewer}")
    if cursor is None:
        return []
    since = stamps.iso(cursor["at"])
    newer = [m for m in kept if m.entry.get("read") is True and m.timestamp > since]
    if newer and viewer == name:
        events = team.store.ledger.events(cursor["seq"], ["mail_handled"])
        ours = {
            key for event in events if event.type == "mail_handled" for key in event.data["ids"]
        }
        return [message for message in newer if message.id not in ours]
    return newer


def everything(team: "Team", name: str, query: Query) -> list[Message]:
    """The mail that a member has had, from the ledger and its inbox: the latest `limit` or more."""
    events = takewhile(
        lambda event: event.at >= (query.since or 0), team.store.ledger.mail_backwards(to=name)
    )
    fitting = filter(query.fits, (envelope.read(e.data, e.ref or "") for e in events))
    logged = list(islice(fitting, query.limit))[::-1]
    kept = filter(query.fits, _kept(team, name))
    known = {message.id: message for message in (*logged, *kept)}
    return sorted(known.values(), key=lambda message: stamps.seconds(message.timestamp) or 0)


def _history(team: "Team", name: str, query: Query) -> list[Message]:
    unread = {message.id for message in team.mail.peek(name)}
    return [message for message in everything(team, name, query) if message.id not in unread]
