"""File notifications for a folder of JSON files, shared by all who wait on it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver


class FolderWatch:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._mutex = threading.Lock()
        self._listeners: list[Callable[[str], None]] = []
        self._observer: BaseObserver | None = None

    @contextmanager
    def subscribe(self, notify: Callable[[str], None]) -> Iterator[None]:
        """`notify` gets the stem of each file that is written."""
        with self._mutex:
            if not (self._observer and self._observer.is_alive()):
                # Without notifications (no folder yet, or none left) the waiter's slow poll serves.
                with suppress(OSError):
                    self._observer = self._start()
            self._listeners.append(notify)
        try:
            yield
        finally:
            with self._mutex:
                self._listeners.remove(notify)

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer = None

    def dispatch(self, event: "FileSystemEvent") -> None:
        name = os.path.basename(os.fsdecode(event.dest_path or event.src_path))
        if name.endswith(".json"):
            with self._mutex:
                for notify in self._listeners:
                    notify(name.removesuffix(".json"))

    def _start(self) -> "BaseObserver":
        from watchdog import events
        from watchdog.observers import Observer

        observer = Observer()
        # Not creations: each write begins with a lock folder, and watchdog holds back a burst.
        wanted: list[type[FileSystemEvent]] = [events.FileModifiedEvent, events.FileMovedEvent]
        observer.schedule(self, self._folder, event_filter=wanted)  # type: ignore[arg-type]
        observer.start()
        return observer
