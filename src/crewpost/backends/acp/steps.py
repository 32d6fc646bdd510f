"""What an ACP agent says and does during one prompt, recorded as steps."""

from collections.abc import Callable

from crewpost.backends import steps
from crewpost.backends.base import Host
from crewpost.model.events.members import MemberSaid
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

_CUT_SHORT = "The turn ended before this call did."


def has_ended(call: Record) -> bool:
    return call.get("status") in ("completed", "failed")


class StepRecorder:
    """Puts the pieces of an agent's messages and tool calls together, and records each once."""

    def __init__(self, host: Host, action_of: Callable[[Record], Action]) -> None:
        self.last_words = ""
        self._host = host
        self._action_of = action_of
        self._chunks: list[str] = []
        self._message_id: str | None = None
        self._calls: dict[str, Record] = {}
        self._recorded: set[str] = set()
        self._closed: set[str] = set()

    @property
    def is_speaking(self) -> bool:
        """Whether the latest thing that the model has put out is words."""
        return bool(self._chunks)

    @property
    def has_results(self) -> bool:
        return bool(self._closed)

    def knows(self, call_id: str) -> bool:
        return call_id in self._calls

    def add_chunk(self, text: str, message_id: str | None) -> None:
        if message_id != self._message_id:
            self._end_message()
        self._message_id = message_id
        self._chunks.append(text)

    def discard_chunks(self) -> None:
        self._chunks = []

    def merge(self, update: Record) -> Record:
        """Returns the whole call. An update holds only what changed, and may blank the rest."""
        if not self.knows(update["toolCallId"]):
            self._end_message()
            # Without a `name`, the first title comes closest to the name of the tool.
            self._calls[update["toolCallId"]] = {"firstTitle": update.get("title")}
        call = self._calls[update["toolCallId"]]
        for name, value in update.items():
            if name == "_meta" and value:
                call[name] = {**call.get(name, {}), **value}
            elif value:
                call[name] = value
        return call

    def record_call(self, call: Record) -> None:
        if call["toolCallId"] not in self._recorded:
            self._recorded.add(call["toolCallId"])
            self._host.record(steps.call(self._action_of(call)))

    def record_result(self, call: Record, output: object, *, failed: bool) -> None:
        self.record_call(call)
        if call["toolCallId"] not in self._closed:
            self._closed.add(call["toolCallId"])
            self._host.record(steps.result(call["toolCallId"], output, failed))

    def prompt_ended(self) -> None:
        for call in self._calls.values():
            self.record_result(call, _CUT_SHORT, failed=True)
        self._end_message()

    def _end_message(self) -> None:
        text = "".join(self._chunks)
        self._chunks = []
        if text.strip():
            self.last_words = text
            self._host.record(MemberSaid(text=text))
