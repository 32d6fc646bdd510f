"""The ledger's account of mail.

A posted message is in the outbox until it is delivered to its inbox. A reader then takes it, and
finally handles it. Until it is handled, the message has a row in its recipient's queue.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crewpost.model.envelope import OutgoingMessage
from crewpost.model.jsontext import encode_text
from crewpost.store.ledger import ranges
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database
from crewpost.store.sql.query import Write


class QueueRow(NamedTuple):
    """How far an unhandled message has got."""

    id: str
    seq: int
    is_delivered: int
    was_taken: int


class EncodedMessage(NamedTuple):
    """An unhandled message, ready to be written to an inbox."""

    seq: int
    id: str
    entry: str
    """The inbox entry as JSON."""


Queue = dict[str, QueueRow]
"""One recipient's unhandled messages, by id."""


class MailTable:
    """The messages of one team, and the queue of those that are unhandled."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def post(self, messages: Sequence[OutgoingMessage], *, delivered: bool = False) -> None:
        """Commits messages to the outbox. With `delivered`, they are in their inboxes already."""
        rows = [
            {"id": message.id, "recipient": message.recipient, "delivered": int(delivered)}
            for message in messages
        ]
        with self._database.transaction():
            self.archive(messages)
            self._database.execute_many(queries.ENQUEUE, rows)
            self._database.notify_watchers(message.recipient for message in messages)

    def archive(self, messages: Iterable[OutgoingMessage]) -> None:
        """Adds to the log those of the messages that it lacks, without queueing them."""
        now = self._database.now()
        rows = [
            {"at": now, "id": id, "sender": sender, "recipient": to, "entry": encode_text(entry)}
            for id, sender, to, entry in messages
        ]
        self._database.execute_many(queries.ADD_MESSAGE, rows)

    def has_message(self, recipient: str, message_id: str) -> bool:
        return bool(self._database.fetch(queries.HAS_MESSAGE, recipient=recipient, id=message_id))

    def has_had_mail(self, recipient: str) -> bool:
        return bool(self._database.fetch(queries.HAS_ANY_MESSAGE, recipient=recipient))

    def queue_lengths(self) -> dict[str, int]:
        """How many unhandled messages each recipient has."""
        return dict(self._database.fetch(queries.QUEUE_LENGTHS))

    def queue_of(self, recipient: str) -> Queue:
        rows = map(QueueRow._make, self._database.fetch(queries.QUEUE_OF, recipient=recipient))
        return {row.id: row for row in rows}

    def unhandled(self, recipient: str) -> list[EncodedMessage]:
        """The recipient's unhandled messages, delivered or not, oldest first."""
        rows = self._database.fetch(queries.UNHANDLED_ENTRIES, recipient=recipient)
        return list(map(EncodedMessage._make, rows))

    def outbox(self, recipient: str) -> list[EncodedMessage]:
        """The recipient's undelivered messages, oldest first."""
        rows = self._database.fetch(queries.OUTBOX_ENTRIES, recipient=recipient)
        return list(map(EncodedMessage._make, rows))

    def outbox_recipients(self) -> list[str]:
        return [recipient for (recipient,) in self._database.fetch(queries.OUTBOX_RECIPIENTS)]

    def mark_delivered(self, recipient: str, seqs: Iterable[int]) -> None:
        self._update_queue(queries.MARK_DELIVERED, recipient, seqs)

    def mark_taken(self, recipient: str, seqs: Iterable[int]) -> None:
        self._update_queue(queries.MARK_TAKEN, recipient, seqs)

    def dequeue(self, recipient: str, seqs: Iterable[int]) -> None:
        """Takes messages off the queue. They stay in the log."""
        self._update_queue(queries.DEQUEUE, recipient, seqs)

    def return_to_outbox(self, recipient: str, seqs: Iterable[int]) -> None:
        self._update_queue(queries.RETURN_TO_OUTBOX, recipient, seqs)

    def return_all_to_outbox(self) -> None:
        """Has every unhandled message delivered again, because the inboxes are gone."""
        with self._database.transaction():
            self._database.execute(queries.RETURN_ALL_TO_OUTBOX)

    def withdraw(self, recipient: str, message_ids: Iterable[str]) -> None:
        """Takes back those of the messages that are still in the outbox."""
        unwanted = set(message_ids)
        with self._database.transaction():
            seqs = [message.seq for message in self.outbox(recipient) if message.id in unwanted]
            self.dequeue(recipient, seqs)
            self._database.execute_many(queries.MARK_UNSENT, [{"seq": seq} for seq in seqs])

    def _update_queue(self, query: Write, recipient: str, seqs: Iterable[int]) -> None:
        rows = [
            {"recipient": recipient, "first": first, "last": last}
            for first, last in ranges.consecutive(seqs)
        ]
        with self._database.transaction(durable=False):
            self._database.execute_many(query, rows)
