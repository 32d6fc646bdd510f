"""Watches the members' inboxes. Control takes effect at once; chat waits for a free member."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from crewpost.protocol.envelope import Message
from crewpost.runtime.desk import Desk
from crewpost.store.contract import Delivery
from crewpost.team.requests import ANSWER_TYPES
from crewpost.team.team import Team

# The board, not the notice, says who has which task, so a repeated assignment reopens nothing.
_CONTROL = ANSWER_TYPES | {"task_assignment"}


def _is_control(message: Message) -> bool:
    return message.kind in _CONTROL


class Poller:
    def __init__(self, team: Team, desks: list[Desk], on_change: Callable[[], None]) -> None:
        self._team = team
        self._desks = {desk.name: desk for desk in desks}
        self._on_change = on_change
        self._changed = set(self._desks)
        self._has_chat: set[str] = set()

    @contextmanager
    def consuming(self) -> Iterator[None]:
        with ExitStack() as seats:
            for name in self._desks:
                seats.enter_context(self._team.mail.consume(name))
            yield

    async def watch(self) -> None:
        """Until cancelled."""
        loop = asyncio.get_running_loop()

        def notify(name: str) -> None:
            if name in self._desks:
                loop.call_soon_threadsafe(self._note, name)

        with self._team.store.inboxes.watch(notify):
            self.suspect_all()
            self._on_change()
            await loop.create_future()

    def suspect_all(self) -> None:
        self._changed.update(self._desks)

    def poll(self) -> bool:
        """Apply control in the inboxes that may have changed. Returns whether there was any."""
        found = False
        while self._changed:
            found |= self._poll(self._changed.pop())
        return found

    def has_chat(self, name: str) -> bool:
        return name in self._has_chat

    def take_chat(self, name: str) -> Delivery:
        # Notifications lag, and mail sent by a blocker's last act belongs with the next task.
        self._poll(name)
        if name not in self._has_chat:
            return Delivery([], [])
        return self._team.mail.take(name, lambda message: not _is_control(message))

    def _poll(self, name: str) -> bool:
        self._changed.discard(name)
        unread = self._team.mail.peek(name)
        if all(map(_is_control, unread)):
            self._has_chat.discard(name)
        else:
            self._has_chat.add(name)
        if not any(map(_is_control, unread)):
            return False
        self._team.mail.acknowledge(name, self._team.mail.take(name, _is_control))
        self._desks[name].collect_answers()
        return True

    def _note(self, name: str) -> None:
        self._changed.add(name)
        self._on_change()
