"""The coordination flows as tables of state, move and next state."""

from collections.abc import Mapping

from crewpost.errors import Conflict

Table = Mapping[tuple[str, str], str]

# A request for a tool, a host or a plan's approval is open until the ledger gives it an outcome.
OPEN = "open"
ALLOWED = "allowed"
DENIED = "denied"
TIMED_OUT = "timed out"
WITHDRAWN = "withdrawn"

# These are the member's side of a plan.
PLANNING = "planning"
SUBMITTED = "submitted"
WORKING = "working"
PLAN: Table = {
    (PLANNING, "submit"): SUBMITTED,
    (SUBMITTED, "submit"): SUBMITTED,
    (SUBMITTED, "reject"): PLANNING,
    (SUBMITTED, "approve"): WORKING,
    **{(state, "require"): PLANNING for state in (PLANNING, SUBMITTED, WORKING)},
    **{(state, "waive"): WORKING for state in (PLANNING, SUBMITTED, WORKING)},
}

# These are the member's side of a shutdown.
STAYING = "staying"
ASKED = "asked"
LEAVING = "leaving"
FORCED = "forced"
SHUTDOWN: Table = {
    (STAYING, "request"): ASKED,
    (ASKED, "request"): ASKED,
    (LEAVING, "request"): LEAVING,
    (ASKED, "reject"): STAYING,
    (ASKED, "approve"): LEAVING,
    (ASKED, "expire"): FORCED,
    (LEAVING, "expire"): FORCED,
}


class Machine:
    """The present state of one flow, which only the moves in its table can change."""

    def __init__(self, table: Table, state: str) -> None:
        self._table = table
        self.state = state

    def can(self, move: str) -> bool:
        return (self.state, move) in self._table

    def make(self, move: str) -> None:
        if not self.can(move):
            possible = ", ".join(each for state, each in self._table if state == self.state)
            raise Conflict(
                f"A member that is {self.state} cannot {move}.",
                f"The possible moves are: {possible or 'none'}.",
            )
        self.state = self._table[self.state, move]
