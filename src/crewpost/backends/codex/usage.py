"""The tokens of each model call that Codex makes."""

from crewpost.backends.base import Host, Usage
from crewpost.model.jsontext import Record


class UsageReporter:
    """Reports the model calls of one Codex thread to its host."""

    def __init__(self, host: Host) -> None:
        self.model: str | None = None
        self._host = host
        self._total: Record | None = None

    def updated(self, token_usage: Record) -> None:
        """Takes the `tokenUsage` of a `thread/tokenUsage/updated`."""
        # Codex repeats its last count whenever it hears of a rate limit.
        if token_usage["total"] == self._total:
            return
        self._total = token_usage["total"]
        last = token_usage["last"]
        call = Usage(
            input_tokens=last["inputTokens"],
            output_tokens=last["outputTokens"],
            model=self.model,
            cache_read_tokens=last.get("cachedInputTokens") or 0,
            cache_write_tokens=last.get("cacheWriteInputTokens") or 0,
        )
        self._host.used(call)
