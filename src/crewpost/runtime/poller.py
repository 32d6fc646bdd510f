"""Which inboxes may have changed, so that only those are read."""

import asyncio
from collections.abc import Callable

from crewpost.runtime.worker.inbox import Inbox
from crewpost.team.team import Team


class Poller:
    """Watches the inboxes of a run's members."""

    def __init__(self, team: Team, on_change: Callable[[], None]) -> None:
        self._team = team
        self._on_change = on_change
        self._inboxes: dict[str, Inbox] = {}
        self._maybe_changed: set[str] = set()

    def add(self, name: str, inbox: Inbox) -> None:
        inbox.open()
        self._inboxes[name] = inbox
        self._maybe_changed.add(name)

    def remove(self, name: str) -> None:
        self._inboxes.pop(name).close()
        self._maybe_changed.discard(name)

    async def watch(self) -> None:
        """Notes which inboxes change, until this coroutine is cancelled."""
        loop = asyncio.get_running_loop()

        def notify(name: str) -> None:
            if name in self._inboxes:
                loop.call_soon_threadsafe(self._note, name)
            elif not name:
                loop.call_soon_threadsafe(self._on_change)

        with self._team.mail.watch_all(notify):
            self.mark_all_changed()
            self._on_change()
            await loop.create_future()

    def mark_all_changed(self) -> None:
        self._maybe_changed.update(self._inboxes.keys() & self._team.mail.inboxes_with_mail())

    def poll(self) -> bool:
        """Reads the inboxes that may have changed, and returns whether any control took effect."""
        found = False
        while self._maybe_changed:
            if self._inboxes[self._maybe_changed.pop()].poll():
                found = True
        return found

    def _note(self, name: str) -> None:
        if name in self._inboxes:
            self._maybe_changed.add(name)
            self._on_change()
