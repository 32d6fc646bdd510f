"""The tokens and the cost that an ACP agent reports."""

from crewpost.backends.base import Host, Usage
from crewpost.model.jsontext import Record


class UsageMeter:
    """Reports the usage of one agent process to its host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._cost: float | None = None
        self._cost_reported = 0.0
        self._prompt_tokens = 0

    def session_opened(self, session: str, reply: Record) -> None:
        """Takes the reply to `session/new` or `session/load`, which may name the model."""

    def tool_called(self) -> None:
        """The model call that asked for the tool is over."""

    def updated(self, update: Record) -> None:
        """Takes a `usage_update`, which has the size of the context and the session's cost."""
        cost = update.get("cost") or {}
        if cost.get("currency") == "USD":
            self._cost = float(cost["amount"])
        tokens = _count(update.get("used"))
        self._prompt_tokens += tokens
        self._host.used(Usage(input_tokens=tokens))

    def prompt_ended(self, reply: Record) -> None:
        tokens = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
        # A prompt that is cut short has no count. The size of each request is the next best thing.
        input_tokens = _count(tokens.get("inputTokens")) or self._prompt_tokens
        output_tokens = _count(tokens.get("outputTokens")) + _count(tokens.get("thoughtTokens"))
        self._prompt_tokens = 0
        self._host.billed([Usage(input_tokens, output_tokens, self._take_cost())])

    def _take_cost(self) -> float | None:
        if self._cost is None:
            return None
        added = max(self._cost - self._cost_reported, 0)
        self._cost_reported = self._cost
        return added


def _count(stated: object) -> int:
    return stated if isinstance(stated, int) and stated > 0 else 0
