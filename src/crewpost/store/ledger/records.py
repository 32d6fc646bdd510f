"""The ledger's small named records, which are read and written by their type."""

import json
from typing import TypeVar

from crewpost.model import stored
from crewpost.model.jsontext import Record, encode_text
from crewpost.model.records import TeamRecord
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database

R = TypeVar("R", bound=TeamRecord)
S = TypeVar("S", bound=TeamRecord)

ROSTER_KIND = "roster"


class RecordTable:
    """The records of one team. A kind of which a team has only one is kept under the name ""."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: type[R], name: str = "") -> R | None:
        return _load(kind, self._read(kind.record_kind, name))

    def get_two(self, first: type[R], second: type[S], name: str) -> tuple[R | None, S | None]:
        """Two records of the same name, as of one moment."""
        kinds = {"first": first.record_kind, "second": second.record_kind}
        found = dict(self._database.fetch(queries.RECORDS_OF_TWO_KINDS, name=name, **kinds))
        return _load(first, found.get(kinds["first"])), _load(second, found.get(kinds["second"]))

    def all(self, kind: type[R]) -> dict[str, R]:
        rows = self._database.fetch(queries.RECORDS_OF_KIND, kind=kind.record_kind)
        return {name: stored.load(kind, json.loads(data)) for name, data in rows}

    def put(self, record: TeamRecord, name: str = "") -> None:
        self._write(record.record_kind, name, stored.dump(record))

    def drop(self, kind: type[TeamRecord], name: str = "") -> None:
        with self._database.transaction(durable=False):
            self._database.execute(queries.DELETE_RECORD, kind=kind.record_kind, name=name)

    def roster(self) -> Record:
        """The last roster that the ledger saw, as Claude Code writes it. Empty if it saw none."""
        roster: Record = json.loads(self._read(ROSTER_KIND, "") or "{}")
        return roster

    def put_roster(self, record: Record) -> None:
        self._write(ROSTER_KIND, "", record)

    def _read(self, kind: str, name: str) -> str | None:
        rows = self._database.fetch(queries.RECORD, kind=kind, name=name)
        return rows[0][0] if rows else None

    def _write(self, kind: str, name: str, data: Record) -> None:
        with self._database.transaction(durable=False):
            self._database.execute(queries.PUT_RECORD, kind=kind, name=name, data=encode_text(data))


def _load(kind: type[R], data: str | None) -> R | None:
    return None if data is None else stored.load(kind, json.loads(data))
