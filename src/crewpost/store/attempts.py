"""The ledger's attempts at tasks, and its runs of checks."""

import json
from collections.abc import Collection, Iterable

from crewpost.model import stored
from crewpost.model.attempt import Attempt, CheckRun
from crewpost.model.jsontext import encode_text
from crewpost.store.sql.database import Database


class AttemptStore:
    """The attempts and check runs of one team."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, task_id: str, number: int) -> Attempt | None:
        sql = "SELECT data FROM attempts WHERE task = ? AND number = ?"
        rows = self._db.execute(sql, (int(task_id), number))
        return _attempt(rows[0][0]) if rows else None

    def of_task(self, task_id: str) -> list[Attempt]:
        sql = "SELECT data FROM attempts WHERE task = ? ORDER BY number"
        return [_attempt(data) for (data,) in self._db.execute(sql, (int(task_id),))]

    def all(self) -> list[Attempt]:
        sql = "SELECT data FROM attempts ORDER BY task, number"
        return [_attempt(data) for (data,) in self._db.execute(sql)]

    def put(self, attempts: Iterable[Attempt]) -> None:
        self._db.execute_many(
            "INSERT INTO attempts VALUES (?, ?, ?)"
            " ON CONFLICT (task, number) DO UPDATE SET data = excluded.data",
            [(int(each.task), each.number, encode_text(stored.dump(each))) for each in attempts],
        )

    def check(self, check_id: str) -> CheckRun | None:
        rows = self._db.execute("SELECT data FROM checks WHERE id = ?", (check_id,))
        return stored.load(CheckRun, json.loads(rows[0][0])) if rows else None

    def put_check(self, run: CheckRun) -> None:
        row = run.id, run.started, encode_text(stored.dump(run))
        self._db.execute("INSERT INTO checks VALUES (?, ?, ?)", row)

    def forget_checks(self, before: float, kept: Collection[str]) -> None:
        with self._db.transaction(durable=False):
            old = self._db.execute("SELECT id FROM checks WHERE at < ?", (before,))
            unwanted = [row for row in old if row[0] not in kept]
            self._db.execute_many("DELETE FROM checks WHERE id = ?", unwanted)


def _attempt(data: str) -> Attempt:
    return stored.load(Attempt, json.loads(data))
