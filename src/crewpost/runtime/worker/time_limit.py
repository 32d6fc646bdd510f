"""A time limit that stands still while a member waits for a user."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class TimeLimit:
    """The time that is left for a member's job."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._left = 0.0
        self._pauses = 0

    @asynccontextmanager
    async def of(self, seconds: float) -> AsyncIterator[None]:
        """Cancels its block, and raises TimeoutError, once the seconds have been used."""
        self._left = seconds
        try:
            async with asyncio.timeout(None if self._pauses else seconds) as self._timeout:
                yield
        finally:
            self._timeout = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        self._pauses += 1
        deadline = self._deadline
        if deadline is not None:
            self._left = deadline - now()
            self._move(None)
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._move(now() + self._left)

    def extend(self, seconds: float) -> None:
        if self._deadline:
            self._move(self._deadline + seconds)

    def expire(self) -> None:
        self._move(0)

    @property
    def _deadline(self) -> float | None:
        return self._timeout.when() if self._timeout else None

    def _move(self, deadline: float | None) -> None:
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(deadline)
