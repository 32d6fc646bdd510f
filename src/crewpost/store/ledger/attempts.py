"""The ledger's attempts at tasks, and its runs of checks."""

import json
from collections.abc import Collection, Iterable

from crewpost.model import stored
from crewpost.model.attempt import Attempt, CheckRun
from crewpost.model.jsontext import encode_text
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database


class AttemptTable:
    """The attempts and check runs of one team."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, task_id: str, number: int) -> Attempt | None:
        rows = self._database.fetch(queries.ATTEMPT, task=int(task_id), number=number)
        return _attempt(*rows[0]) if rows else None

    def of_task(self, task_id: str) -> list[Attempt]:
        rows = self._database.fetch(queries.ATTEMPTS_OF_TASK, task=int(task_id))
        return [_attempt(data) for (data,) in rows]

    def all(self) -> list[Attempt]:
        return [_attempt(data) for (data,) in self._database.fetch(queries.ALL_ATTEMPTS)]

    def put(self, attempts: Iterable[Attempt]) -> None:
        rows = [
            {"task": int(each.task), "number": each.number, "data": encode_text(stored.dump(each))}
            for each in attempts
        ]
        self._database.execute_many(queries.PUT_ATTEMPT, rows)

    def check(self, check_id: str) -> CheckRun | None:
        rows = self._database.fetch(queries.CHECK, id=check_id)
        return stored.load(CheckRun, json.loads(rows[0][0])) if rows else None

    def put_check(self, run: CheckRun) -> None:
        data = encode_text(stored.dump(run))
        self._database.execute(queries.ADD_CHECK, id=run.id, at=run.started, data=data)

    def delete_checks(self, before: float, kept: Collection[str]) -> None:
        """Deletes the checks that started before that time, except for those with a kept id."""
        with self._database.transaction(durable=False):
            old = self._database.fetch(queries.CHECK_IDS_BEFORE, before=before)
            unwanted = [{"id": check_id} for (check_id,) in old if check_id not in kept]
            self._database.execute_many(queries.DELETE_CHECK, unwanted)


def _attempt(data: str) -> Attempt:
    return stored.load(Attempt, json.loads(data))
