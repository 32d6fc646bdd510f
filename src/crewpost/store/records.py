"""The ledger's small named records, read and written by their type."""

import json
from typing import TypeVar

from crewpost.model import stored
from crewpost.model.jsontext import Record, encode_text
from crewpost.model.records import TeamRecord
from crewpost.store.sql.database import Database

R = TypeVar("R", bound=TeamRecord)
S = TypeVar("S", bound=TeamRecord)

_ROSTER = "roster"


class Records:
    """The records of one team. A kind of which a team has only one is kept under the name ""."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, kind: type[R], name: str = "") -> R | None:
        raw = self._read(kind.record_kind, name)
        return None if raw is None else stored.load(kind, raw)

    def get_two(self, first: type[R], second: type[S], name: str) -> tuple[R | None, S | None]:
        """Two records of the same name, in one query."""
        sql = "SELECT kind, data FROM facts WHERE name = ? AND kind IN (?, ?)"
        rows = dict(self._db.execute(sql, (name, first.record_kind, second.record_kind)))
        one, other = rows.get(first.record_kind), rows.get(second.record_kind)
        return (
            None if one is None else stored.load(first, json.loads(one)),
            None if other is None else stored.load(second, json.loads(other)),
        )

    def all(self, kind: type[R]) -> dict[str, R]:
        rows = self._db.execute("SELECT name, data FROM facts WHERE kind = ?", (kind.record_kind,))
        return {name: stored.load(kind, json.loads(data)) for name, data in rows}

    def put(self, record: TeamRecord, name: str = "") -> None:
        self._write(record.record_kind, name, stored.dump(record))

    def drop(self, kind: type[TeamRecord], name: str = "") -> None:
        sql = "DELETE FROM facts WHERE kind = ? AND name = ?"
        with self._db.transaction(durable=False):
            self._db.execute(sql, (kind.record_kind, name))

    def roster(self) -> Record:
        """The last roster that the ledger saw, as Claude Code writes it. Empty if it saw none."""
        return self._read(_ROSTER, "") or {}

    def put_roster(self, record: Record) -> None:
        self._write(_ROSTER, "", record)

    def _read(self, kind: str, name: str) -> Record | None:
        rows = self._db.execute("SELECT data FROM facts WHERE kind = ? AND name = ?", (kind, name))
        return json.loads(rows[0][0]) if rows else None

    def _write(self, kind: str, name: str, data: Record) -> None:
        with self._db.transaction(durable=False):
            self._db.execute(
                "INSERT INTO facts VALUES (?, ?, ?)"
                " ON CONFLICT (kind, name) DO UPDATE SET data = excluded.data",
                (kind, name, encode_text(data)),
            )
