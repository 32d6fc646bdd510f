"""The tokens of each model call that Copilot makes.

The protocol has only their sum at the end of a prompt. Each call, with its model, is in the
session's file, which Copilot writes about a tenth of a second late.
"""

import asyncio

from crewpost.backends.acp.session import Session
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import Host, Usage
from crewpost.backends.session_log import SessionLog
from crewpost.model.jsontext import Record

_LOOK_SECONDS = 0.02
_MOST_LOOKS = 100


class CopilotMeter(UsageMeter):
    """Reports the model calls of one Copilot process to its host."""

    def __init__(self, host: Host, sessions_folder: str) -> None:
        super().__init__(host, sums_all_prompts=True)
        self._sessions_folder = sessions_folder
        self._log: SessionLog | None = None
        self._awaits_record = False
        self._error: Record | None = None

    def session_opened(self, session: Session) -> None:
        self._log = SessionLog(f"{self._sessions_folder}/{session.id}/events.jsonl")
        self._log.skip_to_end()

    def updated(self, update: Record) -> None:
        """Copilot estimates the size of the context just before each model call."""
        self._read_log()
        self._awaits_record = True

    async def count_latest_call(self) -> None:
        """Only a cap is worth the wait for the file."""
        self._read_log()
        for _ in range(_MOST_LOOKS):
            if not (self._awaits_record and self._host.is_capped):
                return
            await asyncio.sleep(_LOOK_SECONDS)
            self._read_log()

    def prompt_ended(self, reply: Record) -> None:
        self._read_log()
        super().prompt_ended(reply)

    def take_error(self) -> Record | None:
        """The error that has ended the latest prompt, which is in the same file."""
        error, self._error = self._error, None
        return error

    def _read_log(self) -> None:
        for record in self._log.new_records(b'"session.') if self._log else ():
            if record.get("type") == "session.usage_record":
                self._awaits_record = False
                self.model_called(_usage_of(record["data"]["usage"]))
            elif record.get("type") == "session.error":
                self._error = record["data"]


def _usage_of(counts: Record) -> Usage:
    return Usage(
        input_tokens=counts.get("inputTokens") or 0,
        output_tokens=counts.get("outputTokens") or 0,
        model=counts.get("model"),
        cache_read_tokens=counts.get("cacheReadTokens") or 0,
        cache_write_tokens=counts.get("cacheWriteTokens") or 0,
    )
