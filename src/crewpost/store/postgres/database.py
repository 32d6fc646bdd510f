"""The ledger's PostgreSQL driver. Each team has a schema and a lock.

A transaction has the team's lock to itself, unless all its queries are of the kind `Append`. Such
transactions share the lock, and so share their syncs. Writes wait here until a read or the commit
needs them, which makes most transactions one round trip. After a lost connection a transaction is
replayed, and goes on if every read gives what it gave before.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from crewpost.errors import StoreError
from crewpost.store.postgres import queries
from crewpost.store.postgres.connection import Connection, ConnectionLost, Unreachable
from crewpost.store.sql.database import Parameters
from crewpost.store.sql.query import Append, Query, Read

T = TypeVar("T")

_commit_numbers = itertools.count(1)


class ReplayFailed(StoreError):
    """The connection was lost in a transaction, and what the transaction read has changed since."""


class _Transaction:
    """What an open transaction has done so far."""

    def __init__(self) -> None:
        self.unsent: list[str] = []
        self.only_appends = True
        self.sent: list[tuple[list[str], list[Any]]] = []
        """Each batch of statements with the rows that it gave."""
        self.session = 0
        """The number of the session to which those batches were sent."""
        self.changed_inboxes: set[str] = set()


class PostgresDatabase:
    """The tables of one team, on a connection that other teams share."""

    def __init__(self, connection: Connection, team_id: int, *, sync: bool) -> None:
        self._connection = connection
        self._sync = sync
        self._open: _Transaction | None = None
        self.team_id = team_id
        self.schema = f"crewpost_{team_id}"

    @property
    def mutex(self) -> AbstractContextManager[object]:
        """Keeps this process's other threads off the connection."""
        return self._connection.mutex

    @property
    def is_in_transaction(self) -> bool:
        """Only a thread that has the mutex can rely on this."""
        return self._open is not None

    def fetch(self, query: Query, /, **parameters: object) -> list[Any]:
        with self._connection.mutex:
            if isinstance(query, Read) and self._open is None:
                statement = self._connection.bind(query, **parameters)
                return self._connection.send_until_answered(self._use_schema(), statement)
            with self._transaction(durable=True) as transaction:
                self.execute(query, **parameters)
                return self._flush(transaction)

    def fetch_committed(self, query: Read) -> list[Any]:
        with self._connection.mutex:
            if self._open:
                return self.fetch(query)
            statements = self._lock(), self._use_schema(), self._connection.bind(query)
            return self._connection.send_until_answered(*statements)

    def execute(self, query: Query, /, **parameters: object) -> None:
        self.execute_many(query, [parameters])

    def execute_many(self, query: Query, rows: Iterable[Parameters]) -> None:
        with self._transaction(durable=True) as transaction:
            transaction.unsent += [self._connection.bind(query, **row) for row in rows]
            if not isinstance(query, Append):
                transaction.only_appends = False

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[object]:
        return self._transaction(durable=durable)

    def retrying(self, steps: Callable[[], T]) -> T:
        with self._connection.mutex:
            while True:
                try:
                    with self.transaction():
                        return steps()
                except ReplayFailed:
                    # Only the outermost transaction can begin again.
                    if self._open:
                        raise

    def notify_watchers(self, inboxes: Iterable[str]) -> None:
        with self._transaction(durable=False) as transaction:
            transaction.changed_inboxes.update(inboxes)

    def now(self) -> float:
        return self._connection.now()

    def reachable_since(self) -> float:
        return self._connection.reachable_since()

    def vacuum(self) -> None:
        """There is nothing to do, because the server vacuums by itself."""

    def resume_event_numbers(self) -> None:
        self.execute(queries.RESUME_EVENT_NUMBERS)

    def close(self) -> None:
        """There is nothing to do, because the connection belongs to the whole process."""

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[_Transaction]:
        with self._connection.mutex:
            if self._open:
                yield self._open
                return
            transaction = self._open = _Transaction()
            try:
                yield transaction
                if transaction.unsent or transaction.sent:
                    # What was decided on a read, such as a claim, must survive a failover.
                    has_read = bool(transaction.sent)
                    self._commit(transaction, sync=self._sync and (durable or has_read))
            except BaseException:
                self._connection.roll_back()
                raise
            finally:
                self._open = None

    def _flush(self, transaction: _Transaction) -> list[Any]:
        batch, transaction.unsent = [self._use_schema(), *transaction.unsent], []
        while True:
            with suppress(ConnectionLost):
                rows = self._connection.send(*self._begin_or_replay(transaction), *batch)
                transaction.session = self._connection.session_count
                transaction.sent.append((batch, rows))
                return rows

    def _commit(self, transaction: _Transaction, *, sync: bool) -> None:
        bind, number = self._connection.bind, next(_commit_numbers)
        # The mark commits with the work, so it tells whether an unanswered commit took place.
        mark = bind(queries.MARK_COMMIT, writer=self._connection.writer_id, number=number)
        batch = [self._use_schema(), *transaction.unsent, mark]
        if not sync:
            batch.append(bind(queries.SKIP_SYNC))
        batch.append("COMMIT")
        # Inside the transaction, NOTIFY would make every commit on the server wait for this sync.
        for inbox in transaction.changed_inboxes:
            batch.append(bind(queries.NOTIFY, payload=f"{self.schema} {inbox}"))

        is_in_doubt = False
        while True:
            try:
                if is_in_doubt and self._has_committed(number):
                    return
                beginning = self._begin_or_replay(transaction, shared=transaction.only_appends)
                is_in_doubt = True
                self._connection.send(*beginning, *batch)
                return
            except ConnectionLost:
                continue
            except Unreachable as error:
                doubt = "Whether the change was stored is not known. Check before you repeat it."
                raise StoreError(error.cause, doubt if is_in_doubt else error.remedy) from None
            except StoreError as error:
                # A full queue of notifications fails only after the commit has succeeded.
                if "NOTIFY" in error.cause:
                    return
                raise

    def _has_committed(self, number: int) -> bool:
        # The team's lock makes this wait until the unanswered commit is over.
        last_commit = self._connection.bind(queries.LAST_COMMIT, writer=self._connection.writer_id)
        rows = self._connection.send("BEGIN", self._lock(), last_commit)
        self._connection.send("COMMIT")
        return rows == [(number,)]

    def _begin_or_replay(self, transaction: _Transaction, *, shared: bool = False) -> list[str]:
        """Replays a transaction that was lost. Returns what must be sent before its next batch."""
        self._connection.connect()
        if not transaction.sent:
            return ["BEGIN", self._lock(shared=shared)]
        if transaction.session != self._connection.session_count:
            self._connection.send("BEGIN", self._lock())
            for batch, rows in transaction.sent:
                if self._connection.send(*batch) != rows:
                    raise ReplayFailed(
                        f"The connection to {self._connection.address} was lost during a change.",
                        "Nothing was changed, so try again.",
                    )
            transaction.session = self._connection.session_count
        return []

    def _lock(self, *, shared: bool = False) -> str:
        query = queries.SHARE_TEAM_LOCK if shared else queries.LOCK_TEAM
        return self._connection.bind(query, team=self.team_id)

    def _use_schema(self) -> str:
        """Each batch begins with this, since another team's read may have come before it."""
        return self._connection.bind(queries.USE_SCHEMA, schema=self.schema)
