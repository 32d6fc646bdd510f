"""How long to wait before trying again."""

import random


class Backoff:
    """Pauses that double with each failure in a row."""

    def __init__(self, first: float, longest: float, *, jitter: float = 0) -> None:
        """`jitter` is the share by which a pause may be shortened, so that members spread out."""
        self.failures = 0
        self._first = first
        self._longest = longest
        self._jitter = jitter
        self._pause = first

    def next_pause(self) -> float:
        """Counts a failure, and returns how many seconds to wait."""
        self.failures += 1
        pause, self._pause = self._pause, min(self._pause * 2, self._longest)
        return pause * (1 - self._jitter * random.random())

    def reset(self) -> None:
        self.failures = 0
        self._pause = self._first
