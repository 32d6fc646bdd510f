"""A process's one connection for notifications, shared by all who wait."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from crewpost.store.postgres import queries
from crewpost.store.postgres.address import Address

_READY_SECONDS = 3


class Listener:
    """Passes the server's notifications to those who wait, in a thread of its own."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._mutex = threading.Lock()
        self._subscribers: list[tuple[str, Callable[[str], None]]] = []
        self._thread: threading.Thread | None = None
        self._ready = threading.Event()

    @contextmanager
    def subscribe(self, schema: str, notify: Callable[[str], None]) -> Iterator[None]:
        subscriber = schema, notify
        with self._mutex:
            self._subscribers.append(subscriber)
            if self._thread is None:
                self._thread = threading.Thread(target=self._listen, daemon=True)
                self._thread.start()
        self._ready.wait(_READY_SECONDS)
        try:
            yield
        finally:
            with self._mutex:
                self._subscribers.remove(subscriber)

    def _listen(self) -> None:
        # While the server is away, each waiter's own slow poll stands in.
        while True:
            with suppress(psycopg.Error), self._address.connect() as connection:
                connection.execute(queries.LISTEN.sql(queries.DIALECT).encode())
                self._ready.set()
                for notice in connection.notifies():
                    schema, _, name = notice.payload.partition(" ")
                    with self._mutex:
                        for wanted, notify in self._subscribers:
                            if wanted == schema:
                                notify(name)
            time.sleep(0.5)
