"""The time in which an agent retries a failing model call by itself."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

from crewpost.model.causes import Cause
from crewpost.model.records import MemberState
from crewpost.runtime.worker.activity import ActivityReporter
from crewpost.runtime.worker.time_limit import TimeLimit
from crewpost.system.clock import Clock

_LONGEST_SECONDS = 300
"""Codex waits for the network without end, where the run would hand the task to another member."""


class AgentRetries:
    """Keeps an agent's own retries from counting against its task's time limit."""

    def __init__(self, clock: Clock, limit: TimeLimit, activity: ActivityReporter) -> None:
        self.given_up: str | None = None
        """The last error, once the agent has retried for too long and its turn is being ended."""
        self._clock = clock
        self._limit = limit
        self._activity = activity
        self._pause = ExitStack()
        self._since: float | None = None
        self._reason = ""
        self._last_progress = 0.0

    def begin_turn(self) -> None:
        self.given_up = None
        self.note_progress()

    def note_retry(self, reason: str | None) -> None:
        self._reason = f"The agent is retrying its model: {reason}"
        if self._since is None and self._activity.current.state is MemberState.BUSY:
            self._since = self._clock.monotonic()
            self._pause.enter_context(self._limit.paused())
            self._activity.enter(MemberState.BUSY, self._reason, Cause.OUTAGE)

    def note_progress(self) -> None:
        self._last_progress = asyncio.get_running_loop().time()
        if self._since is not None:
            self._since = None
            self._pause.close()
            self._activity.enter(MemberState.BUSY)

    def refund_time(self) -> None:
        """Gives back the time of a failed call, since Gemini retries without telling."""
        self._limit.extend(asyncio.get_running_loop().time() - self._last_progress)

    def end_if_overdue(self, interrupt: Callable[[], None]) -> None:
        if self._since is not None and self._clock.monotonic() - self._since > _LONGEST_SECONDS:
            self.given_up = self._reason
            interrupt()
