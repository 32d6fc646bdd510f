"""Keeps the ledger's queue for one inbox in step with that inbox's file.

The file is the truth about what is unread, because Claude Code consumes mail without a receipt. The
queue knows what has not reached the file yet and what was handed out before, and it restores what a
damaged or missing file has lost.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crewpost.model import envelope
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.events.mail import MailCollected
from crewpost.model.jsontext import Record
from crewpost.model.records import InboxReader, SessionRecord
from crewpost.store.contract import RosterStore
from crewpost.store.files import entries
from crewpost.store.files.inbox_file import Contents
from crewpost.store.ledger import Ledger
from crewpost.store.ledger.mail import EncodedMessage, Queue


class Unread(NamedTuple):
    """An inbox's unread entries with their ids in the ledger, and the queue at that moment."""

    entries: list[Record]
    ids: list[str]
    queue: Queue

    def messages(self) -> dict[str, Message]:
        """The messages in order, by their id in the ledger."""
        messages = entries.as_messages(self.entries, self.ids, self.queue)
        return dict(zip(self.ids, messages, strict=True))


class InboxQueue:
    """The ledger's side of one inbox."""

    def __init__(self, name: str, ledger: Ledger, roster: RosterStore) -> None:
        self._name = name
        self._ledger = ledger
        self._mail = ledger.mail
        self._roster = roster

    def identify(self, unread: list[Record], queue: Queue) -> Unread:
        return Unread(unread, entries.ledger_ids(unread, queue, self._is_logged), queue)

    def reconcile(self, contents: Contents) -> Unread:
        """Accounts for the delivered messages that the file no longer shows as unread."""
        name, queue = self._name, self._mail.queue_of(self._name)
        unread = self.identify(envelope.unread(contents.entries), queue)
        gone = sorted(each for each in queue.keys() - unread.ids if queue[each].is_delivered)
        if not (gone and contents.is_intact):
            return unread

        has_new_entries = not queue.keys() >= set(unread.ids)
        if has_new_entries and self._has_no_other_reader():
            # A sender that was paused until its lock went stale has put an old copy of the file
            # back. The messages that the old copy lacks are delivered again.
            overwritten = entries.absent(contents.entries, gone)
            self._mail.return_to_outbox(name, [queue[each].seq for each in overwritten])
            gone = [each for each in gone if each not in overwritten]
        if gone:
            with self._ledger.transaction(durable=False):
                self._mail.dequeue(name, [queue[each].seq for each in gone])
                self._ledger.record(MailCollected(actor=name, ids=gone))
        return unread

    def expected_in(self, contents: Contents) -> list[EncodedMessage]:
        """The messages that the file may lack. A damaged or missing file may lack any of them."""
        if contents.is_intact:
            return self._mail.outbox(self._name)
        return self._mail.unhandled(self._name)

    def enqueue_foreign(self, messages: dict[str, Message], queue: Queue) -> bool:
        """Queues the messages that other programs wrote, and returns whether there were any."""
        foreign = [self._outgoing(key, each) for key, each in messages.items() if key not in queue]
        if foreign:
            self._mail.post(foreign, delivered=True)
        return bool(foreign)

    def post_new(self, unread: Sequence[object]) -> None:
        """Puts into the outbox those of the entries that the ledger has not seen."""
        self._mail.post(self._unlogged(entries.every_message(unread)))

    def archive(self, old_entries: Sequence[object]) -> None:
        """Adds to the log those of the entries that the ledger has not seen."""
        if unlogged := self._unlogged(entries.every_message(old_entries)):
            with self._ledger.transaction():
                self._mail.archive(unlogged)

    def _unlogged(self, messages: Iterable[Message]) -> list[OutgoingMessage]:
        by_id = {message.id: message for message in messages if not self._is_logged(message.id)}
        return [self._outgoing(message_id, message) for message_id, message in by_id.items()]

    def _outgoing(self, ledger_id: str, message: Message) -> OutgoingMessage:
        sender = message.sender if message.sender.isprintable() else ascii(message.sender)
        return OutgoingMessage(ledger_id, sender, self._name, message.entry)

    def _is_logged(self, message_id: str) -> bool:
        return self._mail.has_message(self._name, message_id)

    def _has_no_other_reader(self) -> bool:
        reader, session = self._ledger.records.get_two(InboxReader, SessionRecord, self._name)
        if reader is None or (session and session.polls):
            return False
        return not self._roster.read().is_native(self._name)
