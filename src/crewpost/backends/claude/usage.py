"""The tokens and the cost of Claude Code's model calls.

The stream tells the tokens of each call, but no cost. It also leaves out the answers of subagents
and the calls that Claude Code makes for itself. Claude Code's own totals correct all that.
"""

from collections import Counter

from crewpost.backends.base import Host, Usage
from crewpost.model.jsontext import Record

_SYNTHETIC = "<synthetic>"
"""The model of a message that Claude Code has written itself, such as an error."""
_SUMMED = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_COST = "costUSD"


class UsageReporter:
    """Reports the usage of one Claude Code process to its host."""

    def __init__(self, host: Host) -> None:
        self.has_unbilled_calls = False
        self._host = host
        self._streaming: Record | None = None
        self._seen: set[str] = set()
        self._session_total: Counter[str] = Counter()
        """Claude Code's total for the session, as far as it has been billed."""
        self._billed_in_turn: Counter[str] = Counter()

    def streamed(self, event: Record) -> None:
        match event["type"]:
            case "message_start":
                self.end_stream()
                self._streaming = event["message"]
                self._seen.add(event["message"]["id"])
                self.has_unbilled_calls = True
            case "message_delta" if self._streaming:
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n}
                self._streaming["usage"] = (self._streaming.get("usage") or {}) | counts
            case "message_stop":
                self.end_stream()

    def end_stream(self) -> None:
        message, self._streaming = self._streaming, None
        if message:
            self._report(message)

    def said(self, message: Record) -> None:
        """Counts a message that was not streamed. Each block of a message comes by itself."""
        if message["id"] not in self._seen and message.get("model") != _SYNTHETIC:
            self._seen.add(message["id"])
            self._report(message)

    def resume_from(self, models: Record) -> None:
        """A resumed session may go on from its earlier total, which has been billed."""
        self._session_total = _summed(models)

    def bill_so_far(self, models: Record) -> None:
        """Takes the session's totals by model, in the middle of a turn."""
        total = _summed(models)
        added = total - self._session_total
        self._session_total = total
        self._billed_in_turn += added
        self._bill(added)

    def bill_turn(self, result: Record) -> None:
        self.end_stream()
        # After a resume, `total_cost_usd` starts at 0 or where it was, by how the process ended.
        models = result.get("model_usage_since_last_result")
        if models is not None:
            self._bill(_summed(models) - self._billed_in_turn)
        self._session_total = _summed(result.get("modelUsage") or {})
        self._billed_in_turn = Counter()
        self._seen.clear()
        self.has_unbilled_calls = False

    def _report(self, message: Record) -> None:
        counts = message.get("usage") or {}
        read = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        call = Usage(
            input_tokens=(counts.get("input_tokens") or 0) + read + written,
            output_tokens=counts.get("output_tokens") or 0,
            model=message.get("model"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        self.has_unbilled_calls = True
        self._host.used(call)

    def _bill(self, counts: Counter[str]) -> None:
        read, written = counts["cacheReadInputTokens"], counts["cacheCreationInputTokens"]
        total = Usage(
            input_tokens=counts["inputTokens"] + read + written,
            output_tokens=counts["outputTokens"],
            cost_usd=counts[_COST],
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        self._host.billed([total])


def _summed(models: Record) -> Counter[str]:
    total: Counter[str] = Counter()
    for counts in models.values():
        total.update({name: counts.get(name) or 0 for name in (*_SUMMED, _COST)})
    return total
