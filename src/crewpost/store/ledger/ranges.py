"""Lets one statement serve many rows, where their numbers are consecutive."""

from collections.abc import Iterable


def consecutive(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last number of each run: 1, 2, 3, 7 becomes (1, 3) and (7, 7)."""
    present = set(numbers)
    firsts = sorted(number for number in present if number - 1 not in present)
    lasts = sorted(number for number in present if number + 1 not in present)
    return list(zip(firsts, lasts, strict=True))
