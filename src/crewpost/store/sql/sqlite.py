"""The ledger's SQLite driver."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from crewpost.errors import BadInput, CrewpostError, StoreError
from crewpost.store.locks import WriterLock
from crewpost.store.sql import schema
from crewpost.store.sql.database import Parameters
from crewpost.store.sql.query import Dialect, Query, Read

T = TypeVar("T")

_BUSY_SECONDS = 30
_OLDEST_VERSION = (3, 35)
"""The first version that has RETURNING."""
_DIALECT = Dialect(
    ":{}", SERIAL_KEY="INTEGER PRIMARY KEY", CLUSTERED="WITHOUT ROWID", LIKE_ANY_CASE="LIKE"
)


class SqliteDatabase:
    """A ledger's file, with one connection that is safe across threads and forks."""

    def __init__(self, path: str, *, sync: bool) -> None:
        self._path = path
        self._sync = sync
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_syncing_commits: bool | None = None
        self._is_in_transaction = False
        _databases.add(self)

    def fetch(self, query: Query, /, **parameters: object) -> list[Any]:
        return self._run(query.sql(_DIALECT), parameters)

    def fetch_committed(self, query: Read) -> list[Any]:
        # SQLite has one writer at a time, so no commit can overtake an earlier write.
        return self.fetch(query)

    def execute(self, query: Query, /, **parameters: object) -> None:
        self._run(query.sql(_DIALECT), parameters)

    def execute_many(self, query: Query, rows: Iterable[Parameters]) -> None:
        with self._mutex:
            try:
                self._connected().executemany(query.sql(_DIALECT), rows)
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise self._explain(error) from error

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self._mutex:
            if self._is_in_transaction:
                yield
                return
            self._sync_commits(durable and self._sync)
            self._run("BEGIN IMMEDIATE")
            self._is_in_transaction = True
            try:
                yield
                self._run("COMMIT")
            finally:
                self._is_in_transaction = False
                if self._connection and self._connection.in_transaction:
                    self._run("ROLLBACK")

    def retrying(self, steps: Callable[[], T]) -> T:
        with self.transaction(durable=False):
            return steps()

    def notify_watchers(self, inboxes: Iterable[str]) -> None:
        """There is nothing to do, because watchers see the inbox files change."""

    def now(self) -> float:
        return time.time()

    def reachable_since(self) -> float:
        return 0

    def vacuum(self) -> None:
        self._run("VACUUM")
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")

    def resume_event_numbers(self) -> None:
        """There is nothing to do, because SQLite always goes on from the highest number."""

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self._connection.close()
            self._connection = None
            self._is_syncing_commits = None

    def _run(self, sql: str, parameters: Parameters | tuple[()] = ()) -> list[Any]:
        with self._mutex:
            try:
                return self._connected().execute(sql, parameters).fetchall()
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise self._explain(error) from error

    def _sync_commits(self, wanted: bool) -> None:
        if wanted != self._is_syncing_commits:
            self._run("PRAGMA synchronous = FULL" if wanted else "PRAGMA synchronous = NORMAL")
            self._is_syncing_commits = wanted

    def _connected(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, which is too old.",
                "Use a Python with SQLite 3.35 or later, such as `uv python install` gives.",
            )
        self._connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._run("PRAGMA fullfsync = ON")
            if self._stored_version() != schema.VERSION:
                self._migrate()
        except BaseException:
            self.close()
            raise
        return self._connection

    def _migrate(self) -> None:
        # SQLite does not wait for another process while it switches to WAL, so they queue here.
        with WriterLock(f"{self._path}.guard"):
            version = self._stored_version()
            if version > schema.VERSION:
                raise StoreError(
                    f"A newer crewpost wrote the ledger {self._path}.", "Upgrade crewpost."
                )
            self._run("PRAGMA journal_mode = WAL")
            with self.transaction():
                schema.upgrade_tables(self, version)
                schema.convert_rows(self, version)
                self._run(f"PRAGMA user_version = {schema.VERSION}")

    def _stored_version(self) -> int:
        [(version,)] = self._run("PRAGMA user_version")
        return int(version)

    def _explain(self, error: Exception) -> CrewpostError:
        if isinstance(error, UnicodeEncodeError):
            text = error.object[:80]
            return BadInput(f"{text!r} is not valid Unicode.", "Convert the text to UTF-8.")
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            remedy = "Another crewpost process has locked the ledger. Resume or end that process."
        elif name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = "Restore the file, or move it aside. The roster, mail and tasks will remain."
        else:
            remedy = "Check the disk's free space and the folder's permissions, then try again."
        return StoreError(f"The ledger {self._path} cannot be used: {error}.", remedy)


# A child that inherits a connection believes that it holds its parent's locks, and can lose
# commits. So every connection is closed before a fork, and opens again when it is next used.
_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_closed_for_fork: list[SqliteDatabase] = []


def _before_fork() -> None:
    for database in list(_databases):
        database._mutex.acquire()
        _closed_for_fork.append(database)
        database.close()


def _after_fork() -> None:
    while _closed_for_fork:
        _closed_for_fork.pop()._mutex.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
