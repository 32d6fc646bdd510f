"""Pairs each call with its result, which comes in a later line."""

from collections.abc import Callable

from crewpost.observe.recognizer import Call


class PendingCalls:
    """The calls whose results have not come yet."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.pending: dict[str, tuple[Call, float]] = {}
        """Each call with the time at which it was seen, oldest first."""

    def add(self, call: Call) -> None:
        self.pending.pop(call.id, None)
        self.pending[call.id] = call, self._clock()

    def take(self, call_id: str) -> Call | None:
        found = self.pending.pop(call_id, None)
        return found[0] if found else None

    def drop_older_than(self, max_age: float) -> None:
        oldest = self._clock() - max_age
        while self.pending:
            call, seen_at = next(iter(self.pending.values()))
            if seen_at >= oldest:
                break
            del self.pending[call.id]
