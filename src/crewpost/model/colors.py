"""The colours that tell members apart, under the names that Claude Code gives them."""

from collections import Counter
from collections.abc import Iterable

COLORS = ("blue", "green", "yellow", "purple", "orange", "pink", "cyan", "red")
"""In the order in which Claude Code hands them to teammates."""


def known(stated: object) -> str | None:
    """The colour that a file states, if it is one of `COLORS`."""
    return stated if isinstance(stated, str) and stated in COLORS else None


def least_used(in_use: Iterable[str | None]) -> str:
    counts = Counter(in_use)
    return min(COLORS, key=lambda color: counts[color])
