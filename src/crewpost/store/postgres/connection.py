"""A process's one connection to the server, which is made again whenever it drops."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from crewpost.errors import BadInput, StoreError
from crewpost.store.postgres import queries
from crewpost.store.postgres.address import Address
from crewpost.store.sql.query import Query

_DEFAULT_WAIT_SECONDS = 3.0
_CLOCK_SYNC_SECONDS = 5.0
_OLDEST_SERVER = 14
_RELOCK_TRIES = 20


class ConnectionLost(Exception):
    """The connection has ended, and with it any open transaction."""


class Unreachable(StoreError):
    """No connection could be made in time."""


class Connection:
    """The session through which all of a process's teams and threads reach one server."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.should_wait: Callable[[float], bool] = lambda waited: waited < _DEFAULT_WAIT_SECONDS
        """Says whether to go on trying to connect after so many seconds."""
        self.on_reconnect: Callable[[float], None] = lambda waited: None
        self._reset()
        os.register_at_fork(after_in_child=self._detach_from_parent)

    def _reset(self) -> None:
        self.mutex = threading.RLock()
        self.lock_keys: set[int] = set()
        """The named locks that this process has, and takes again with each new session."""
        self.session_count = 0
        self.writer_id = os.urandom(8).hex()
        self._cursor: psycopg.ClientCursor[Any] | None = None
        self._last_session: dict[str, object] | None = None
        self._has_lost_a_lock = False
        self._clock_offset = 0.0
        self._clock_synced_at = 0.0
        self._server_started_at = 0.0
        self._reconnected_at: float | None = None

    def _detach_from_parent(self) -> None:
        """A forked child must not use its parent's connection, end it, or keep it open."""
        if self._cursor and not self._cursor.connection.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._cursor.connection.fileno(), inheritable=False)
        self._reset()

    @property
    def is_connected(self) -> bool:
        return self._cursor is not None

    def connect(self) -> "psycopg.ClientCursor[Any]":
        """Connects, unless the connection is open already."""
        if self._cursor is None and not self._has_lost_a_lock:
            self._connect_patiently()
        if self._cursor is None or self._has_lost_a_lock:
            raise StoreError(
                f"While this process was cut off from {self.address}, another took over its work.",
                "Let the other process go on.",
            )
        return self._cursor

    def bind(self, query: Query, /, **parameters: object) -> str:
        """The query as a statement with its values, so that several can be sent at once."""
        try:
            return self.connect().mogrify(query.sql(queries.DIALECT), parameters)
        except (psycopg.DataError, UnicodeEncodeError):
            raise BadInput(
                "A name or an id holds a NUL character, or is not valid Unicode.",
                "Remove that character.",
            ) from None

    def send(self, *statements: str) -> list[Any]:
        """Sends statements in one round trip, and returns the rows of the last.

        Raises ConnectionLost.
        """
        cursor = self.connect()
        try:
            cursor.execute(";".join(statements).encode())
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            if cursor.connection.closed:
                self._disconnect()
                raise ConnectionLost from None
            raise StoreError(
                f"{self.address} refused: {str(error).splitlines()[0]}.",
                "Check the server's log, its disk, and that the role may create schemas.",
            ) from None

    def send_until_answered(self, *statements: str) -> list[Any]:
        """For statements outside any transaction that can safely be repeated."""
        with self.mutex:
            while True:
                with suppress(ConnectionLost):
                    return self.send(*statements)

    def fetch(self, query: Query, /, **parameters: object) -> list[Any]:
        """For a query outside any transaction that can safely be repeated."""
        with self.mutex:
            return self.send_until_answered(self.bind(query, **parameters))

    def roll_back(self) -> None:
        """Ends the open transaction, if there is one."""
        if self._cursor is None:
            return
        if self._cursor.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            try:
                self._cursor.execute("ROLLBACK")
            except psycopg.Error:
                self._disconnect()

    def now(self) -> float:
        """The time by the server's clock."""
        if abs(time.time() - self._clock_synced_at) > _CLOCK_SYNC_SECONDS:
            [(server_time,)] = self.fetch(queries.CLOCK)
            self._clock_synced_at = time.time()
            self._clock_offset = server_time - self._clock_synced_at
        return time.time() + self._clock_offset

    def reachable_since(self) -> float:
        self.now()
        if self._reconnected_at is None:
            return self._server_started_at
        return max(self._server_started_at, self._reconnected_at + self._clock_offset)

    def _connect_patiently(self) -> None:
        began = time.monotonic()
        while True:
            try:
                self._cursor = psycopg.ClientCursor(self.address.connect())
                self._begin_session(self._cursor)
                break
            except psycopg.OperationalError as error:
                self._disconnect()
                reason = " ".join(str(error).split())[:400]
                is_refused = "authentication failed" in reason or "does not exist" in reason
                if is_refused or not self.should_wait(time.monotonic() - began):
                    raise Unreachable(
                        f"{self.address} cannot be reached: {reason}.",
                        "Check CREWPOST_STORE, and that the server is up.",
                    ) from None
                time.sleep(0.2)
            except psycopg.ProgrammingError as error:
                self._disconnect()
                raise BadInput(
                    f"CREWPOST_STORE has a wrong option: {error}.", "Correct the URL."
                ) from None
            except StoreError:
                self._disconnect()
                raise
        self.session_count += 1
        if self.session_count > 1:
            self._reconnected_at = time.time()
            self.on_reconnect(time.monotonic() - began)

    def _begin_session(self, cursor: "psycopg.ClientCursor[Any]") -> None:
        def run(query: Query, **parameters: object) -> "psycopg.ClientCursor[Any]":
            return cursor.execute(query.sql(queries.DIALECT).encode(), parameters)

        info = cursor.connection.info
        if info.server_version < _OLDEST_SERVER * 10_000:
            raise StoreError(
                f"{self.address} runs PostgreSQL {info.server_version // 10_000}.",
                f"Use PostgreSQL {_OLDEST_SERVER} or later.",
            )
        if self._last_session:
            # The server may not have noticed that the last session is over, and keep its locks.
            run(queries.END_SESSION, **self._last_session)
        run(queries.CONFIGURE_SESSION)
        [(pid, started, self._server_started_at)] = run(queries.THIS_SESSION).fetchall()
        if pid != info.backend_pid:
            raise StoreError(
                f"{self.address} is a connection pooler, through which locks do not hold.",
                "Give CREWPOST_STORE the address of the server itself.",
            )
        self._last_session = {"pid": pid, "started": started}
        for key in self.lock_keys:
            # Another process's `is_taken` may have the lock for an instant.
            tries = (run(queries.TRY_LOCK, key=key).fetchall() for _ in range(_RELOCK_TRIES))
            if [(True,)] not in tries:
                self._has_lost_a_lock = True

    def _disconnect(self) -> None:
        if self._cursor:
            self._cursor.connection.close()
        self._cursor = None
