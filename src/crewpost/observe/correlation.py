"""Pairs each call with its result, which comes in a later line."""

from collections.abc import Callable

from crewpost.observe.recognizer import Call


class Buffer:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.pending: dict[str, tuple[Call, float]] = {}
        """Oldest first."""

    def add(self, call: Call) -> None:
        self.pending.pop(call.id, None)
        self.pending[call.id] = call, self._clock()

    def take(self, call_id: str) -> Call | None:
        found = self.pending.pop(call_id, None)
        return found[0] if found else None

    def flush(self, max_age: float) -> int:
        """Returns how many calls were given up."""
        oldest, before = self._clock() - max_age, len(self.pending)
        while self.pending and (first := next(iter(self.pending.values())))[1] < oldest:
            del self.pending[first[0].id]
        return before - len(self.pending)
