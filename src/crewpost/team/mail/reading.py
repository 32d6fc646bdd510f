"""Reading mail as a user does: with filters, history, and a cursor for what others consumed."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import NamedTuple

from crewpost.model import envelope, stamps
from crewpost.model.envelope import Message
from crewpost.model.jsontext import Record
from crewpost.model.records import ReadCursor
from crewpost.team.mail.mailbox import Mail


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
def read(mail: Mail, name: str, viewer: str, query: Query) -> Iterator[list[Message]]:
    """What is shown is marked, and the cursor moved, only if the block ends cleanly."""
    ledger = mail.store.ledger
    cursor = ReadCursor(ledger.now())
    timeout = query.timeout
    if timeout and _handled(mail, name, viewer, query):
        timeout = 0
    wanted = query.fits
    if query.limit is not None:
        unread = mail.peek(name, timeout, wanted)
        ids = _latest(_joined(_handled(mail, name, viewer, query), unread), query.limit)
        timeout = 0

        def wanted(message: Message) -> bool:
            return message.id in ids

    with ExitStack() as stack:
        if query.mark:
            unread = stack.enter_context(mail.receive(name, timeout, wanted))
        else:
            unread = mail.peek(name, timeout, wanted)
        # Handled mail is looked up second. A message that another reader handles meanwhile is then
        # in both lists, and shown once; in the other order it would be in neither.
        handled = filter(wanted, _handled(mail, name, viewer, query))
        yield _joined(handled, unread)
    if query.move_cursor and not (query.sender or query.since or query.limit):
        ledger.records.put(cursor, f"{name}/{viewer}")


def counts(mail: Mail, name: str, unread: list[Message], viewer: str | None) -> Record:
    """Of one inbox. For a viewer, `new` also has what others have read since their last look."""
    kept = list(_kept(mail, name))
    missed = _missed(mail, name, viewer, kept) if viewer else []
    return {
        "unread": len(unread),
        "new": len(_joined(missed, unread)),
        "total": len(kept),
        "latest": max((message.timestamp for message in kept), default=None),
    }


def everything(mail: Mail, name: str, query: Query) -> list[Message]:
    """The mail that a member has had, from the ledger and its inbox: the latest `limit` or more."""
    events = takewhile(
        lambda event: event.at >= (query.since or 0),
        mail.store.ledger.events.latest_messages(recipient=name),
    )
    logged, counted = [], 0
    for message in filter(query.fits, (envelope.read(e.data, e.ref or "") for e in events)):
        logged.append(message)
        if not envelope.is_bare_notice(message):  # Bare notices may be folded away.
            counted += 1
        if counted == query.limit:
            break
    kept = filter(query.fits, _kept(mail, name))
    known = {message.id: message for message in (*reversed(logged), *kept)}
    return sorted(known.values(), key=lambda message: stamps.seconds(message.timestamp) or 0)


def _handled(mail: Mail, name: str, viewer: str, query: Query) -> list[Message]:
    """The mail that the query asks for beside what is unread."""
    if query.everything:
        history = everything(mail, name, query)
        # Unread mail is looked up second, so that a new arrival does not pass for handled.
        unread = {message.id for message in mail.peek(name)}
        return [message for message in history if message.id not in unread]
    if query.since_last_seen:
        return list(filter(query.fits, _missed(mail, name, viewer, _kept(mail, name))))
    return []


def _joined(handled: Iterable[Message], unread: list[Message]) -> list[Message]:
    ids = {message.id for message in unread}
    return [message for message in handled if message.id not in ids] + unread


def _latest(messages: list[Message], limit: int) -> set[str]:
    """The ids of the last `limit` messages as shown, and of the notices folded into those."""
    shown = envelope.folded(messages)[::-1][:limit]
    idle = {message.sender for message in shown if envelope.is_bare_notice(message)}
    folded_away = [m for m in messages if m.sender in idle and envelope.is_bare_notice(m)]
    return {message.id for message in (*shown, *folded_away)}


def _kept(mail: Mail, name: str) -> Iterator[Message]:
    """All that is in the inbox. It is read only if the result is used."""
    yield from mail.store.inboxes.peek(name, handled_too=True)


def _missed(mail: Mail, name: str, viewer: str, kept: Iterable[Message]) -> list[Message]:
    """The mail that came since the viewer last looked, and that another reader has handled."""
    cursor = mail.store.ledger.records.get(ReadCursor, f"{name}/{viewer}")
    if cursor is None:
        return []
    since = stamps.iso(cursor.at)
    newer = [m for m in kept if m.entry.get("read") is True and m.timestamp > since]
    if viewer != name:
        return newer
    missed = []
    for message in newer:
        receipts = _receipt_types(mail, name, message)
        if "mail_handled" not in receipts:
            missed.append(message._replace(redelivered="mail_taken" in receipts))
    return missed


def _receipt_types(mail: Mail, name: str, message: Message) -> set[str]:
    ledger = mail.store.ledger
    sent = [event for event in ledger.events.about(message.id) if event.target == name]
    return {receipt.type for event in sent for receipt in ledger.events.receipts_of(event)}
