"""Reads a team's task files, and joins each with its fields in the ledger."""

import os

from crewpost.errors import BadInput, StoreError
from crewpost.model import task_file
from crewpost.model.jsontext import Record
from crewpost.model.task import Task, is_id
from crewpost.store.files import json_files
from crewpost.store.files.json_files import JsonFile, Signature
from crewpost.store.files.team_files import TeamFiles

UNOPENABLE = JsonFile(b"", (0, 0, 0), None)
"""Stands in for a file that exists but cannot be read at all."""
UNREADABLE_STATUS = "unreadable"
"""The status of the task that stands in for a damaged file."""
NO_FOLDER = -1

_BATCH_SIZE = 500


class TaskReader:
    """The tasks as they were last read. A scan reads only the files that have changed since."""

    def __init__(self, files: TeamFiles) -> None:
        self._files = files
        self.tasks: dict[str, Task] = {}
        self._signatures: dict[str, Signature | None] = {}
        self._ids: list[str] = []
        self._listed_folder_time: int | None = None

    def scan(self) -> None:
        ids = self.ids()
        tasks, signatures = self.tasks.copy(), {}
        changed = json_files.changed_among(self._files.task_folder, ids, self._signatures)
        for start in range(0, len(changed), _BATCH_SIZE):
            # A writer writes the ledger first, so reading the ledger last misses nothing.
            batch = {}
            for task_id in changed[start : start + _BATCH_SIZE]:
                batch[task_id] = self._read(task_id)
                signatures[task_id] = json_files.settled_signature(batch[task_id])
            fields = self._files.ledger.tasks.fields_of(batch)
            for task_id, file in batch.items():
                if file:
                    tasks[task_id] = self._task(task_id, file, fields)
                else:
                    tasks.pop(task_id, None)
        self._signatures |= signatures
        if list(tasks) != ids:
            tasks = {task_id: tasks[task_id] for task_id in ids if task_id in tasks}
            self._signatures = {task_id: self._signatures.get(task_id) for task_id in tasks}
        self.tasks = tasks

    def load(self, task_id: str) -> tuple[Task, JsonFile] | None:
        """One task as it is now, with its file."""
        file = self._read(task_id)
        if file is None:
            return None
        return self._task(task_id, file, self._files.ledger.tasks.fields_of([task_id])), file

    def note_written(self, task: Task) -> None:
        self.tasks[task.id] = task
        self._signatures.pop(task.id, None)

    def note_removed(self, task_id: str) -> None:
        self.tasks.pop(task_id, None)
        self._signatures.pop(task_id, None)

    def ids(self) -> list[str]:
        """The ids of the task files, in numeric order."""
        changed_at = self.folder_changed_at()
        if changed_at != self._listed_folder_time:
            is_settled = json_files.is_settled(changed_at)
            self._ids = sorted(filter(is_id, json_files.stems_in(self._files.task_folder)), key=int)
            self._listed_folder_time = changed_at if is_settled else None
        return self._ids

    def folder_changed_at(self) -> int:
        try:
            return os.stat(self._files.task_folder).st_ctime_ns
        except FileNotFoundError:
            return NO_FOLDER

    def _read(self, task_id: str) -> JsonFile | None:
        try:
            return json_files.load(self._files.task_file(task_id), dict)
        except (StoreError, BadInput):
            # One such file must not hide the other tasks.
            return UNOPENABLE

    def _task(self, task_id: str, file: JsonFile, fields: dict[int, Record]) -> Task:
        if not file.is_damaged:
            return task_file.read(task_id, file.value, fields.get(int(task_id), {}))
        # A damaged task must go on blocking the tasks that wait for it.
        if file is UNOPENABLE:
            return _stand_in(task_id, "cannot be read")
        return self._files.ledger.tasks.get(task_id) or _stand_in(task_id, "is not valid JSON")


def _stand_in(task_id: str, fault: str) -> Task:
    record = {"subject": f"({task_id}.json {fault})", "status": UNREADABLE_STATUS}
    return task_file.read(task_id, record, {})
