"""What model calls cost, for agents that report only their tokens."""

from typing import NamedTuple

from crewpost.backends.base import Usage

_MILLION = 1_000_000


class Price(NamedTuple):
    """What the user says that a model costs, in US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float

    def of(self, usage: Usage) -> float:
        uncached = usage.input_tokens - usage.cache_read_tokens
        dollars = (
            uncached * self.input
            + usage.cache_read_tokens * self.cached_input
            + usage.output_tokens * self.output
        )
        return dollars / _MILLION


def is_listed(model: str) -> bool:
    return list_price(Usage(model=model)) is not None


def list_price(usage: Usage, calls: int = 1) -> float | None:
    """The cost at the vendor's published prices, or None for a model that is not listed.

    Some prices rise with the size of a request, so a sum is priced as `calls` equal requests.
    """
    if not usage.model:
        return None
    import genai_prices  # Its tables take a while to load, and only a run of models needs them.

    average = genai_prices.Usage(
        input_tokens=usage.input_tokens // calls,
        output_tokens=usage.output_tokens // calls,
        cache_read_tokens=usage.cache_read_tokens // calls,
        cache_write_tokens=usage.cache_write_tokens // calls,
    )
    # A gateway names a model with its vendor, as in "openai/gpt-5".
    model = usage.model.rpartition("/")[2]
    try:
        return float(genai_prices.calc_price(average, model).total_price) * calls
    except (LookupError, ValueError):
        return None
