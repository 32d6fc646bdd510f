"""File notifications for a folder of JSON files, shared by all who wait on it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crewpost.system.notifications import Watcher


class FolderWatch:
    """Tells its subscribers of each write in one folder. It starts with the first subscriber."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._mutex = threading.Lock()
        self._listeners: list[Callable[[str], None]] = []
        self._watcher: Watcher | None = None

    @contextmanager
    def subscribe(self, notify: Callable[[str], None]) -> Iterator[None]:
        """`notify` gets the stem of each file that is written."""
        with self._mutex:
            if not (self._watcher and self._watcher.is_alive()):
                from crewpost.system import notifications

                # If the folder is missing, or no watch is left, the waiter's slow poll stands in.
                with suppress(OSError):
                    self._watcher = notifications.watch(self._folder, self._written)
            self._listeners.append(notify)
        try:
            yield
        finally:
            with self._mutex:
                self._listeners.remove(notify)

    def close(self) -> None:
        # In a child that was forked since, the watcher's thread is not alive.
        if self._watcher and self._watcher.is_alive():
            self._watcher.stop()
        self._watcher = None

    def _written(self, name: str) -> None:
        if name.endswith(".json"):
            with self._mutex:
                for notify in self._listeners:
                    notify(name.removesuffix(".json"))
