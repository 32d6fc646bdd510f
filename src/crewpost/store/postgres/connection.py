"""A process's one connection to the server, which it makes again when it drops."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg

from crewpost.errors import BadInput, StoreError
from crewpost.store.postgres.address import Address

_BRIEF_PATIENCE = 3.0
_CLOCK_SECONDS = 5.0
_OLDEST_SERVER = 14
TAKE_LOCK = "SELECT pg_try_advisory_lock(%s)"

# The server ends a session that has fallen silent, and so frees its locks.
_SESSION = (
    "SET idle_in_transaction_session_timeout = '15s'; SET tcp_user_timeout = 6000;"
    "SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;"
    "SET idle_session_timeout = 0;"
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off';"
    "SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;"
    # A queue's statistics are always out of date, and a scan of it reads every dead row.
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;"
    "SELECT pid, backend_start::text, extract(epoch FROM pg_postmaster_start_time())::float8"
    " FROM pg_stat_activity WHERE pid = pg_backend_pid()"
)


class Dropped(Exception):
    """The connection ended, and with it any open transaction."""


class Unreachable(StoreError):
    """No connection could be made in time."""


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.patience: Callable[[float], bool] = lambda waited: waited < _BRIEF_PATIENCE
        """Whether to go on trying after so many seconds."""
        self.on_return: Callable[[float], None] = lambda waited: None
        self.has_catalog = False
        self._forget()
        os.register_at_fork(after_in_child=self._let_go)

    def _let_go(self) -> None:
        """A forked child must not use its parent's connection, end it, or keep it open."""
        if self._connection and not self._connection.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._connection.fileno(), inheritable=False)
        self._forget()

    def _forget(self) -> None:
        self.mutex = threading.RLock()
        self.locks: dict[int, bool] = {}
        """Whether each is vital."""
        self.generation = 0
        """How many connections there have been."""
        self.writer = os.urandom(8).hex()
        self._connection: psycopg.Connection[Any] | None = None
        self._open_cursor: psycopg.ClientCursor[Any] | None = None
        self._backend: list[object] = []
        self._lost_seat = False
        self._offset = self._measured_at = self._server_started = self._returned_at = 0.0

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def bind(self, sql: str, parameters: Sequence[object]) -> str:
        try:
            return self._cursor().mogrify(sql, parameters)
        except (psycopg.DataError, UnicodeEncodeError):
            raise BadInput("A name holds a NUL, or is not valid Unicode.", "Remove that.") from None

    def send(self, sql: str) -> list[Any]:
        """The rows of the last statement. Raises Dropped."""
        cursor = self._cursor()
        try:
            cursor.execute(sql.encode())
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            if cursor.connection.closed:
                self._drop()
                raise Dropped from None
            remedy = "Check the server's log, its disk, and that the role may create schemas."
            raise StoreError(
                f"{self.address} refused: {str(error).splitlines()[0]}.", remedy
            ) from None

    def ask(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """For a statement that is harmless to repeat, outside any transaction."""
        with self.mutex:
            while True:
                with suppress(Dropped):
                    return self.send(self.bind(sql, parameters))

    def abort(self) -> None:
        connection = self._connection
        if connection and connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            try:
                connection.execute("ROLLBACK")
            except psycopg.Error:
                self._drop()

    def now(self) -> float:
        """The server's clock."""
        if abs(time.time() - self._measured_at) > _CLOCK_SECONDS:
            [(theirs,)] = self.ask("SELECT extract(epoch FROM clock_timestamp())::float8")
            self._measured_at = time.time()
            self._offset = theirs - self._measured_at
        return time.time() + self._offset

    def reachable_since(self) -> float:
        self.now()
        return max(self._server_started, self._returned_at and self._returned_at + self._offset)

    def _cursor(self) -> "psycopg.ClientCursor[Any]":
        if self._lost_seat:
            raise StoreError(
                "While this process was cut off, another took its place.", "Let that one go on."
            )
        if self._open_cursor is None:
            self._open_cursor = psycopg.ClientCursor(self._connect())
        return self._open_cursor

    def _connect(self) -> "psycopg.Connection[Any]":
        began = time.monotonic()
        while True:
            try:
                self._connection = connection = self.address.connect()
                self._begin_session(connection)
                break
            except psycopg.OperationalError as error:
                self._drop()
                said = " ".join(str(error).split())[:400]
                refused = "authentication failed" in said or "does not exist" in said
                if refused or not self.patience(time.monotonic() - began):
                    remedy = "Check CREWPOST_STORE, and that the server is up."
                    raise Unreachable(
                        f"{self.address} cannot be reached: {said}.", remedy
                    ) from None
                time.sleep(0.2)
            except psycopg.ProgrammingError as error:
                self._drop()
                raise BadInput(f"CREWPOST_STORE is wrong: {error}.", "Fix it.") from None
            except StoreError:
                self._drop()
                raise
        self.generation += 1
        if self.generation > 1:
            self._returned_at = time.time()
            self.on_return(time.monotonic() - began)
        return self._cursor().connection if self._lost_seat else connection

    def _begin_session(self, connection: "psycopg.Connection[Any]") -> None:
        if connection.info.server_version < _OLDEST_SERVER * 10_000:
            raise StoreError(
                f"{self.address} is too old.", f"Use PostgreSQL {_OLDEST_SERVER} or later."
            )
        if self._backend:  # it may not have noticed that we are gone, and hold our locks still
            connection.execute(
                "SELECT pg_terminate_backend(pid, 3000) FROM pg_stat_activity"
                " WHERE pid = %s AND backend_start::text = %s",
                self._backend,
            )
        cursor = connection.execute(_SESSION)
        while cursor.nextset():
            pass
        pid, began, self._server_started = cursor.fetchall()[0]
        if pid != connection.info.backend_pid:
            raise StoreError(
                f"{self.address} is a connection pooler, through which locks do not hold.",
                "Give the address of the server itself.",
            )
        self._backend = [pid, began]
        for seat, vital in self.locks.items():
            tries = (connection.execute(TAKE_LOCK, [seat]).fetchall()[0][0] for _ in range(20))
            self._lost_seat |= not any(tries) and vital

    def _drop(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._open_cursor = None
