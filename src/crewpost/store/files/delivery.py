"""Moves messages from the ledger's outbox into an inbox file."""

import os
from contextlib import suppress

from crewpost.errors import CrewpostError
from crewpost.model import envelope, jsontext, limits, names, stamps
from crewpost.model.envelope import OutgoingMessage
from crewpost.model.events.mail import MailArchived
from crewpost.store.files import entries
from crewpost.store.files.inbox_file import Contents, InboxFile, Tail
from crewpost.store.files.inbox_queue import InboxQueue
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.locks import NativeLock, WriterLock


class Delivery:
    """Delivers to one inbox. Its caller has that inbox's writer lock.

    Each writer leaves the file's `Tail` as the lock's hint. While the file still matches the hint,
    the next writer appends without reading the file.
    """

    def __init__(self, name: str, files: TeamFiles, file: InboxFile, queue: InboxQueue) -> None:
        self._name = name
        self._files = files
        self._ledger = files.ledger
        self._file = file
        self._queue = queue

    def deliver(self, writer: WriterLock, *, repair: bool = False, make_room: bool = False) -> bool:
        """Returns whether the file was written. Raises BadInput if the file is full.

        With `repair`, a damaged or missing file is written even if the outbox is empty.
        """
        outbox = self._ledger.mail.outbox(self._name)
        # These tests are cheap, so that an ordinary send does not parse the file.
        brings_notice = any(envelope.IDLE_NOTICE in message.entry for message in outbox)
        if make_room and brings_notice and self._file.size() > limits.NOTICE_BYTES:
            self._archive_old_notices(writer)
            outbox = self._ledger.mail.outbox(self._name)
        if not outbox and not (repair and self._has_something_to_repair()):
            return False

        tail, reconciled = Tail.decode(writer.hint), None
        if tail is None or not self._file.is_unchanged_since(tail):
            tail = None
            self._make_folders()
            # The file is parsed before the lock is taken, since Claude Code 2.1.37 does not wait.
            reconciled = self._file.read()
            self._queue.reconcile(reconciled)
        with writer.native_lock(self._file.path) as lock:
            if tail and not repair and self._file.is_unchanged_since(tail):
                seqs = [message.seq for message in outbox]
                tail = self._file.append(tail, [each.entry.encode() for each in outbox], lock)
            else:
                contents = self._file.read()
                if reconciled is None or contents.entries is not reconciled.entries:
                    self._queue.reconcile(contents)
                seqs, tail = self.write_missing(lock)

        # The mail has arrived, so a failure from here on must not be reported as a failed send.
        # The messages then stay in the outbox, the hint stays erased, and the next writer looks.
        with suppress(CrewpostError, OSError):
            self._file.sync()
            self._ledger.mail.mark_delivered(self._name, seqs)
            writer.leave_hint(tail.encode())
        return True

    def write_missing(self, lock: NativeLock) -> tuple[list[int], Tail]:
        """Reads the file, and adds whatever it lacks.

        Returns the sequence numbers of the messages that are now delivered, and the file's tail.
        """
        contents = self._file.read()
        expected = self._queue.expected_in(contents)
        missing = [each.entry.encode() for each in entries.missing_from(contents.entries, expected)]
        tail = contents.tail
        if tail is None:
            self.set_aside_if_damaged(contents)
            tail = self._file.rewrite([*map(jsontext.encode, contents.entries), *missing], lock)
        elif missing:
            tail = self._file.append(tail, missing, lock)
        return [message.seq for message in expected], tail

    def set_aside_if_damaged(self, contents: Contents) -> None:
        if contents.file and contents.is_damaged:
            self._files.set_aside(self._file.path, contents.file.data)

    def _has_something_to_repair(self) -> bool:
        return self._file.read().file is not None or bool(self._ledger.mail.queue_of(self._name))

    def _make_folders(self) -> None:
        files = self._files
        for folder in (os.path.dirname(files.inbox_folder), files.inbox_folder):
            if folder != files.team_folder:
                # This raises for a team that Claude Code has just deleted, which must stay deleted.
                os.stat(files.team_folder)
                with suppress(FileExistsError):
                    os.mkdir(folder)
                    files.disk.sync_folder(os.path.dirname(folder))

    def _archive_old_notices(self, writer: WriterLock) -> None:
        """Moves the oldest idle notices to the ledger, and tells the inbox's reader where they are.

        Every attempt at a task ends with such a notice, whether or not anyone reads the inbox.
        """
        # This read parses the file before the lock is taken.
        self._file.read()
        with writer.native_lock(self._file.path) as lock:
            contents = self._file.read()
            kept, old = entries.without_old_notices(contents.entries, limits.NOTICE_BYTES)
            if not (contents.is_intact and old):
                return
            unread_ids = [envelope.identity(entry) for entry in envelope.unread(old)]
            with self._ledger.transaction():
                self._queue.archive(old)
                if unread_ids:
                    self._ledger.mail.post([self._pointer_to_archive(len(unread_ids))])
            self._file.rewrite(map(jsontext.encode, kept), lock)
        self._file.sync()

        queue = self._ledger.mail.queue_of(self._name)
        seqs = [queue[message_id].seq for message_id in unread_ids if message_id in queue]
        with self._ledger.transaction(durable=False):
            self._ledger.mail.dequeue(self._name, seqs)
            self._ledger.record(MailArchived(actor=self._name, ids=unread_ids))

    def _pointer_to_archive(self, count: int) -> OutgoingMessage:
        text = (
            f"This inbox was filling up, so its {count:,} oldest unread reports were moved to the "
            f"team's history. `crewpost read {self._name} --all` shows them in full."
        )
        now = stamps.iso(self._ledger.now())
        return envelope.compose(names.SYSTEM, self._name, text, timestamp=now)
