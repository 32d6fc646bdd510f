"""Being told, in a thread, the name of each file that is written in a folder."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol


class Watcher(Protocol):
    """A thread that watches one folder."""

    def is_alive(self) -> bool: ...

    def stop(self) -> None: ...


class InotifyWatcher(threading.Thread):
    """The watcher for Linux. watchdog would delay each event, to pair and to gather them."""

    def __init__(self, folder: str, written: Callable[[str], None]) -> None:
        from inotify_simple import INotify, flags

        super().__init__(daemon=True)
        self._written = written
        self._watch_removed = flags.IGNORED
        self._inotify = INotify()
        try:
            self._watch = self._inotify.add_watch(folder, flags.MODIFY | flags.MOVED_TO)
        except OSError:
            self._inotify.close()
            raise
        self.start()

    def run(self) -> None:
        with self._inotify:
            while True:
                for event in self._inotify.read():
                    # The watch is removed by `stop`, or when the folder is deleted.
                    if event.mask & self._watch_removed:
                        return
                    self._written(event.name)

    def stop(self) -> None:
        with suppress(OSError, ValueError):
            self._inotify.rm_watch(self._watch)


def portable_watcher(folder: str, written: Callable[[str], None]) -> Watcher:
    from watchdog.events import FileSystemEvent, FileSystemEventHandler
    from watchdog.observers import Observer

    class Handler(FileSystemEventHandler):
        """Passes on the name of each file that is written or renamed into place."""

        def on_modified(self, event: FileSystemEvent) -> None:
            written(os.path.basename(os.fsdecode(event.dest_path or event.src_path)))

        on_moved = on_modified

    observer = Observer()
    observer.schedule(Handler(), folder)
    observer.start()
    return observer


watch: Callable[[str, Callable[[str], None]], Watcher] = (
    InotifyWatcher if sys.platform == "linux" else portable_watcher
)
