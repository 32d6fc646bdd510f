"""Named locks that hold across hosts."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from crewpost.errors import StoreError
from crewpost.store.postgres import queries
from crewpost.store.postgres.connection import Connection, ConnectionLost

# `is_taken` has a lock for an instant, and the server needs a moment to notice a process's death.
_PAUSES_BETWEEN_TRIES = (0.01, 0.04, 0)


class PostgresLocks:
    """One team's advisory locks, which the connection takes again whenever it reconnects."""

    def __init__(self, connection: Connection, folded_team_name: str) -> None:
        self._connection = connection
        self._team = folded_team_name

    def take(self, name: str) -> AbstractContextManager[object] | None:
        key = self._key(name)
        for pause in _PAUSES_BETWEEN_TRIES:
            if self._try(key):
                return self._released_afterwards(key)
            time.sleep(pause)
        return None

    def is_taken(self, name: str) -> bool:
        key = self._key(name)
        if key in self._connection.lock_keys:
            return True
        return self._connection.fetch(queries.IS_LOCKED, key=key) == [(True,)]

    def _try(self, key: int) -> bool:
        with self._connection.mutex:
            # The server would let a session take its own lock a second time.
            if key in self._connection.lock_keys:
                return False
            is_ours = self._connection.fetch(queries.TRY_LOCK, key=key) == [(True,)]
            if is_ours:
                self._connection.lock_keys.add(key)
            return is_ours

    @contextmanager
    def _released_afterwards(self, key: int) -> Iterator[None]:
        try:
            yield
        finally:
            with self._connection.mutex, suppress(ConnectionLost, StoreError):
                self._connection.lock_keys.discard(key)
                if self._connection.is_connected:
                    self._connection.send(self._connection.bind(queries.UNLOCK, key=key))

    def _key(self, name: str) -> int:
        """A positive number that fits into a BIGINT."""
        digest = hashlib.sha256(f"{self._team}/{name}".encode()).digest()
        return int.from_bytes(digest[:8]) >> 1
