"""A process's one connection for notifications, shared by all who wait."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from crewpost.store.postgres.address import Address

CHANNEL = "crewpost"
_READY_SECONDS = 3


class Listener:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._mutex = threading.Lock()
        self._listeners: list[tuple[str, Callable[[str], None]]] = []
        self._thread: threading.Thread | None = None
        self._ready = threading.Event()

    @contextmanager
    def subscribe(self, schema: str, notify: Callable[[str], None]) -> Iterator[None]:
        with self._mutex:
            self._listeners.append(listener := (schema, notify))
            if self._thread is None:
                self._thread = threading.Thread(target=self._listen, daemon=True)
                self._thread.start()
        self._ready.wait(_READY_SECONDS)
        try:
            yield
        finally:
            with self._mutex:
                self._listeners.remove(listener)

    def _listen(self) -> None:
        # While it is away, the waiters' slow poll serves.
        while True:
            with suppress(psycopg.Error), self._address.connect() as connection:
                connection.execute(f"LISTEN {CHANNEL}")
                self._ready.set()
                for notice in connection.notifies():
                    schema, _, name = notice.payload.partition(" ")
                    with self._mutex:
                        for wanted, notify in self._listeners:
                            if wanted == schema:
                                notify(name)
            time.sleep(0.5)
