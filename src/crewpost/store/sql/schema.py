"""The ledger's tables. Add a migration to change them, and never edit one that was released."""

from collections.abc import Callable, Sequence

from crewpost.store.sql import conversions
from crewpost.store.sql.database import Database
from crewpost.store.sql.query import Write


class Migration:
    """One step from a stored format to the next."""

    def __init__(
        self, statements: Sequence[str], convert: Callable[[Database], None] | None = None
    ) -> None:
        """`convert` rewrites the existing rows, once the statements have changed the tables."""
        self.statements = [Write(statement) for statement in statements]
        self.convert = convert


_FIRST_TABLES = (
    # A message is the event that records it: `ref` is its id, and `data` is its inbox entry.
    """CREATE TABLE events (
        seq {SERIAL_KEY}, at DOUBLE PRECISION NOT NULL, type TEXT NOT NULL, actor TEXT NOT NULL,
        ref TEXT, target TEXT, data TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX messages ON events (ref, target) WHERE target IS NOT NULL",
    "CREATE INDEX subjects ON events (ref) WHERE target IS NULL AND ref IS NOT NULL",
    # A message has a row here until it is known to be handled.
    """CREATE TABLE queue (
        recipient TEXT NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL,
        placed INTEGER NOT NULL, taken INTEGER NOT NULL,
        PRIMARY KEY (recipient, seq)) {CLUSTERED}""",
    "CREATE INDEX unplaced ON queue (recipient, seq) WHERE placed = 0",
    """CREATE TABLE tasks (
        id BIGINT PRIMARY KEY, record TEXT NOT NULL, fields TEXT NOT NULL) {CLUSTERED}""",
    """CREATE TABLE requests (
        id TEXT PRIMARY KEY, asker TEXT NOT NULL, payload TEXT NOT NULL,
        opened DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, ending TEXT)""",
    "CREATE INDEX open_requests ON requests (opened) WHERE ending IS NULL",
    # This table holds the records of `model.records`, and the last good roster.
    """CREATE TABLE facts (
        kind TEXT NOT NULL, name TEXT NOT NULL, data TEXT NOT NULL,
        PRIMARY KEY (kind, name)) {CLUSTERED}""",
)
_ATTEMPT_TABLES = (
    """CREATE TABLE attempts (
        task BIGINT NOT NULL, number INTEGER NOT NULL, data TEXT NOT NULL,
        PRIMARY KEY (task, number))""",
    "CREATE TABLE checks (id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, data TEXT NOT NULL)",
)
_INDEXES_FOR_PAGES = (
    """CREATE INDEX steps ON events (actor, seq)
        WHERE type IN ('task_claimed', 'member_said', 'tool_called', 'tool_returned')""",
    "CREATE INDEX decided_requests ON requests (opened) WHERE ending IS NOT NULL",
)

MIGRATIONS = (
    Migration(_FIRST_TABLES),
    Migration(_ATTEMPT_TABLES, conversions.to_lifecycle),
    Migration(_INDEXES_FOR_PAGES),
)
VERSION = len(MIGRATIONS)


def upgrade_tables(database: Database, version: int) -> None:
    """Brings the tables from that version up to this one. Version 0 has no tables."""
    for migration in MIGRATIONS[version:]:
        for statement in migration.statements:
            database.execute(statement)


def convert_rows(database: Database, version: int) -> None:
    """Brings the rows that were stored in that version up to this one."""
    for migration in MIGRATIONS[version:]:
        if migration.convert:
            migration.convert(database)
