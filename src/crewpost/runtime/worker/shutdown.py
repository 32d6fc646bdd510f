"""A member's side of a shutdown: it is asked, it answers, and the grace time has the last word."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from crewpost.errors import Conflict
from crewpost.model import flows
from crewpost.model.flows import Machine
from crewpost.team.team import Team


class Left(Exception):
    """The member has agreed to leave, or its grace time is over."""


class Shutdown:
    """The requests to leave that one member has had, and the time that it has left."""

    def __init__(self, team: Team, name: str) -> None:
        self._team = team
        self._name = name
        self._machine = Machine(flows.SHUTDOWN, flows.STAYING)
        self._unanswered: list[str] = []
        self._deadline: float | None = None
        self._timeout: asyncio.Timeout | None = None

    @property
    def state(self) -> str:
        return self._machine.state

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Cancels its block, and raises Left, when a grace time ends."""
        try:
            async with asyncio.timeout_at(self._deadline) as self._timeout:
                yield
        except TimeoutError:
            self._machine.make("expire")
            raise Left from None
        finally:
            self._timeout = None

    def ask(self, request_id: str, grace: float) -> bool:
        """Takes a request to leave. Returns False if the member has had that request before."""
        seen = request_id in self._unanswered or self._team.shutdowns.recorded(request_id)
        if seen or not self._machine.can("request"):
            return False
        self._machine.make("request")
        self._unanswered.append(request_id)
        deadline = asyncio.get_running_loop().time() + grace
        self._move(min(deadline, self._deadline or deadline))
        return True

    def answer(self, *, approve: bool, reason: str = "") -> None:
        overdue = self._timeout and self._timeout.expired()
        if self.state != flows.ASKED or overdue:
            raise Conflict("No request to shut down waits for your answer.", "End your turn.")
        self._machine.make("approve" if approve else "reject")
        if not approve:
            self._move(None)
        self._send(approve, reason)

    def conclude(self) -> None:
        """The member's processes are gone, so every request still open has been met."""
        self._send(True, "The member was ended before it answered.")

    def _send(self, approve: bool, reason: str) -> None:
        while self._unanswered:
            request_id = self._unanswered.pop()
            self._team.shutdowns.answer(self._name, request_id, approve=approve, reason=reason)

    def _move(self, deadline: float | None) -> None:
        self._deadline = deadline
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(deadline)
