"""Caps on what a team spends. They count every run, on every host; only time starts anew."""

import time

from crewpost.config.schema import Caps, TeamCaps
from crewpost.model.jsontext import Record
from crewpost.team import usage
from crewpost.team.team import Team


class OverBudget(Exception):
    """No further turn may start."""


class Budget:
    def __init__(self, team: Team, caps: TeamCaps) -> None:
        self._ledger = team.store.ledger
        self._caps = caps
        self._began = time.monotonic()

    def spend(self, more: Record) -> None:
        """Raises OverBudget for a turn that no cap has room for."""

        def add() -> None:
            used = self._ledger.fact("spent")
            if more.get("turns") and (reason := reached("The team", self._caps, used)):
                raise OverBudget(reason)
            self._ledger.set_fact("spent", "", usage.plus(used, more))

        self._ledger.attempt(add)

    @property
    def out_of_time(self) -> str | None:
        if self._caps.time and time.monotonic() - self._began >= self._caps.time:
            return f"The run reached its limit of {self._caps.time:g} s."
        return None

    @property
    def exhausted(self) -> str | None:
        counts = self._caps.cost or self._caps.tokens or self._caps.turns
        used = self._ledger.fact("spent") if counts else None
        return self.out_of_time or reached("The team", self._caps, used)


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
