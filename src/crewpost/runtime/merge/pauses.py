"""The times at which the merge queue merges nothing, because the user has to act."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from crewpost.model.attempt import CheckRun
from crewpost.model.events.tasks import QueuePaused
from crewpost.model.task import Task
from crewpost.runtime import commands
from crewpost.runtime.merge.entries import EntryKey, key_of
from crewpost.runtime.run import Run
from crewpost.vcs.team_branch import BranchCheckedOut

_RECHECK_SECONDS = 300.0
"""How long the queue waits before it tries a broken check again."""
_CHECKOUT_GRACE_SECONDS = 15.0
"""How long an idle run waits for the user to leave the team's branch."""


class _BrokenCheck(NamedTuple):
    """A check that used to pass fails on the team's branch itself."""

    reason: str
    since: float
    entries: frozenset[EntryKey]


class _CheckedOut(NamedTuple):
    """The user has the team's branch checked out."""

    reason: str
    since: float


class Pauses:
    """Begins the queue's pauses, tells the user of them, and sees when they are over."""

    def __init__(self, run: Run) -> None:
        assert run.project
        self._history = run.team.history
        self._branch = run.project.branch
        self._now = run.clock.monotonic
        self._pause: _BrokenCheck | _CheckedOut | None = None

    @property
    def reason(self) -> str | None:
        """None if the queue is not paused."""
        return self._pause.reason if self._pause else None

    @property
    def awaits_the_user(self) -> bool:
        """Whether the pause may well end in a moment, so that an idle run should wait for it."""
        if not isinstance(self._pause, _CheckedOut):
            return False
        return self._now() - self._pause.since < _CHECKOUT_GRACE_SECONDS

    def begin_for_check(self, failed: CheckRun, entries: Sequence[Task]) -> None:
        reason = (
            f"A check that used to pass now fails on {self._branch.name} itself, so no task is "
            f"charged for it. {commands.explain_check(failed)}\n"
            "Fix what the check needs, or commit a fix on your own branch."
        )
        self._begin(_BrokenCheck(reason, self._now(), frozenset(map(key_of, entries))))

    def begin_for_checkout(self, error: BranchCheckedOut) -> None:
        self._begin(_CheckedOut(str(error), self._now()))

    async def is_over(self, entries: Sequence[Task]) -> bool:
        if isinstance(self._pause, _BrokenCheck):
            # A new entry may be what makes the check pass again, and an accepted one needs none.
            has_new_entry = not self._pause.entries.issuperset(map(key_of, entries))
            return has_new_entry or self._now() - self._pause.since > _RECHECK_SECONDS
        place = await asyncio.to_thread(self._branch.repository.checked_out_in, self._branch.name)
        return place is None

    def end(self) -> None:
        self._pause = None

    def _begin(self, pause: _BrokenCheck | _CheckedOut) -> None:
        self._pause = pause
        self._history.record(QueuePaused(reason=pause.reason))
