"""A whole ledger as plain rows, which is the form in which a team is exported and imported."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from crewpost.errors import StoreError
from crewpost.model import records
from crewpost.model.jsontext import Record, encode_text
from crewpost.store.ledger import Ledger
from crewpost.store.ledger.records import ROSTER_KIND
from crewpost.store.ledger.tasks import task_of_row
from crewpost.store.sql import queries, schema

Row = list[Any]
"""A table's name, followed by the values of its columns."""

VERSION = schema.VERSION

_NUMBER, _TEXT, _JSON_OBJECT = "a number", "text", "a JSON object"
_COLUMNS = {
    "events": {
        "seq": _NUMBER,
        "at": _NUMBER,
        "type": _TEXT,
        "actor": _TEXT,
        "ref": _TEXT,
        "target": _TEXT,
        "data": _JSON_OBJECT,
    },
    "queue": {"seq": _NUMBER, "recipient": _TEXT, "id": _TEXT, "placed": _NUMBER, "taken": _NUMBER},
    "tasks": {"id": _NUMBER, "record": _JSON_OBJECT, "fields": _JSON_OBJECT},
    "requests": {
        "id": _TEXT,
        "asker": _TEXT,
        "payload": _JSON_OBJECT,
        "opened": _NUMBER,
        "deadline": _NUMBER,
        "ending": _JSON_OBJECT,
    },
    "facts": {"kind": _TEXT, "name": _TEXT, "data": _JSON_OBJECT},
    "attempts": {"task": _NUMBER, "number": _NUMBER, "data": _JSON_OBJECT},
    "checks": {"id": _TEXT, "at": _NUMBER, "data": _JSON_OBJECT},
}
_NULLABLE = ("ref", "target", "deadline", "ending")

# These records describe live processes, or the files that an imported team has left behind.
_NOT_IMPORTED = (
    ROSTER_KIND,
    records.ControlCommand.record_kind,
    records.ControlReply.record_kind,
    records.Deletion.record_kind,
    records.Heartbeat.record_kind,
    records.InboxReader.record_kind,
    records.QueueRecord.record_kind,
    records.SessionRecord.record_kind,
)


def read_all(ledger: Ledger) -> Iterator[Row]:
    """Call this in a transaction, so that all rows are of one moment."""
    after = 0
    while page := ledger.database.fetch(queries.EVENT_ROWS_AFTER, after=after):
        yield from (["events", *values] for values in page)
        after = page[-1][0]
    for table, columns in _COLUMNS.items():
        if table != "events":
            for values in ledger.database.fetch(queries.all_rows(table, list(columns))):
                yield [table, *values]


def check(row: Row) -> None:
    """Raises ValueError for a row that `load` could not store, or the team could not read."""
    table, *values = row
    if table not in _COLUMNS or len(values) != len(_COLUMNS[table]):
        raise ValueError(f"there is no table {table!r} with {len(values)} columns")
    for (column, expected), value in zip(_COLUMNS[table].items(), values, strict=True):
        is_null = value is None and column in _NULLABLE
        if not is_null and not _is_of_type(value, expected):
            raise ValueError(f"its {column} is not {expected}")
    if table == "tasks":
        try:
            task_of_row(*values)
        except StoreError as error:
            raise ValueError(error.cause.removesuffix(".")) from None


def load(ledger: Ledger, rows: Iterable[Row], *, version: int, host: str) -> None:
    """Fills an empty ledger with rows of that format's version, as a team that is not running."""
    database = ledger.database
    with database.transaction():
        for table, own_rows in groupby(rows, key=lambda row: row[0]):
            columns = list(_COLUMNS[table])
            named = (dict(zip(columns, row[1:], strict=True)) for row in own_rows)
            database.execute_many(queries.add_row(table, columns), _imported(table, named, host))
        database.resume_event_numbers()
        schema.convert_rows(database, version)


def _is_of_type(value: object, expected: str) -> bool:
    if expected == _NUMBER:
        return isinstance(value, int | float)
    if expected == _TEXT:
        return isinstance(value, str)
    return isinstance(value, str) and isinstance(json.loads(value), dict)


def _imported(table: str, rows: Iterable[Record], host: str) -> Iterator[Record]:
    for row in rows:
        if table == "queue":
            # The new inboxes are empty, so every unhandled message is in the outbox again.
            yield row | {"placed": 0}
        elif table != "facts":
            yield row
        elif row["kind"] not in _NOT_IMPORTED:
            data = json.loads(row["data"]) | _fields_when_stopped(row["kind"], host)
            yield row | {"data": encode_text(data)}


def _fields_when_stopped(kind: str, host: str) -> Record:
    if kind == records.Activity.record_kind:
        return {"state": records.MemberState.STOPPED, "process": None, "host": host}
    if kind == records.RunRecord.record_kind:
        return {"ended": True}
    if kind == records.SpawnedMember.record_kind:
        return {"host": host}
    return {}
