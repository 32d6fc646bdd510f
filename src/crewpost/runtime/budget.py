"""Caps on what a team spends. They count every run on every host, and only time starts anew."""

from crewpost.config.schema import Caps, TeamCaps
from crewpost.model.usage import Usage
from crewpost.system.clock import Clock
from crewpost.team.spending import Spending


class OverBudget(Exception):
    """A cap has been reached, so no further turn may start."""


class Budget:
    """Holds a team's spending against its caps."""

    def __init__(self, spending: Spending, caps: TeamCaps, clock: Clock) -> None:
        self.caps = caps
        self._spending = spending
        self._clock = clock
        self._began = clock.monotonic()

    def spend(self, more: Usage) -> None:
        """Raises OverBudget for a turn that the caps have no room for."""

        def permit(used: Usage) -> None:
            if more.turns > 0 and (reason := reached("The team", self.caps, used)):
                raise OverBudget(reason)

        self._spending.add(more, permit)

    @property
    def out_of_time(self) -> str | None:
        if self.caps.time and self._clock.monotonic() - self._began >= self.caps.time:
            return f"The run reached its limit of {self.caps.time:g} s."
        return None

    @property
    def exhausted(self) -> str | None:
        """Which cap forbids another turn, if one does."""
        return self.out_of_time or reached("The team", self.caps, self._used())

    @property
    def is_spent(self) -> bool:
        return is_spent(self.caps, self._used())

    def _used(self) -> Usage | None:
        has_usage_cap = self.caps.cost or self.caps.tokens or self.caps.turns
        return self._spending.total() if has_usage_cap else None


def reached(who: str, caps: Caps, used: Usage | None) -> str | None:
    """The sentence that tells which of the caps has been reached, if one has."""
    if used is None:
        return None
    limit = _spent_limit(caps, used)
    if limit is None and caps.turns and used.turns >= caps.turns:
        limit = f"{caps.turns:,} turns"
    return f"{who} reached its limit of {limit}. Raise the limit to go on." if limit else None


def is_spent(caps: Caps, used: Usage | None) -> bool:
    """Whether the cap on cost or on tokens has been reached."""
    return used is not None and _spent_limit(caps, used) is not None


def _spent_limit(caps: Caps, used: Usage) -> str | None:
    if caps.cost and (used.cost_usd or 0) >= caps.cost:
        return f"${caps.cost:g}"
    if caps.tokens and used.tokens >= caps.tokens:
        return f"{caps.tokens:,} tokens"
    return None
