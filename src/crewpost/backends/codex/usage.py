"""The tokens of each model call that Codex makes.

Codex notifies its client of a call only after the call's tools have run, as the next call starts.
That is too late to stop at a cap. The thread's file has the call as soon as the model has answered.
So each call is taken from whichever of the two tells of it first.
"""

import asyncio

from crewpost.backends.base import Host, Usage, outside_path
from crewpost.backends.session_log import SessionLog
from crewpost.model.jsontext import Record

_USAGE_RECORD = "token_usage_record"
_LOOK_SECONDS = 0.02
_MOST_LOOKS = 15


class UsageReporter:
    """Reports the model calls of one Codex process to its host."""

    def __init__(self, host: Host) -> None:
        self.model: str | None = None
        self._host = host
        self._log: SessionLog | None = None
        self._thread_total: Record | None = None
        self._lead_of_file = 0
        """How many more calls of this turn the file has told than the notifications."""

    def follow(self, model: str, path: str | None) -> None:
        """`path` is that of the thread's file."""
        self.model = model
        if path:
            self._log = SessionLog(outside_path(self._host, path))
            self._log.skip_to_end()

    def begin_turn(self) -> None:
        self.read_file()
        self._lead_of_file = 0

    def read_file(self) -> None:
        for record in self._log.new_records(_USAGE_RECORD.encode()) if self._log else ():
            if record.get("type") != _USAGE_RECORD:
                continue
            self._lead_of_file += 1
            if self._lead_of_file > 0:
                self._host.used(_from_file(record["payload"]))

    async def read_current_call(self) -> None:
        """Codex starts a tool a moment before it writes down the model call that asked for it."""
        for _ in range(_MOST_LOOKS):
            self.read_file()
            if self._lead_of_file > 0:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    def notified(self, token_usage: Record, *, is_of_this_turn: bool) -> None:
        """Codex repeats its last count when a thread resumes, and when a call fails."""
        is_repeat = token_usage["total"] == self._thread_total
        self._thread_total = token_usage["total"]
        call = _from_notification(token_usage["last"], self.model)
        if is_repeat or not is_of_this_turn or call.input_tokens == 0:
            return
        self.read_file()
        self._lead_of_file -= 1
        if self._lead_of_file < 0:
            self._host.used(call)


def _from_file(record: Record) -> Usage:
    counts = record["usage"]
    return Usage(
        input_tokens=counts["input_tokens"],
        output_tokens=counts["output_tokens"],
        model=record.get("model"),
        cache_read_tokens=counts.get("cached_input_tokens") or 0,
        cache_write_tokens=counts.get("cache_write_input_tokens") or 0,
    )


def _from_notification(counts: Record, model: str | None) -> Usage:
    return Usage(
        input_tokens=counts["inputTokens"],
        output_tokens=counts["outputTokens"],
        model=model,
        cache_read_tokens=counts.get("cachedInputTokens") or 0,
        cache_write_tokens=counts.get("cacheWriteInputTokens") or 0,
    )
