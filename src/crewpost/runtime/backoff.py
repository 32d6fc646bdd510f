"""How long to wait before trying again, and when to stop trying."""


class Backoff:
    """Pauses that double with each failure in a row."""

    def __init__(self, first: float, longest: float, tries: int) -> None:
        self._first = first
        self._longest = longest
        self.tries = tries
        self._failures = 0

    def next_pause(self) -> float | None:
        """Count a failure. None once there have been `tries` in a row."""
        self._failures += 1
        if self._failures >= self.tries:
            return None
        return min(self._first * 2.0 ** (self._failures - 1), self._longest)

    def reset(self) -> None:
        self._failures = 0
