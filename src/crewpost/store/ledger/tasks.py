"""The ledger's copy of each task, with the fields that Claude Code's task files cannot hold."""

import json
from collections.abc import Iterable

from crewpost.model import task_file
from crewpost.model.jsontext import Record, encode_text
from crewpost.model.task import Task
from crewpost.store.ledger import ranges
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database

BOARD = ""
"""The name that watchers of the inboxes are given when a task changes."""


class TaskTable:
    """The tasks of one team as crewpost last wrote them, whatever has become of their files."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, tasks: Iterable[Task]) -> None:
        rows = [
            {
                "id": int(task.id),
                "record": encode_text(task.record),
                "fields": encode_text(task.ledger_fields()),
            }
            for task in tasks
        ]
        self._database.notify_watchers([BOARD])
        self._database.execute_many(queries.PUT_TASK, rows)

    def get(self, task_id: str) -> Task | None:
        rows = self._database.fetch(queries.TASK, id=int(task_id))
        return task_of_row(*rows[0]) if rows else None

    def all(self) -> list[Task]:
        return [task_of_row(*row) for row in self._database.fetch(queries.ALL_TASKS)]

    def fields_of(self, task_ids: Iterable[str]) -> dict[int, Record]:
        """The fields that only the ledger has, by the task's id as a number."""
        found = {}
        for first, last in ranges.consecutive(map(int, task_ids)):
            rows = self._database.fetch(queries.TASK_FIELDS_IN_RANGE, first=first, last=last)
            for number, fields in rows:
                found[number] = json.loads(fields)
        return found

    def ids(self) -> list[str]:
        return [str(number) for (number,) in self._database.fetch(queries.TASK_IDS)]

    def last_id(self) -> int:
        [(last,)] = self._database.fetch(queries.LAST_TASK_ID)
        return int(last)


def task_of_row(number: int, record: str, fields: str) -> Task:
    return task_file.read(str(number), json.loads(record), json.loads(fields))
