"""Counts, times and costs in words."""

from crewpost.model.jsontext import Record


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 172_800 else f"{seconds / 86_400:.0f} days"


def usage(used: Record) -> str:
    if used["cost_usd"] is None:
        cost = "cost unknown"
    else:
        bound = "at least " if used["unpriced_tokens"] else ""
        mark = " (estimated)" if used["cost_is_estimate"] else ""
        cost = f"{bound}${used['cost_usd']:.4f}{mark}"
    cached = f" ({used['cached_tokens']:,} cached)" if used["cached_tokens"] else ""
    tokens = f"{used['input_tokens']:,} tokens in{cached}, {used['output_tokens']:,} out"
    return f"{counted(used['turns'], 'turn')}, {tokens}, {cost}"
