"""Reading mail as a user does: with filters, history, and a cursor for what others consumed."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from crewpost.model import envelope, stamps
from crewpost.model.envelope import Message
from crewpost.model.events.base import LogEntry
from crewpost.model.events.mail import MailHandled, MailTaken
from crewpost.model.jsontext import Record
from crewpost.model.records import ReadCursor
from crewpost.team.mail.mailbox import Mail


class Query(NamedTuple):
    """Which messages of an inbox a user asks to see, and what looking at them changes."""

    sender: str | None = None
    since: float | None = None
    limit: int | None = None
    """Only so many of the latest messages are shown, and the rest stay unread."""
    everything: bool = False
    """Handled messages are shown too."""
    since_last_seen: bool = True
    """What another reader has handled since the viewer last looked is shown too."""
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
    latest_ids = None
    if query.limit is not None:
        unread = mail.peek(name, timeout, query.fits)
        latest_ids = _latest(_joined(_handled(mail, name, viewer, query), unread), query.limit)
        timeout = 0

    def wanted(message: Message) -> bool:
        return query.fits(message) if latest_ids is None else message.id in latest_ids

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
    """One inbox's counts. `new` includes what others have read since the viewer last looked."""
    kept = list(_in_inbox(mail, name))
    missed = _missed(mail, name, viewer, kept) if viewer else []
    return {
        "unread": len(unread),
        "new": len(_joined(missed, unread)),
        "total": len(kept),
        "latest": max((message.timestamp for message in kept), default=None),
    }


def everything(mail: Mail, name: str, query: Query) -> list[Message]:
    """The mail that a member has had, from the ledger and its inbox: the latest `limit` or more."""
    logged, counted = [], 0
    for entry in mail.store.ledger.events.latest_messages(recipient=name):
        if entry.at < (query.since or 0):
            break
        message = envelope.read(entry.data, entry.ref or "")
        if not query.fits(message):
            continue
        logged.append(message)
        # A bare notice may be folded away, so it does not count towards the limit.
        if not envelope.is_bare_notice(message):
            counted += 1
        if counted == query.limit:
            break
    kept = filter(query.fits, _in_inbox(mail, name))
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
        return list(filter(query.fits, _missed(mail, name, viewer, _in_inbox(mail, name))))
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


def _in_inbox(mail: Mail, name: str) -> Iterator[Message]:
    """Every message in the inbox. The inbox is read only if the result is used."""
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
        receipts = _receipts(mail, name, message)
        if not any(receipt.is_a(MailHandled) for receipt in receipts):
            was_taken = any(receipt.is_a(MailTaken) for receipt in receipts)
            missed.append(message._replace(redelivered=was_taken))
    return missed


def _receipts(mail: Mail, name: str, message: Message) -> list[LogEntry]:
    ledger = mail.store.ledger
    sent = [event for event in ledger.events.about(message.id) if event.target == name]
    return [receipt for event in sent for receipt in ledger.events.receipts_of(event)]
