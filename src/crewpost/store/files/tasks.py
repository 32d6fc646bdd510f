"""A team's task files. The ledger is written first, so a file never runs ahead of its result."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from crewpost.errors import StoreError
from crewpost.model import jsontext
from crewpost.model.task import State, Status, Task, is_id
from crewpost.store.contract import Change, commit
from crewpost.store.disk import PAGE
from crewpost.store.files.json_files import JsonFile
from crewpost.store.files.task_reader import NO_FOLDER, UNOPENABLE, UNREADABLE_STATUS, TaskReader
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.locks import NativeLock, WriterLock

_PADDING = b" " * 96
"""Blanks after a record, so that a new owner or status can be written in place."""


class FileTasks:
    """The task board of a local team, with one file for each task."""

    def __init__(self, files: TeamFiles) -> None:
        self._files = files
        self._ledger = files.ledger
        self._disk = files.disk
        self._folder = files.task_folder
        self._reader = TaskReader(files)
        self._scanned_at = -math.inf
        self._mutex = threading.RLock()
        self._writer_lock: WriterLock | None = None
        # These spare each new task a listing of the folder, until another process changes it.
        self._count_and_highest_id: tuple[int, int] | None = None
        self._folder_time_as_left: int | None = None

    def all(self, max_age: float = 0) -> dict[str, Task]:
        with self._mutex:
            now = time.monotonic()
            if now - self._scanned_at >= max_age:
                self._reader.scan()
                self._scanned_at = now
            return self._reader.tasks.copy()

    def get(self, task_id: str) -> Task | None:
        found = self._reader.load(task_id) if is_id(task_id) else None
        return found[0] if found else None

    def count(self) -> int:
        with self.exclusive():
            count, _ = self._count_files()
            return count

    @contextmanager
    def exclusive(self) -> Iterator[WriterLock]:
        with self._mutex:
            if self._writer_lock:
                yield self._writer_lock
                return
            with self._files.writer_lock("tasks") as writer:
                if self._reader.folder_changed_at() != self._folder_time_as_left:
                    self._count_and_highest_id = None
                self._writer_lock = writer
                self._folder_time_as_left = None
                try:
                    yield writer
                    self._folder_time_as_left = self._reader.folder_changed_at()
                finally:
                    self._writer_lock = None

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        # Claude Code locks this file while it chooses an id.
        id_file = f"{self._folder}/.lock"
        with self.exclusive() as writer:
            count, highest_id = self._count_files()
            if count == 0:
                self._disk.make_folder(self._folder)
                open(id_file, "ab").close()
            with writer.native_lock(id_file) as lock:
                first_id = self._first_free_id(highest_id)
                created = commit(self._ledger, build(first_id))
                # The files of a batch are not synced, since the ledger stands in for an empty file.
                is_single = len(created) == 1
                for task in created:
                    data = jsontext.encode_indented(task.record) + _PADDING
                    self._disk.stage(self._files.task_file(task.id), data, lock, sync=is_single)
            self._disk.sync_folder(self._folder)
            self._count_and_highest_id = count + len(created), first_id + len(created) - 1
            created.sort(key=lambda task: int(task.id))
            for task in created:
                self._reader.note_written(task)
            return created

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        if not is_id(task_id) or self._reader.folder_changed_at() == NO_FOLDER:
            return None
        path = self._files.task_file(task_id)
        with self.exclusive() as writer, writer.native_lock(path) as lock:
            found = self._reader.load(task_id)
            if found is None:
                return None
            current, file = found
            if file is UNOPENABLE:
                raise StoreError(f"{path} cannot be read.", "Check the file and its permissions.")
            changed = change(current)
            if changed.task.status == UNREADABLE_STATUS:
                raise StoreError(f"{path} is not valid JSON.", "Fix the file, or delete the task.")
            if file.is_damaged:
                self._files.set_aside(path, file.data)
            [task] = commit(self._ledger, [changed])
            if task.state is State.DELETED:
                self._remove(task_id, lock)
            else:
                self._write(task, file, lock, durable=changed.durable)
            return task

    def back_up(self) -> None:
        with self.exclusive():
            board = self.all()
            saved = {task.id: task for task in self._ledger.tasks.all()}
            changed = []
            for task in board.values():
                is_saved = task.id in saved and saved[task.id].record == task.record
                if not is_saved and task.status != UNREADABLE_STATUS:
                    changed.append(task)
            # Open work that has left the board was deleted, and must not come back with a restore.
            if os.path.isdir(self._folder):
                for task in saved.values():
                    if task.id not in board and task.status in (Status.PENDING, Status.IN_PROGRESS):
                        changed.append(
                            task.replace(record=task.record | {"status": Status.DELETED})
                        )
            if changed:
                with self._ledger.transaction():
                    self._ledger.tasks.put(changed)

    def restore(self) -> None:
        """Writes the ledger's tasks again, if the folder has none."""
        saved = [task for task in self._ledger.tasks.all() if not task.hidden]
        with self.exclusive():
            self._disk.make_folder(self._folder)
            if not self._reader.ids():
                for task in saved:
                    data = jsontext.encode_indented(task.to_record())
                    self._disk.replace(self._files.task_file(task.id), data)

    def _write(self, task: Task, old: JsonFile, lock: NativeLock, *, durable: bool) -> None:
        path, data = self._files.task_file(task.id), jsontext.encode_indented(task.record)
        if len(data) <= len(old.data) <= PAGE:
            descriptor = os.open(path, os.O_RDWR)
            try:
                self._disk.patch(descriptor, 0, data.ljust(len(old.data)), lock)
                if durable:
                    self._disk.sync_file(descriptor)
            finally:
                os.close(descriptor)
        else:
            self._disk.replace(path, data + _PADDING, lock)
        if task.id in self._reader.tasks:
            self._reader.note_written(task)

    def _remove(self, task_id: str, lock: NativeLock) -> None:
        # The mark keeps Claude Code from giving the id to another task.
        if int(task_id) > self._high_water_mark():
            self._disk.replace(f"{self._folder}/.highwatermark", b"%d" % int(task_id), lock)
        os.unlink(self._files.task_file(task_id))
        self._disk.sync_folder(self._folder)
        self._reader.note_removed(task_id)
        self._count_and_highest_id = None

    def _count_files(self) -> tuple[int, int]:
        if self._count_and_highest_id is None:
            ids = self._reader.ids()
            self._count_and_highest_id = len(ids), max(map(int, ids), default=0)
        return self._count_and_highest_id

    def _first_free_id(self, highest_file: int) -> int:
        first = max(highest_file, self._high_water_mark(), self._ledger.tasks.last_id()) + 1
        # Claude Code 2.1.37 adds tasks without the lock.
        while os.path.exists(self._files.task_file(str(first))):
            first += 1
        return first

    def _high_water_mark(self) -> int:
        try:
            with open(f"{self._folder}/.highwatermark", "rb") as file:
                mark = file.read(32).decode("utf-8-sig").strip()
        except (FileNotFoundError, ValueError):
            return 0
        return int(mark) if is_id(mark) else 0
