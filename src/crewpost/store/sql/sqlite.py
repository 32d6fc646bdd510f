"""The ledger's SQLite driver: one connection, safe across threads and forks."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, TypeVar

from crewpost.errors import BadInput, CrewpostError, StoreError
from crewpost.store.locks import Guard
from crewpost.store.sql import schema

T = TypeVar("T")

_BUSY_SECONDS = 30
_OLDEST = (3, 35)  # for RETURNING
_DIALECT = {"serial": "INTEGER PRIMARY KEY", "clustered": "WITHOUT ROWID"}


class SqliteDatabase:
    now = staticmethod(time.time)

    def __init__(self, path: str, *, sync: bool) -> None:
        self._path = path
        self._sync = sync
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._syncing: bool | None = None
        self._depth = 0
        _databases.add(self)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._mutex:
            try:
                return (self._connection or self._connect()).execute(sql, parameters).fetchall()
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise self._explain(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._mutex:
            try:
                (self._connection or self._connect()).executemany(sql, rows)
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise self._explain(error) from error

    def transaction(self, *, durable: bool = True) -> "_Transaction":
        return _Transaction(self, durable and self._sync)

    def retrying(self, steps: Callable[[], T]) -> T:
        with self.transaction(durable=False):
            return steps()

    settled = execute  # there is one writer at a time

    def announce(self, names: Iterable[str]) -> None:
        """Watchers see the files change."""

    def reachable_since(self) -> float:
        return 0

    def reclaim(self) -> None:
        self.execute("VACUUM")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def resume_numbering(self) -> None:
        pass

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self._connection.close()
            self._connection = self._syncing = None

    def _begin(self, sync: bool) -> None:
        self._mutex.acquire()
        try:
            if not self._depth:
                if sync != self._syncing:
                    self.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                    self._syncing = sync
                self.execute("BEGIN IMMEDIATE")
        except BaseException:
            self._mutex.release()
            raise
        self._depth += 1

    def _end(self, commit: bool) -> None:
        self._depth -= 1
        try:
            if commit and not self._depth:
                self.execute("COMMIT")
        finally:
            try:
                if not self._depth and self._connection and self._connection.in_transaction:
                    self.execute("ROLLBACK")
            finally:
                self._mutex.release()

    def _connect(self) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, which is too old.",
                "Use one with 3.35 or later, such as `uv python install` gives.",
            )
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA fullfsync = ON")
            if _version(connection) != schema.VERSION:
                # SQLite does not wait for a rival while it switches to WAL, so queue here.
                with Guard(f"{self._path}.guard"):
                    self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        if _version(connection) > schema.VERSION:
            raise StoreError(f"A newer crewpost wrote {self._path}.", "Upgrade crewpost.")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("BEGIN IMMEDIATE")
        version = _version(connection)
        for migration in schema.MIGRATIONS[version:]:
            for statement in migration.statements:
                connection.execute(statement.format_map(_DIALECT))
        schema.convert_rows(version, lambda sql, values: connection.execute(sql, values).fetchall())
        connection.execute(f"PRAGMA user_version = {schema.VERSION}")
        connection.execute("COMMIT")

    def _explain(self, error: Exception) -> CrewpostError:
        if isinstance(error, UnicodeEncodeError):
            return BadInput(f"{error.object[:80]!r} is not valid Unicode.", "Convert it to UTF-8.")
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            remedy = "Another crewpost process holds it and may be paused: resume or end that one."
        elif name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = "Restore it, or move it aside: the team's roster, mail and tasks remain."
        else:
            remedy = "Check the disk's free space and the folder's permissions, then try again."
        return StoreError(f"The ledger {self._path} cannot be used: {error}.", remedy)


class _Transaction:
    __slots__ = ("_database", "_sync")

    def __init__(self, database: SqliteDatabase, sync: bool) -> None:
        self._database = database
        self._sync = sync

    def __enter__(self) -> None:
        self._database._begin(self._sync)

    def __exit__(
        self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None
    ) -> None:
        self._database._end(commit=kind is None)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


# A child that inherits a connection believes it holds locks that only its parent has, and can
# lose commits. So every connection is closed before a fork, and opens again on next use.
_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_forking: list[SqliteDatabase] = []


def _before_fork() -> None:
    for database in list(_databases):
        database._mutex.acquire()
        _forking.append(database)
        database.close()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._mutex.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
