"""Keeps each inbox file and the ledger's queue in step.

The file is the truth about what is unread, because Claude Code consumes it without telling us.
The queue knows what was never placed in the file and what was handed out before, and it restores
what a damaged or missing file has lost.
"""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import cast

from crewpost.errors import BadInput, CrewpostError, NotFound
from crewpost.model import envelope, jsontext, limits, names, stamps
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.events.mail import MailCollected, MailHandled, MailShelved, MailTaken
from crewpost.model.jsontext import Record
from crewpost.model.records import InboxReader, SessionRecord
from crewpost.store import disk
from crewpost.store.contract import RosterStore, TakenMail
from crewpost.store.disk import Disk, Salvage
from crewpost.store.files import entries
from crewpost.store.files.inbox_file import Contents, InboxFile, Tail
from crewpost.store.files.watch import FolderWatch
from crewpost.store.ledger import PLACED, ROW, Ledger, Queue
from crewpost.store.locks import Guard, NativeLock


class FileInboxes:
    def __init__(
        self,
        folder: str,
        team_folder: str,
        guards: str,
        ledger: Ledger,
        writer: Disk,
        salvage: Salvage,
        roster: RosterStore,
    ) -> None:
        self._roster = roster
        self._taken_from: set[str] = set()
        self._team_folder = team_folder
        self._folder = folder
        self._guards = guards
        self._ledger = ledger
        self._disk = writer
        self._salvage = salvage
        self._files: dict[str, InboxFile] = {}
        self._watch = FolderWatch(folder)

    def names(self) -> list[str]:
        files = {name[:-5] for name in disk.list_folder(self._folder) if name.endswith(".json")}
        stems = files | set(map(names.file_stem, self._ledger.outbox_recipients()))
        owners: dict[str, str] = {}
        with suppress(NotFound):  # The inboxes of a deleted team go by the names of their files.
            for member in self._roster.read().members:
                owners.setdefault(names.file_stem(member), member)
        return sorted(owners.get(stem, stem) for stem in stems)

    def with_mail(self) -> Collection[str]:
        return self.names()

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        return self._watch.subscribe(notify)

    def close(self) -> None:
        self._watch.close()

    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        try:
            with self._guard(name) as guard:
                try:
                    self._place(name, guard, make_room=True)
                except (CrewpostError, OSError):
                    # Under the guard, so that no other process is placing them meanwhile.
                    self._withdraw(name, withdraw)
                    raise
        except CrewpostError:
            self._withdraw(name, withdraw)
            raise

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        if handled_too:
            return entries.every_message(self._file(name).read().entries)
        # Mail moves from the ledger to the file, so they are read in that order. In the other, a
        # message that is placed meanwhile would be in neither, and later mail would overtake it.
        unplaced = self._ledger.outbox(name)
        contents = self._file(name).read()
        if not contents.intact:
            unplaced = self._ledger.outbox(name, delivered_too=True)
        queue = self._ledger.queued(name)
        still_open = [(row, key, entry) for row, key, entry in unplaced if key in queue]
        owed = [json.loads(entry) for entry in entries.lacking(contents.entries, still_open)]
        unread = envelope.unread(contents.entries) + owed
        return entries.messages(unread, self._ids(name, unread, queue), queue)

    def take(self, name: str, wanted: Callable[[Message], bool] | None = None) -> TakenMail:
        with self._guard(name) as guard:
            if name not in self._taken_from:
                self._ledger.records.put(InboxReader(), name)
                self._taken_from.add(name)
            contents = self._file(name).read()
            unread, ids, queue = self._reconcile(name, contents)
            try:
                if self._place(name, guard, repair=not contents.intact):
                    unread, ids, queue = self._reconcile(name, self._file(name).read())
            except BadInput:
                # The file is full, and reading is what empties it. What does not fit comes next.
                if not unread:
                    unread = [json.loads(entry) for entry in self._owed(name, contents)[1]]
                    ids = self._ids(name, unread, queue)
            messages = entries.messages(unread, ids, queue)
            if wanted:
                chosen = [pair for pair in zip(ids, messages, strict=True) if wanted(pair[1])]
                ids, messages = [pair[0] for pair in chosen], [pair[1] for pair in chosen]
            rows = self._mark_taken(name, ids, messages, queue) if messages else []
            return TakenMail(messages, rows)

    def mark_handled(self, name: str, delivery: TakenMail, *, prune: bool) -> None:
        if not delivery.messages:
            return
        file = self._file(name)
        with self._guard(name) as guard:
            last = Tail.decode(guard.note)
            if not file.is_lean:
                file.read()  # parsed before the lock is taken
            with guard.native(file.path) as lock:
                contents = file.read()
                ids = [message.id for message in delivery.messages]
                tail = file.mark_read(contents, ids, lock) if file.is_lean else None
                rewritten = tail is None
                if tail is None:
                    tail = self._rewrite_handled(name, contents, delivery, prune, lock)
            if rewritten:
                file.sync()
            with self._ledger.transaction(durable=False):
                self._ledger.settle(name, delivery.rows)
                self._ledger.record_receipt(MailHandled, name, delivery.messages)
            # A sender may have died between its append and its mark: then the next one must look.
            # So must one that comes after another's write, which may have undone some of ours.
            if last and contents.snapshot and last[:3] == contents.snapshot.signature:
                guard.leave_note(tail.encode())

    def damaged(self) -> Iterator[str]:
        for file in map(self._file, self.names()):
            with suppress(CrewpostError):
                if (contents := file.read()).snapshot and not contents.intact:
                    yield file.path

    def remember(self, name: str) -> None:
        with self._guard(name):
            unread, ids, queue = self._reconcile(name, self._file(name).read())
            self._adopt(name, ids, entries.messages(unread, ids, queue), queue)

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        def is_doomed(entry: object) -> bool:
            handled = isinstance(entry, dict) and entry.get("read") is True
            return handled and envelope.identity(cast(Record, entry)) in message_ids

        file = self._file(name)
        with self._guard(name) as guard:
            is_damaged = not file.read().intact
            with suppress(BadInput):  # The file is full, and pruning makes room.
                self._place(name, guard, repair=is_damaged)
            with guard.native(file.path) as lock:
                contents = file.read()
                if contents.intact:
                    self._archive(name, list(filter(is_doomed, contents.entries)))
                    kept = (entry for entry in contents.entries if not is_doomed(entry))
                    file.rewrite(map(jsontext.encode, kept), lock)
            file.sync()

    def remove(self, name: str) -> None:
        file = self._file(name)
        if file.read().snapshot is None:
            return
        with self._guard(name) as guard, guard.native(file.path):
            unread, ids, queue = self._reconcile(name, contents := file.read())
            with self._ledger.transaction():
                self._adopt(name, ids, entries.messages(unread, ids, queue), queue)
                self._archive(name, contents.entries)
            self._set_aside_if_damaged(file, contents)
            os.unlink(file.path)

    def absorb(self, name: str, path: str) -> None:
        """Deliver the unread mail of another inbox file, and keep the rest in the ledger."""
        found = InboxFile(path, self._disk).read().entries
        unread = entries.every_message(envelope.unread(found))
        new = {m.id: m for m in unread if not self._ledger.knows(name, m.id)}.values()
        with self._ledger.transaction():
            self._ledger.post(
                [OutgoingMessage(m.id, _printable(m.sender), name, m.entry) for m in new]
            )
            self._archive(name, found)
        self.deliver(name)

    def archive(self, name: str) -> None:
        """Copy the whole inbox to the ledger."""
        with self._ledger.transaction():
            self._archive(name, self._file(name).read().entries)

    def _place(
        self, name: str, guard: Guard, *, repair: bool = False, make_room: bool = False
    ) -> bool:
        """Returns whether the file was written. Raises BadInput if the file is full."""
        file = self._file(name)
        unplaced = self._ledger.outbox(name)
        # The tests are cheap ones, so that an ordinary send does not parse the file.
        brings_notice = any(envelope.IDLE_NOTICE in entry for _, _, entry in unplaced)
        if make_room and brings_notice and file.size() > limits.NOTICE_BYTES:
            self._shelve_old_notices(name, guard)
            unplaced = self._ledger.outbox(name)
        if not unplaced and not (repair and (file.read().snapshot or self._ledger.queued(name))):
            return False
        tail, seen = Tail.decode(guard.note), None
        if not (tail and file.unchanged_since(tail)):
            tail = None
            self._make_folder()
            # Parsed before the lock is taken, since Claude Code 2.1.37 does not wait for it.
            self._reconcile(name, seen := file.read())
        rows = [row for row, _, _ in unplaced]
        with guard.native(file.path) as lock:
            if tail and file.unchanged_since(tail) and not repair:
                tail = file.append(tail, [entry.encode() for _, _, entry in unplaced], lock)
            else:
                contents = file.read()
                if not seen or contents.entries is not seen.entries:
                    self._reconcile(name, contents)
                rows, tail = self._place_after_others(name, lock)
        # From here the mail is delivered, so a failure must not be reported as a failed send.
        # The rows then stay unplaced and the note stays erased, and the next writer catches up.
        with suppress(CrewpostError, OSError):
            file.sync()
            self._ledger.mark_delivered(name, rows)
            guard.leave_note(tail.encode())
        return True

    def _shelve_old_notices(self, name: str, guard: Guard) -> None:
        """Move the oldest idle notices to the ledger, and tell the inbox's reader where they are.

        Every attempt at a task ends with such a notice, whether or not anyone reads the inbox.
        """
        file = self._file(name)
        file.read()  # It is parsed before the lock is taken.
        with guard.native(file.path) as lock:
            contents = file.read()
            kept, shelved = entries.without_old_notices(contents.entries, limits.NOTICE_BYTES)
            if not (contents.intact and shelved):
                return
            ids = [envelope.identity(entry) for entry in envelope.unread(shelved)]
            with self._ledger.transaction():
                self._archive(name, shelved)
                if ids:
                    self._ledger.post([self._shelving_letter(name, len(ids))])
            file.rewrite(map(jsontext.encode, kept), lock)
        file.sync()
        queue = self._ledger.queued(name)
        with self._ledger.transaction(durable=False):
            self._ledger.settle(name, sorted(queue[key][ROW] for key in ids if key in queue))
            self._ledger.record(MailShelved(actor=name, ids=ids))

    def _shelving_letter(self, name: str, count: int) -> OutgoingMessage:
        text = (
            f"This inbox was filling up, so its {count:,} oldest unread reports were moved to the "
            f"team's history. `crewpost read {name} --all` shows them in full."
        )
        return envelope.compose(names.SYSTEM, name, text, timestamp=stamps.iso(self._ledger.now()))

    def _rewrite_handled(
        self, name: str, contents: Contents, delivery: TakenMail, prune: bool, lock: NativeLock
    ) -> Tail:
        file = self._file(name)
        if not contents.intact:
            try:
                self._ledger.mark_delivered(name, self._place_after_others(name, lock)[0])
            except BadInput:  # What the file has lost does not fit yet, and so stays owed.
                self._ledger.return_to_outbox(name, self._owed(name, contents)[0])
            contents = file.read()
        kept, dropped = entries.after_handling(contents.entries, delivery.messages, prune)
        self._archive(name, dropped)
        return file.rewrite(map(jsontext.encode, kept), lock)

    def _place_after_others(self, name: str, lock: NativeLock) -> tuple[list[int], Tail]:
        """Place mail in a file that we did not write last, and so cannot trust unread."""
        file = self._file(name)
        contents = file.read()
        rows, owed = self._owed(name, contents)
        additions = [entry.encode() for entry in owed]
        if tail := file.tail_of(contents):
            return rows, file.append(tail, additions, lock) if additions else tail
        self._set_aside_if_damaged(file, contents)
        return rows, file.rewrite([*map(jsontext.encode, contents.entries), *additions], lock)

    def _owed(self, name: str, contents: Contents) -> tuple[list[int], list[str]]:
        """The rows that the file should hold, and the entries among them that it lacks."""
        rows = self._ledger.outbox(name, delivered_too=not contents.intact)
        return [row for row, _, _ in rows], entries.lacking(contents.entries, rows)

    def _ids(self, name: str, unread: list[Record], queue: Queue) -> list[str]:
        return entries.ledger_ids(unread, queue, lambda key: self._ledger.knows(name, key))

    def _reconcile(self, name: str, contents: Contents) -> tuple[list[Record], list[str], Queue]:
        """Close the rows of placed mail that is no longer unread: another reader had it.

        Unless no other reads here. Then a writer that was paused until its lock went stale has put
        its old copy back, and what that lacks is owed again.
        """
        unread = envelope.unread(contents.entries)
        queue = self._ledger.queued(name)
        ids = self._ids(name, unread, queue)
        gone = sorted(key for key in queue.keys() - ids if queue[key][PLACED])
        if gone and contents.intact and set(ids) - queue.keys() and self._is_read_by_us(name):
            overwritten = entries.absent(contents.entries, gone)
            self._ledger.return_to_outbox(name, sorted(queue[key][ROW] for key in overwritten))
            gone = [key for key in gone if key not in overwritten]
        if gone and contents.intact:
            with self._ledger.transaction(durable=False):
                self._ledger.settle(name, sorted(queue[key][ROW] for key in gone))
                self._ledger.record(MailCollected(actor=name, ids=gone))
        return unread, ids, queue

    def _is_read_by_us(self, name: str) -> bool:
        reader, session = self._ledger.records.get_two(InboxReader, SessionRecord, name)
        if reader is None or (session and session.polls):
            return False
        return not self._roster.read().is_native(name)

    def _mark_taken(
        self, name: str, ids: list[str], messages: list[Message], queue: Queue
    ) -> list[int]:
        with self._ledger.transaction():
            if self._adopt(name, ids, messages, queue):
                queue = self._ledger.queued(name)
            rows = [queue[key][ROW] for key in ids]
            self._ledger.mark_taken(name, rows)
            self._ledger.record_receipt(MailTaken, name, messages)
        return rows

    def _adopt(self, name: str, ids: list[str], messages: list[Message], queue: Queue) -> bool:
        """Queue the mail that others put in the file. Returns whether there was any."""
        if strangers := [
            OutgoingMessage(key, _printable(message.sender), name, message.entry)
            for key, message in zip(ids, messages, strict=True)
            if key not in queue
        ]:
            self._ledger.post(strangers, placed=True)
        return bool(strangers)

    def _archive(self, name: str, old: Sequence[object]) -> None:
        messages = entries.every_message(old)
        if new := [m for m in messages if not self._ledger.knows(name, m.id)]:
            with self._ledger.transaction():
                self._ledger.archive(
                    OutgoingMessage(m.id, _printable(m.sender), name, m.entry) for m in new
                )

    def _withdraw(self, name: str, message_ids: Sequence[str]) -> None:
        if message_ids:
            with suppress(CrewpostError):
                self._ledger.withdraw(name, message_ids)

    def _set_aside_if_damaged(self, file: InboxFile, contents: Contents) -> None:
        if contents.snapshot and not contents.intact:
            self._salvage.set_aside(file.path, contents.snapshot.data)

    def _make_folder(self) -> None:
        # A team that Claude Code has just deleted must stay deleted.
        for folder in sorted({os.path.dirname(self._folder), self._folder} - {self._team_folder}):
            os.stat(self._team_folder)
            with suppress(FileExistsError):
                os.mkdir(folder)
                self._disk.sync_folder(os.path.dirname(folder))

    def _file(self, name: str) -> InboxFile:
        if name not in self._files:
            path = f"{self._folder}/{names.file_stem(name)}.json"
            self._files[name] = InboxFile(path, self._disk)
        return self._files[name]

    def _guard(self, name: str) -> Guard:
        return Guard(f"{self._guards}/inbox-{names.file_stem(name)}.guard")


def _printable(sender: str) -> str:
    return sender if sender.isprintable() else ascii(sender)
