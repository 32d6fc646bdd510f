"""The ledger's tables. Add a migration to change them; never edit one that was released."""

from collections.abc import Callable
from typing import NamedTuple

from crewpost.store.sql import conversions
from crewpost.store.sql.conversions import Execute


class Migration(NamedTuple):
    """One step from a format to the next."""

    statements: tuple[str, ...]
    convert: Callable[[Execute], None] | None = None
    """Rewrites the existing rows, once the statements have run."""


_FIRST_TABLES = (
    # A message is the event that records it: `ref` is its id and `data` its inbox entry.
    """CREATE TABLE events (
            seq {serial}, at DOUBLE PRECISION NOT NULL, type TEXT NOT NULL, actor TEXT NOT NULL,
            ref TEXT, target TEXT, data TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX messages ON events (ref, target) WHERE target IS NOT NULL",
    "CREATE INDEX subjects ON events (ref) WHERE target IS NULL AND ref IS NOT NULL",
    # Mail that is not yet known to be handled. A row leaves when it is.
    """CREATE TABLE queue (
            recipient TEXT NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL,
            placed INTEGER NOT NULL, taken INTEGER NOT NULL,
            PRIMARY KEY (recipient, seq)) {clustered}""",
    "CREATE INDEX unplaced ON queue (recipient, seq) WHERE placed = 0",
    """CREATE TABLE tasks (
            id BIGINT PRIMARY KEY, record TEXT NOT NULL, fields TEXT NOT NULL) {clustered}""",
    """CREATE TABLE requests (
            id TEXT PRIMARY KEY, asker TEXT NOT NULL, payload TEXT NOT NULL,
            opened DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, ending TEXT)""",
    "CREATE INDEX open_requests ON requests (opened) WHERE ending IS NULL",
    # Small named records: what a member is doing, the latest run, the last good roster.
    """CREATE TABLE facts (
            kind TEXT NOT NULL, name TEXT NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (kind, name)) {clustered}""",
)
_ATTEMPT_TABLES = (
    """CREATE TABLE attempts (
        task BIGINT NOT NULL, number INTEGER NOT NULL, data TEXT NOT NULL,
        PRIMARY KEY (task, number))""",
    "CREATE TABLE checks (id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, data TEXT NOT NULL)",
)

MIGRATIONS = (Migration(_FIRST_TABLES), Migration(_ATTEMPT_TABLES, conversions.to_lifecycle))
VERSION = len(MIGRATIONS)


def convert_rows(version: int, execute: Execute) -> None:
    """Brings the rows that were stored in that version up to this one."""
    for migration in MIGRATIONS[version:]:
        if migration.convert:
            migration.convert(execute)
