"""Caps on what a team spends. They count every run of the team; only time starts anew."""

import time

from crewpost.protocol.jsontext import Record
from crewpost.runtime.tables import Caps, TeamCaps
from crewpost.team import usage
from crewpost.team.team import Team


class OverBudget(Exception):
    """No further turn may start."""


class Budget:
    def __init__(self, team: Team, caps: TeamCaps) -> None:
        self._caps = caps
        self._began = time.monotonic()
        self._used = usage.total(each.usage for each in team.presence.activities().values())

    def spend(self, more: Record) -> None:
        self._used = usage.plus(self._used, more)

    @property
    def out_of_time(self) -> str | None:
        if self._caps.time and time.monotonic() - self._began >= self._caps.time:
            return f"The run reached its limit of {self._caps.time:g} s."
        return None

    @property
    def exhausted(self) -> str | None:
        return self.out_of_time or reached("The team", self._caps, self._used)


def reached(who: str, caps: Caps, used: Record | None) -> str | None:
    if used is None:
        return None
    if caps.cost and (used["cost_usd"] or 0) >= caps.cost:
        limit = f"${caps.cost:g}"
    elif caps.tokens and usage.tokens(used) >= caps.tokens:
        limit = f"{caps.tokens:,} tokens"
    elif caps.turns and used["turns"] >= caps.turns:
        limit = f"{caps.turns:,} turns"
    else:
        return None
    return f"{who} reached its limit of {limit}. Raise it to go on."
