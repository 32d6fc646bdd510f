"""A team's task files. The ledger is written first, so a file never runs ahead of its result."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from crewpost.errors import BadInput, StoreError
from crewpost.model import jsontext, task_file
from crewpost.model import task as tasks
from crewpost.model.jsontext import Record
from crewpost.model.task import State, Status, Task
from crewpost.store import disk
from crewpost.store.contract import Change, commit
from crewpost.store.disk import PAGE, Disk, FileContent, Salvage, Signature
from crewpost.store.ledger import Ledger
from crewpost.store.locks import Guard, NativeLock

# Blanks after a record, so that a new owner or status fits in place.
_ROOM = 96


_AT_ONCE = 500
_UNREAD = FileContent(b"", (0, 0, 0), None)
_OPEN = (Status.PENDING, Status.IN_PROGRESS)
_UNREADABLE = "unreadable"
"""The status of the record that stands in for a damaged file."""


class FileTasks:
    def __init__(
        self, folder: str, guards: str, ledger: Ledger, writer: Disk, salvage: Salvage
    ) -> None:
        self._folder = folder
        self._guard_path = f"{guards}/tasks.guard"
        self._ledger = ledger
        self._disk = writer
        self._salvage = salvage
        self._mutex = threading.RLock()
        self._guard: Guard | None = None
        self._tasks: dict[str, Task] = {}
        self._signatures: dict[str, Signature | None] = {}
        self._scanned_at = -float("inf")
        self._listing: tuple[int | None, list[str]] = None, []
        # The files' count and highest id, good while no one else has changed the folder.
        self._census: tuple[int, int] | None = None
        self._folder_as_left = 0

    def all(self, max_age: float = 0) -> dict[str, Task]:
        with self._mutex:
            if time.monotonic() - self._scanned_at >= max_age:  # also true of inf and inf
                self._scan()
            return self._tasks.copy()

    def get(self, task_id: str) -> Task | None:
        return self._load(task_id)[0] if tasks.is_id(task_id) else None

    def count(self) -> int:
        with self.exclusive():
            return self._take_census()[0]

    @contextmanager
    def exclusive(self) -> Iterator[Guard]:
        with self._mutex:
            if self._guard:
                yield self._guard
                return
            with Guard(self._guard_path) as guard:
                if self._folder_changed_at() != self._folder_as_left:
                    self._census = None
                self._guard, self._folder_as_left = guard, 0
                try:
                    yield guard
                    self._folder_as_left = self._folder_changed_at()
                finally:
                    self._guard = None

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        with self.exclusive() as guard:
            count, highest = self._take_census()
            if not count:
                self._disk.make_folder(self._folder)
                open(f"{self._folder}/.lock", "ab").close()  # Claude Code locks this file
            with guard.native(f"{self._folder}/.lock") as lock:
                first = max(highest, self._high_water(), self._ledger.last_task_id()) + 1
                while os.path.exists(self._path(str(first))):
                    first += 1
                created = commit(self._ledger, build(first))
                for task in created:
                    # One sync for a whole batch: the ledger's copy stands in for an empty file.
                    data = _encode(task) + b" " * _ROOM
                    self._disk.stage(self._path(task.id), data, lock, sync=len(created) == 1)
            self._disk.sync_folder(self._folder)
            self._census = count + len(created), first + len(created) - 1
            created.sort(key=lambda task: int(task.id))
            self._tasks.update((task.id, task) for task in created)
            return created

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        path = self._path(task_id)
        if not tasks.is_id(task_id) or self._folder_changed_at() < 0:
            return None
        with self.exclusive() as guard:
            with guard.native(path) as lock:
                current, snapshot = self._load(task_id)
                if current is None or snapshot is None:
                    return None
                if snapshot is _UNREAD:
                    raise StoreError(f"{path} cannot be read.", "Check it, and its permissions.")
                changed = change(current)
                if changed.task.status == _UNREADABLE:
                    raise StoreError(f"{path} is not valid JSON.", "Fix it, or delete the task.")
                if snapshot.value is None:
                    self._salvage.set_aside(path, snapshot.data)
                [task] = commit(self._ledger, [changed])
                if task.state is State.DELETED:
                    self._remove(task_id, lock)
                    return task
                self._write(task, snapshot, lock, changed.durable)
            if task_id in self._tasks:
                self._tasks[task_id] = task
            self._signatures.pop(task_id, None)
            return task

    def back_up(self) -> None:
        with self.exclusive():
            board, saved = self.all(), self._ledger.recall_tasks()
            changed = [
                task
                for task in board.values()
                if task.status != _UNREADABLE
                and (task.id not in saved or saved[task.id].record != task.record)
            ]
            # Open work that has left the board was deleted, and must not come back with a restore.
            gone = [t for t in saved.values() if t.id not in board and t.status in _OPEN]
            if not os.path.isdir(self._folder):
                gone = []
            changed += [t.replace(record=t.record | {"status": Status.DELETED}) for t in gone]
            if changed:
                with self._ledger.transaction():
                    self._ledger.save_tasks(changed)

    def restore(self) -> None:
        """Write the ledger's tasks again, if the folder has none."""
        saved = [task for task in self._ledger.recall_tasks().values() if not task.hidden]
        with self.exclusive():
            self._disk.make_folder(self._folder)
            if not self._ids():
                for task in saved:
                    self._disk.replace(
                        self._path(task.id), jsontext.encode_indented(task.to_record())
                    )

    def _write(self, task: Task, old: FileContent, lock: NativeLock, durable: bool) -> None:
        data = _encode(task)
        if not len(data) <= len(old.data) <= PAGE:
            self._disk.replace(self._path(task.id), data + b" " * _ROOM, lock)
            return
        descriptor = os.open(self._path(task.id), os.O_RDWR)
        try:
            self._disk.patch(descriptor, 0, data.ljust(len(old.data)), lock)
            if durable:
                self._disk.sync_file(descriptor)
        finally:
            os.close(descriptor)

    def _remove(self, task_id: str, lock: NativeLock) -> None:
        # The mark keeps Claude Code from giving the id to another task.
        if int(task_id) > self._high_water():
            self._disk.replace(f"{self._folder}/.highwatermark", b"%d" % int(task_id), lock)
        os.unlink(self._path(task_id))
        self._disk.sync_folder(self._folder)
        self._tasks.pop(task_id, None)
        self._signatures.pop(task_id, None)
        self._census = None

    def _scan(self) -> None:
        began = time.monotonic()
        ids = self._ids()
        found = self._tasks.copy()
        settled: dict[str, Signature | None] = {}
        changed = disk.changed_among(self._folder, ids, ".json", self._signatures)
        for start in range(0, len(changed), _AT_ONCE):
            # The files first, since the ledger is written first.
            read = {}
            for task_id in changed[start : start + _AT_ONCE]:
                read[task_id] = snapshot = self._read(task_id)
                settled[task_id] = snapshot and disk.settled(snapshot.signature)
            fields = self._ledger.task_fields(read)
            for task_id, snapshot in read.items():
                if snapshot:
                    found[task_id] = self._task(task_id, snapshot, fields)
                else:
                    found.pop(task_id, None)
        self._signatures |= settled
        if list(found) != ids:
            found = {task_id: found[task_id] for task_id in ids if task_id in found}
            self._signatures = {task_id: self._signatures.get(task_id) for task_id in found}
        self._tasks, self._scanned_at = found, began

    def _load(self, task_id: str) -> tuple[Task | None, FileContent | None]:
        snapshot = self._read(task_id)
        task = snapshot and self._task(task_id, snapshot, self._ledger.task_fields([task_id]))
        return task, snapshot

    def _read(self, task_id: str) -> FileContent | None:
        try:
            return disk.load(self._path(task_id), dict)
        except (StoreError, BadInput):  # one such file must not hide the rest
            return _UNREAD

    def _task(self, task_id: str, snapshot: FileContent, fields: dict[str, Record]) -> Task:
        if snapshot.value is not None:
            return task_file.read(task_id, snapshot.value, fields.get(task_id, {}))
        # A damaged task must go on blocking those that wait for it.
        fault = "cannot be read" if snapshot is _UNREAD else "is not valid JSON"
        stand_in = {"subject": f"({task_id}.json {fault})", "status": _UNREADABLE}
        recalled = None if snapshot is _UNREAD else self._ledger.recall_task(task_id)
        return recalled or task_file.read(task_id, stand_in, {})

    def _take_census(self) -> tuple[int, int]:
        if self._census is None:
            ids = self._ids()
            self._census = len(ids), max(map(int, ids), default=0)
        return self._census

    def _ids(self) -> list[str]:
        """In numeric order."""
        changed_at = self._folder_changed_at()
        if self._listing[0] != changed_at:
            is_settled = disk.settled((0, 0, changed_at))
            stems = (name[:-5] for name in disk.list_folder(self._folder) if name.endswith(".json"))
            self._listing = is_settled and changed_at, sorted(filter(tasks.is_id, stems), key=int)
        return self._listing[1]

    def _high_water(self) -> int:
        try:
            with open(f"{self._folder}/.highwatermark", "rb") as file:
                mark = file.read(32).decode("utf-8-sig").strip()
        except (FileNotFoundError, ValueError):
            return 0
        return int(mark) if tasks.is_id(mark) else 0

    def _folder_changed_at(self) -> int:
        try:
            return os.stat(self._folder).st_ctime_ns
        except FileNotFoundError:
            return -1

    def _path(self, task_id: str) -> str:
        return f"{self._folder}/{task_id}.json"


def _encode(task: Task) -> bytes:
    return jsontext.encode_indented(task.record)
