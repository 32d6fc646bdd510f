"""What models have used. A cost that was not reported is unknown, and never zero."""

from collections.abc import Iterable

from crewpost.model.jsontext import Record
from crewpost.model.stored import Stored


class Usage(Stored, frozen=True):
    """Turns, tokens and cost, summed over any number of model calls."""

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    unpriced_tokens: int = 0
    """The tokens whose cost is unknown, and so is not part of `cost_usd`."""
    estimated_tokens: int = 0
    """The tokens whose cost comes from a price list, and not from the agent."""
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.input_tokens, self.output_tokens, self.cached_tokens

    def plus(self, more: "Usage") -> "Usage":
        return self._add(more, 1)

    def minus(self, less: "Usage") -> "Usage":
        return self._add(less, -1)

    def to_json(self) -> Record:
        return {
            "turns": self.turns,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cached_tokens": self.cached_tokens,
            "cost_usd": self.cost_usd,
            "cost_is_estimate": self.estimated_tokens > 0,
            "unpriced_tokens": self.unpriced_tokens,
        }

    def _add(self, other: "Usage", sign: int) -> "Usage":
        cost = self.cost_usd
        if other.cost_usd is not None:
            cost = (cost or 0) + sign * other.cost_usd
        return self.replace(
            turns=self.turns + sign * other.turns,
            input_tokens=self.input_tokens + sign * other.input_tokens,
            output_tokens=self.output_tokens + sign * other.output_tokens,
            cost_usd=cost,
            unpriced_tokens=self.unpriced_tokens + sign * other.unpriced_tokens,
            estimated_tokens=self.estimated_tokens + sign * other.estimated_tokens,
            cached_tokens=self.cached_tokens + sign * other.cached_tokens,
        )


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """None if no model was used at all."""
    summed = None
    for usage in usages:
        if usage is not None:
            summed = usage if summed is None else summed.plus(usage)
    return summed


def as_json(usage: Usage | None) -> Record | None:
    return None if usage is None else usage.to_json()
