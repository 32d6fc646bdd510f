"""One member's inbox, which is a file and a queue in the ledger. `InboxStore` has the contract."""

import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from crewpost.errors import BadInput, CrewpostError
from crewpost.model import envelope, jsontext, names
from crewpost.model.envelope import Message
from crewpost.model.events.mail import MailHandled, MailTaken
from crewpost.model.records import InboxReader
from crewpost.store.contract import MessageFilter, RosterStore, TakenMail
from crewpost.store.files import entries
from crewpost.store.files.delivery import Delivery
from crewpost.store.files.inbox_file import Contents, InboxFile, Tail
from crewpost.store.files.inbox_queue import InboxQueue, Unread
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.ledger.mail import Queue
from crewpost.store.locks import NativeLock, WriterLock


class Inbox:
    """The operations on one inbox of a local team."""

    def __init__(self, name: str, files: TeamFiles, roster: RosterStore) -> None:
        self._name = name
        self._files = files
        self._ledger = files.ledger
        self.file = InboxFile(files.inbox_file(name), files.disk)
        self._queue = InboxQueue(name, files.ledger, roster)
        self._delivery = Delivery(name, files, self.file, self._queue)
        self._is_reader_recorded = False

    def deliver(self, withdraw: Sequence[str] = ()) -> None:
        try:
            with self._writer_lock() as writer:
                try:
                    self._delivery.deliver(writer, make_room=True)
                except (CrewpostError, OSError):
                    # This is under the lock, so that no other process delivers them meanwhile.
                    self._withdraw(withdraw)
                    raise
        except CrewpostError:
            # The lock itself may have been what failed.
            self._withdraw(withdraw)
            raise

    def peek(self) -> list[Message]:
        # Mail moves from the outbox to the file, so they are read in that order. Otherwise a
        # message that is delivered meanwhile would be in neither, and later mail would overtake it.
        expected = self._ledger.mail.outbox(self._name)
        contents = self.file.read()
        if not contents.is_intact:
            expected = self._ledger.mail.unhandled(self._name)
        queue = self._ledger.mail.queue_of(self._name)
        still_queued = [message for message in expected if message.id in queue]
        missing = entries.missing_from(contents.entries, still_queued)
        unread = envelope.unread(contents.entries) + [json.loads(each.entry) for each in missing]
        return list(self._queue.identify(unread, queue).messages().values())

    def take(self, wanted: MessageFilter | None) -> TakenMail:
        with self._writer_lock() as writer:
            if not self._is_reader_recorded:
                self._ledger.records.put(InboxReader(), self._name)
                self._is_reader_recorded = True
            unread = self._unread_after_delivery(writer)
            messages = unread.messages()
            if wanted:
                messages = {key: message for key, message in messages.items() if wanted(message)}
            return self._mark_taken(messages, unread.queue) if messages else TakenMail([], [])

    def mark_handled(self, taken: TakenMail, *, prune: bool) -> None:
        with self._writer_lock() as writer:
            last_tail = Tail.decode(writer.hint)
            if not self.file.was_small:
                # This read parses the file before the lock is taken.
                self.file.read()
            with writer.native_lock(self.file.path) as lock:
                contents = self.file.read()
                tail = (
                    self.file.mark_read(contents, taken.ids, lock) if self.file.was_small else None
                )
                needs_rewrite = tail is None
                if tail is None:
                    tail = self._rewrite_as_handled(contents, taken, lock, prune=prune)
            if needs_rewrite:
                self.file.sync()
            with self._ledger.transaction(durable=False):
                self._ledger.mail.dequeue(self._name, taken.seqs)
                self._ledger.record(MailHandled(actor=self._name, ids=taken.ids))
            # A hint lets the next sender skip reading the file. The file must be read if a writer
            # died before leaving its hint, or if another program has written since that hint.
            if last_tail and contents.file and last_tail.signature == contents.file.signature:
                writer.leave_hint(tail.encode())

    def back_up_unread(self) -> None:
        with self._writer_lock():
            unread = self._queue.reconcile(self.file.read())
            self._queue.enqueue_foreign(unread.messages(), unread.queue)

    def archive(self) -> None:
        with self._ledger.transaction():
            self._queue.archive(self.file.read().entries)

    def prune(self, message_ids: Collection[str]) -> None:
        def is_pruned(entry: object) -> bool:
            if not isinstance(entry, dict) or entry.get("read") is not True:
                return False
            return envelope.identity(entry) in message_ids

        with self._writer_lock() as writer:
            needs_repair = not self.file.read().is_intact
            # A delivery fails if the file is full, and pruning is what makes room.
            with suppress(BadInput):
                self._delivery.deliver(writer, repair=needs_repair)
            with writer.native_lock(self.file.path) as lock:
                contents = self.file.read()
                if contents.is_intact:
                    self._queue.archive([entry for entry in contents.entries if is_pruned(entry)])
                    kept = [entry for entry in contents.entries if not is_pruned(entry)]
                    self.file.rewrite(map(jsontext.encode, kept), lock)
            self.file.sync()

    def remove(self) -> None:
        if self.file.read().file is None:
            return
        with self._writer_lock() as writer, writer.native_lock(self.file.path):
            contents = self.file.read()
            unread = self._queue.reconcile(contents)
            with self._ledger.transaction():
                self._queue.enqueue_foreign(unread.messages(), unread.queue)
                self._queue.archive(contents.entries)
            self._delivery.set_aside_if_damaged(contents)
            os.unlink(self.file.path)

    def take_over_file(self, path: str) -> None:
        """Delivers the unread mail of another inbox file, and keeps the rest in the ledger."""
        found = InboxFile(path, self._files.disk).read().entries
        with self._ledger.transaction():
            self._queue.post_new(envelope.unread(found))
            self._queue.archive(found)
        self.deliver()

    def _unread_after_delivery(self, writer: WriterLock) -> Unread:
        contents = self.file.read()
        unread = self._queue.reconcile(contents)
        try:
            if self._delivery.deliver(writer, repair=not contents.is_intact):
                return self._queue.reconcile(self.file.read())
        except BadInput:
            # The file is full, and reading is what empties it. Once the reader has had all that the
            # file holds, the reader gets the rest straight from the ledger.
            if not unread.entries:
                missing = entries.missing_from(contents.entries, self._queue.expected_in(contents))
                decoded = [json.loads(message.entry) for message in missing]
                return self._queue.identify(decoded, unread.queue)
        return unread

    def _mark_taken(self, messages: dict[str, Message], queue: Queue) -> TakenMail:
        with self._ledger.transaction():
            if self._queue.enqueue_foreign(messages, queue):
                queue = self._ledger.mail.queue_of(self._name)
            taken = TakenMail(list(messages.values()), [queue[key].seq for key in messages])
            self._ledger.mail.mark_taken(self._name, taken.seqs)
            self._ledger.record(MailTaken(actor=self._name, ids=taken.ids))
        return taken

    def _rewrite_as_handled(
        self, contents: Contents, taken: TakenMail, lock: NativeLock, *, prune: bool
    ) -> Tail:
        if not contents.is_intact:
            try:
                seqs, _ = self._delivery.write_missing(lock)
                self._ledger.mail.mark_delivered(self._name, seqs)
            except BadInput:
                # What the file has lost does not fit yet, and so goes back to the outbox.
                seqs = [message.seq for message in self._queue.expected_in(contents)]
                self._ledger.mail.return_to_outbox(self._name, seqs)
            contents = self.file.read()
        kept, dropped = entries.after_handling(contents.entries, taken.messages, prune=prune)
        self._queue.archive(dropped)
        return self.file.rewrite(map(jsontext.encode, kept), lock)

    def _withdraw(self, message_ids: Sequence[str]) -> None:
        if message_ids:
            with suppress(CrewpostError):
                self._ledger.mail.withdraw(self._name, message_ids)

    def _writer_lock(self) -> WriterLock:
        return self._files.writer_lock(f"inbox-{names.file_stem(self._name)}")
