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

    @classmethod
    def of_calls(cls, input_tokens: int, output_tokens: int, cost_usd: float | None) -> "Usage":
        unpriced = input_tokens + output_tokens if cost_usd is None else 0
        return cls(0, input_tokens, output_tokens, cost_usd, unpriced)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, more: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, more.cost_usd) if cost is not None]
        return self.replace(
            turns=self.turns + more.turns,
            input_tokens=self.input_tokens + more.input_tokens,
            output_tokens=self.output_tokens + more.output_tokens,
            cost_usd=sum(costs) if costs else None,
            unpriced_tokens=self.unpriced_tokens + more.unpriced_tokens,
        )

    def to_json(self) -> Record:
        return {
            "turns": self.turns,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost_usd": self.cost_usd,
            "unpriced_tokens": self.unpriced_tokens,
        }


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """None if no model was used at all."""
    summed = None
    for usage in usages:
        if usage is not None:
            summed = usage if summed is None else summed.plus(usage)
    return summed


def as_json(usage: Usage | None) -> Record | None:
    return None if usage is None else usage.to_json()
