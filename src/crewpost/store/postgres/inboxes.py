"""A team's inboxes on a PostgreSQL server."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager

from crewpost.model import envelope
from crewpost.model.envelope import Message
from crewpost.model.events.mail import MailHandled, MailTaken
from crewpost.store.contract import MessageFilter, TakenMail
from crewpost.store.ledger import Ledger
from crewpost.store.postgres import queries
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.postgres.listener import Listener

_HANDLED_SHOWN = 40
"""So many handled messages count as still in the inbox, about as many as a file would hold."""


class PostgresInboxes:
    """Each inbox is its recipient's rows in the ledger's queue."""

    def __init__(self, database: PostgresDatabase, ledger: Ledger, listener: Listener) -> None:
        self._database = database
        self._ledger = ledger
        self._listener = listener

    def names(self) -> list[str]:
        return sorted(name for (name,) in self._database.fetch(queries.RECIPIENTS))

    def with_mail(self) -> Collection[str]:
        return self._ledger.mail.queue_lengths()

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        if not handled_too:
            return list(self._unread(name).values())
        query = queries.UNREAD_AND_LATEST_MESSAGES
        rows = self._database.fetch(query, recipient=name, handled=_HANDLED_SHOWN)
        messages = []
        for message_id, data, was_taken in rows:
            entry = json.loads(data)
            is_handled = was_taken is None
            if is_handled:
                entry["read"] = True
            messages.append(envelope.read(entry, message_id, redelivered=bool(was_taken)))
        return messages

    def take(self, name: str, wanted: MessageFilter | None = None) -> TakenMail:
        # An inbox has one consumer at a time, so this read needs no transaction.
        messages = self._unread(name)
        if wanted:
            messages = {seq: message for seq, message in messages.items() if wanted(message)}
        taken = TakenMail(list(messages.values()), list(messages))
        if taken.messages:
            with self._ledger.transaction():
                self._ledger.mail.mark_taken(name, taken.seqs)
                self._ledger.record(MailTaken(actor=name, ids=taken.ids))
        return taken

    def mark_handled(self, name: str, taken: TakenMail, *, prune: bool) -> None:
        if taken.messages:
            with self._ledger.transaction(durable=False):
                self._ledger.mail.dequeue(name, taken.seqs)
                self._ledger.record(MailHandled(actor=name, ids=taken.ids))

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        return self._listener.subscribe(self._database.schema, notify)

    # The following methods keep an inbox file in step with the ledger, and there is no file here.

    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        pass

    def back_up_unread(self, name: str) -> None:
        pass

    def archive(self, name: str) -> None:
        pass

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        pass

    def remove(self, name: str) -> None:
        pass

    def _unread(self, name: str) -> dict[int, Message]:
        rows = self._database.fetch(queries.UNREAD_MESSAGES, recipient=name)
        return {
            seq: envelope.read(json.loads(data), message_id, redelivered=bool(was_taken))
            for seq, message_id, was_taken, data in rows
        }
