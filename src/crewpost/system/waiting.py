"""Waiting, in a thread or a command, for what another process does."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(look: Callable[[], T], seconds: float) -> T:
    """Returns the first true value that `look` gives, or its last value when the time is up."""
    deadline = time.monotonic() + seconds
    found = look()
    while not found and time.monotonic() < deadline:
        time.sleep(0.03)
        found = look()
    return found
