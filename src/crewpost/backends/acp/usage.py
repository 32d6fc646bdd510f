"""The tokens and the cost that an ACP agent reports.

The protocol has the size of the context as it grows, and a sum at the end of a prompt. So each
size stands for a model call until the sum corrects them. A subclass knows one agent's exact counts.
"""

from crewpost.backends.acp.session import Session
from crewpost.backends.base import Host, Usage
from crewpost.model.jsontext import Record

_COUNTS = (
    "inputTokens",
    "outputTokens",
    "thoughtTokens",
    "cachedReadTokens",
    "cachedWriteTokens",
    "totalTokens",
)


class UsageMeter:
    """Reports the usage of one agent process to its host."""

    def __init__(self, host: Host, *, sums_all_prompts: bool = False) -> None:
        """With `sums_all_prompts`, a reply has the sum since the process started."""
        self.is_silent = True
        """The agent has said nothing about its usage so far."""
        self._host = host
        self._sums_all_prompts = sums_all_prompts
        self._earlier_sums: Record = {}
        self._counts_exactly = False
        self._session_cost: float | None = None
        self._billed_cost: float | None = 0.0
        """None in a resumed session, whose cost may include what an earlier process has billed."""

    def session_opened(self, session: Session) -> None:
        if session.is_resumed:
            self._billed_cost = None

    def updated(self, update: Record) -> None:
        """Takes a `usage_update`, which has the size of the context and the session's cost."""
        cost = update.get("cost") or {}
        if cost.get("currency") == "USD":
            self._session_cost = float(cost["amount"])
        size = _count(update.get("used"))
        if size and not self._counts_exactly:
            self.is_silent = False
            self._host.used(Usage(input_tokens=size))

    def chunk_counted(self, counts: Record) -> None:
        """Takes the counts of one call, which some agents add to a piece of a message."""
        self.model_called(usage_of(counts))

    def model_called(self, call: Usage) -> None:
        """Takes the exact count of one call, for an agent that has a way of its own to tell it."""
        self.is_silent = False
        self._counts_exactly = True
        self._host.used(call)

    def notified(self, method: str, parameters: Record) -> None:
        """Takes a notification that is no part of the protocol."""

    def prompt_ended(self, reply: Record) -> None:
        sums = self._sums_of_prompt(reply)
        cost = self._take_cost()
        if self._counts_exactly or not sums:
            self._host.billed([])
        else:
            self._host.billed([usage_of(sums)._replace(cost_usd=cost)])

    def _sums_of_prompt(self, reply: Record) -> Record:
        stated = reply.get("usage")
        if not isinstance(stated, dict):
            return {}
        earlier = self._earlier_sums
        if self._sums_all_prompts:
            self._earlier_sums = stated
        return {name: _count(stated.get(name)) - _count(earlier.get(name)) for name in _COUNTS}

    def _take_cost(self) -> float | None:
        if self._session_cost is None:
            return None
        billed, self._billed_cost = self._billed_cost, self._session_cost
        return None if billed is None else max(self._session_cost - billed, 0)


def usage_of(counts: Record) -> Usage:
    """Agents differ in whether cached tokens and thoughts are counted apart. Their total tells."""
    taken_in, put_out, thoughts, read, written, total = (_count(counts.get(n)) for n in _COUNTS)
    unexplained = total - taken_in - put_out
    is_cache_apart = unexplained in (read + written, read + written + thoughts)
    if is_cache_apart or read + written > taken_in:
        taken_in += read + written
    if total != taken_in + put_out:
        put_out += thoughts
    return Usage(taken_in, put_out, cache_read_tokens=read, cache_write_tokens=written)


def _count(stated: object) -> int:
    return stated if isinstance(stated, int) and stated > 0 else 0
