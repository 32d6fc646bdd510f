"""What models have used. A cost that was not reported is unknown, never zero."""

from collections.abc import Iterable

from crewpost.model.jsontext import Record

NOTHING: Record = {
    "turns": 0,
    "input_tokens": 0,
    "output_tokens": 0,
    "cost_usd": None,
    "unpriced_tokens": 0,
}


def plus(total: Record | None, more: Record) -> Record:
    summed = NOTHING | (total or {})
    if more.get("cost_usd") is None:
        more = more | {"unpriced_tokens": tokens(more)}
    for name in NOTHING:
        if more.get(name) is not None:
            summed[name] = (summed[name] or 0) + more[name]
    return summed


def total(usages: Iterable[Record | None]) -> Record | None:
    summed = None
    for more in filter(None, usages):
        summed = plus(summed, more)
    return summed


def tokens(used: Record) -> int:
    return int(used.get("input_tokens", 0) + used.get("output_tokens", 0))
