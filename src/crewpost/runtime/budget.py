"""Caps on what a team spends. They count every run on every host, and only time starts anew."""

from crewpost.config.schema import Caps, TeamCaps
from crewpost.model.usage import Usage
from crewpost.system.clock import Clock
from crewpost.team.spending import Spending


class OverBudget(Exception):
    """No further turn may start."""


class Budget:
    """Holds a team's spending against its caps."""

    def __init__(self, spending: Spending, caps: TeamCaps, clock: Clock) -> None:
        self._spending = spending
        self._caps = caps
        self._clock = clock
        self._began = clock.monotonic()

    def spend(self, more: Usage) -> None:
        """Raises OverBudget for a turn that the caps have no room for."""

        def permit(used: Usage) -> None:
            if more.turns and (reason := reached("The team", self._caps, used)):
                raise OverBudget(reason)

        self._spending.add(more, permit)

    @property
    def out_of_time(self) -> str | None:
        if self._caps.time and self._clock.monotonic() - self._began >= self._caps.time:
            return f"The run reached its limit of {self._caps.time:g} s."
        return None

    @property
    def exhausted(self) -> str | None:
        """Which cap forbids another turn, if one does."""
        has_usage_cap = self._caps.cost or self._caps.tokens or self._caps.turns
        used = self._spending.total() if has_usage_cap else None
        return self.out_of_time or reached("The team", self._caps, used)


def reached(who: str, caps: Caps, used: Usage | None) -> str | None:
    if used is None:
        return None
    if caps.cost and (used.cost_usd or 0) >= caps.cost:
        limit = f"${caps.cost:g}"
    elif caps.tokens and used.tokens >= caps.tokens:
        limit = f"{caps.tokens:,} tokens"
    elif caps.turns and used.turns >= caps.turns:
        limit = f"{caps.turns:,} turns"
    else:
        return None
    return f"{who} reached its limit of {limit}. Raise the limit to go on."
