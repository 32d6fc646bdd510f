"""A team's task board on a PostgreSQL server."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from crewpost.model.task import State, Task, is_id
from crewpost.store.contract import Change, commit
from crewpost.store.ledger import Ledger
from crewpost.store.ledger.tasks import task_of_row
from crewpost.store.postgres import queries
from crewpost.store.postgres.database import PostgresDatabase

# Asking what has changed costs little, and other hosts change the board all the time.
_MAX_AGE_SECONDS = 0.02


class PostgresTasks:
    """The tasks in the ledger. A look at the board fetches only those revised since the last."""

    def __init__(self, database: PostgresDatabase, ledger: Ledger) -> None:
        self._database = database
        self._ledger = ledger
        self._tasks: dict[str, Task] = {}
        self._revision = 0
        self._fetched_at = -math.inf

    def all(self, max_age: float = 0) -> dict[str, Task]:
        with self._database.mutex:
            if self._database.is_in_transaction:
                # What a transaction sees may yet be undone, so it is not kept.
                tasks, _ = self._fetch_revised()
                return tasks
            if time.monotonic() - self._fetched_at >= min(max_age, _MAX_AGE_SECONDS):
                self._tasks, self._revision = self._fetch_revised()
                self._fetched_at = time.monotonic()
            return self._tasks.copy()

    def get(self, task_id: str) -> Task | None:
        task = self._ledger.tasks.get(task_id) if is_id(task_id) else None
        return task if task and task.state is not State.DELETED else None

    def count(self) -> int:
        return len(self.all())

    def exclusive(self) -> AbstractContextManager[object]:
        return self._ledger.transaction()

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        def steps() -> list[Task]:
            return commit(self._ledger, build(self._ledger.tasks.last_id() + 1))

        created = self._database.retrying(steps)
        self._fetched_at = -math.inf
        return sorted(created, key=lambda task: int(task.id))

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        def steps() -> Task | None:
            current = self.get(task_id)
            if current is None:
                return None
            [task] = commit(self._ledger, [change(current)])
            return task

        try:
            return self._database.retrying(steps)
        finally:
            self._fetched_at = -math.inf

    def back_up(self) -> None:
        """There is nothing to do, because the ledger has the only copy."""

    def _fetch_revised(self) -> tuple[dict[str, Task], int]:
        """The whole board, and its latest revision."""
        tasks, latest = self._tasks.copy(), self._revision
        rows = self._database.fetch(queries.TASKS_REVISED_AFTER, revision=self._revision)
        for number, record, fields, revision in rows:
            task = task_of_row(number, record, fields)
            if task.state is State.DELETED:
                tasks.pop(task.id, None)
            else:
                tasks[task.id] = task
            latest = max(latest, revision)
        return tasks, latest
