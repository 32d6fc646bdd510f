"""A member's wait for its model's provider: at a usage limit, or in an outage."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

from crewpost.backends.base import Unavailable
from crewpost.config.members import MemberSpec
from crewpost.model import stamps
from crewpost.model.causes import Cause
from crewpost.model.events.members import MemberHeldUp
from crewpost.model.records import MemberState
from crewpost.runtime.backoff import Backoff
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.job import MemberFailed

_PATIENCE_SECONDS = 24 * 3600
"""How long a member goes on trying while the provider names no end."""
_LONG_SECONDS = 60
"""The user is told of a wait that is at least this long."""
_AFTER_RESET_SECONDS = (2, 15)
"""The provider's clock may lag ours, and members should not all call at once."""
_LOOK_SECONDS = 1
_TITLES = {Cause.USAGE_LIMIT: "Usage limit", Cause.OUTAGE: "Provider outage"}


class Wait(NamedTuple):
    """Why a model cannot be used, and when it is to be tried again."""

    cause: Cause
    until: float
    said: str
    """The provider's own words."""

    def describe(self) -> str:
        until = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.until))
        return f"{_TITLES[self.cause]}, waiting until {until}. {self.said}"


class Account:
    """The members that reach one model through one login, and so share its usage limit."""

    def __init__(self) -> None:
        self.limit: Wait | None = None
        self.on_limit: list[Callable[[], None]] = []

    @staticmethod
    def key_of(spec: MemberSpec) -> tuple[object, ...]:
        """A command may choose another login, and some limits are for one model."""
        return spec.backend, tuple(spec.settings.command or ()), spec.settings.model

    def reach_limit(self, limit: Wait) -> None:
        self.limit = limit
        for notify in self.on_limit:
            notify()


class ProviderWait:
    """Keeps one member from calling its model while that cannot succeed."""

    def __init__(
        self, context: WorkerContext, account: Account, on_change: Callable[[], None]
    ) -> None:
        self.account = account
        self._context = context
        self._clock = context.run.clock
        self._on_change = on_change
        self._backoff = Backoff(2, 300, jitter=0.5)
        self._failing_since: float | None = None
        self._has_told_user = False
        self._own: Wait | None = None
        self._skipped_limit: Wait | None = None
        self._was_skipped = False
        self._after_reset = random.uniform(*_AFTER_RESET_SECONDS)

    @property
    def current(self) -> Wait | None:
        """The member's own pause or its account's limit, whichever ends later."""
        waits = [self._own] if self._own else []
        limit = self.account.limit
        if limit and limit is not self._skipped_limit:
            waits.append(limit._replace(until=limit.until + self._after_reset))
        latest = max(waits, key=lambda wait: wait.until, default=None)
        return latest if latest and latest.until > self._clock.now() else None

    @property
    def gives_way(self) -> bool:
        """Whether others should take the member's work. A short outage is not worth that."""
        wait = self.current
        return wait is not None and (wait.cause is Cause.USAGE_LIMIT or self._is_long(wait))

    @property
    def is_failing(self) -> bool:
        """The member's last try has failed, and the provider has not said until when."""
        return self._failing_since is not None

    def begin(self, fault: Unavailable) -> None:
        """Raises MemberFailed if the member has waited long enough."""
        now = self._clock.now()
        self._own = Wait(fault.cause, now + self._backoff.next_pause(), str(fault))
        if fault.until and fault.until > now:
            self._failing_since = None
            self.account.reach_limit(Wait(fault.cause, fault.until, str(fault)))
        elif self._failing_since is None:
            self._failing_since = now
        elif now - self._failing_since > _PATIENCE_SECONDS:
            raise MemberFailed(fault.cause, f"The model could not be used for a day. {fault}")

        wait, spec = self.current or self._own, self._context.spec
        if spec.read_only and self._length(wait) > spec.timeout:
            # The user who has asked a question is waiting for the answer.
            raise MemberFailed(fault.cause, f"The model cannot be used in time. {fault}")
        if self._is_long(wait) and not self._has_told_user:
            self._has_told_user = True
            until = stamps.iso(wait.until)
            self._context.record(MemberHeldUp(cause=wait.cause, until=until, text=wait.describe()))

    async def sit_out(self) -> bool:
        """Waits until the model may be tried, or a cap forbids that. True if `skip` ended it."""
        context = self._context
        if self.current is None:
            return False
        self._on_change()
        with context.limit.paused():
            # Many short sleeps end on time even if the machine is suspended in between.
            while (wait := self.current) and not context.exhausted:
                context.activity.enter(MemberState.RESTING, wait.describe(), wait.cause, wait.until)
                await self._clock.sleep(min(wait.until - self._clock.now(), _LOOK_SECONDS))
        context.activity.enter(MemberState.BUSY if context.job else MemberState.IDLE)
        was_skipped, self._was_skipped = self._was_skipped, False
        return was_skipped

    def skip(self) -> None:
        """The user or the lead wants the member now, and may know that the limit is lifted."""
        self._own = None
        self._skipped_limit = self.account.limit
        self._was_skipped = True

    def model_answered(self) -> None:
        self._backoff.reset()
        self._failing_since = None
        self._has_told_user = False
        if self.account.limit is self._skipped_limit:
            self.account.limit = None

    def _is_long(self, wait: Wait) -> bool:
        return self._length(wait) >= _LONG_SECONDS

    def _length(self, wait: Wait) -> float:
        return wait.until - (self._failing_since or self._clock.now())
