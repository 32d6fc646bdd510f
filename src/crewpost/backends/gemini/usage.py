"""The tokens of each model call that Gemini CLI makes.

The protocol tells only the size of a call. The model, the cached tokens and the reasoning, which
decide the cost, are in the session's file. Gemini writes the file just after it has told the size,
so a call is reported when the next thing happens: a tool call, another model call, or the end.
"""

import glob

from crewpost.backends.acp.session import Session
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import Host, Usage
from crewpost.backends.session_log import SessionLog
from crewpost.model.jsontext import Record

_ALIASES = ("auto", "pro", "flash")


class GeminiUsageMeter(UsageMeter):
    """Reports the model calls of one Gemini CLI process to its host."""

    def __init__(self, host: Host, projects_folder: str) -> None:
        super().__init__(host)
        self._projects_folder = projects_folder
        self._pattern = ""
        self._logs: dict[str, SessionLog] = {}
        self._seen: set[str] = set()
        self._logged: list[Record] = []
        """The calls in the file that have not been reported."""
        self._waiting_size: int | None = None
        self._has_guessed = False

    def session_opened(self, session: Session) -> None:
        model = (session.reply.get("models") or {}).get("currentModelId") or ""
        # With an alias, Gemini picks one of its own models for each call.
        if model and not model.startswith(_ALIASES):
            self._host.model_chosen(model)
        self._pattern = f"*/chats/session-*-{glob.escape(session.id[:8])}.jsonl"
        self._read_logs()
        self._logged.clear()

    def updated(self, update: Record) -> None:
        self.is_silent = False
        self.tool_called()
        self._waiting_size = int(update.get("used") or 0)

    def tool_called(self) -> None:
        size, self._waiting_size = self._waiting_size, None
        if size:
            self._host.used(self._call_of_size(size))

    def prompt_ended(self, reply: Record) -> None:
        self.tool_called()
        if self._has_guessed and reply.get("usage"):
            self._host.billed([_total_of(reply)])
        else:
            self._host.billed([])
        self._has_guessed = False

    def _call_of_size(self, size: int) -> Usage:
        self._read_logs()
        for index, message in enumerate(self._logged):
            tokens = message["tokens"]
            if tokens["input"] + tokens["output"] == size:
                del self._logged[: index + 1]
                return Usage(
                    input_tokens=tokens["input"],
                    output_tokens=tokens["output"] + (tokens.get("thoughts") or 0),
                    model=message.get("model"),
                    cache_read_tokens=tokens.get("cached") or 0,
                )
        self._has_guessed = True
        return Usage(input_tokens=size)

    def _read_logs(self) -> None:
        for name in glob.glob(self._pattern, root_dir=self._projects_folder):
            log = self._logs.setdefault(name, SessionLog(f"{self._projects_folder}/{name}"))
            # Gemini writes a message again whenever one of its tool calls changes.
            for message in log.new_records(b'"tokens":{'):
                if message.get("tokens") and message["id"] not in self._seen:
                    self._seen.add(message["id"])
                    self._logged.append(message)


def _total_of(reply: Record) -> Usage:
    tokens = reply["usage"]
    models = ((reply.get("_meta") or {}).get("quota") or {}).get("model_usage") or [{}]
    return Usage(
        input_tokens=tokens.get("inputTokens") or 0,
        output_tokens=(tokens.get("outputTokens") or 0) + (tokens.get("thoughtTokens") or 0),
        model=models[-1].get("model"),
        cache_read_tokens=tokens.get("cachedReadTokens") or 0,
    )
