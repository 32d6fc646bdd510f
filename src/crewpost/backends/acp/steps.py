"""What an ACP agent says and does during one prompt, recorded as steps."""

from crewpost.backends import steps
from crewpost.backends.base import Host
from crewpost.model.events.members import MemberSaid
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action


def has_ended(call: Record) -> bool:
    return call.get("status") in ("completed", "failed")


class StepRecorder:
    """Puts the pieces of an agent's messages and tool calls together, and records each once."""

    def __init__(self, host: Host) -> None:
        self.last_words = ""
        self._host = host
        self._chunks: list[str] = []
        self._calls: dict[str, Record] = {}
        self._recorded: set[str] = set()

    def add_chunk(self, text: str) -> None:
        self._chunks.append(text)

    def discard_chunks(self) -> None:
        self._chunks = []

    def end_message(self) -> None:
        text = "".join(self._chunks)
        self._chunks = []
        if text:
            self.last_words = text
            self._host.record(MemberSaid(text=text))

    def merge(self, update: Record) -> Record:
        """Returns the whole call. An update holds only the fields that changed."""
        call = self._calls.setdefault(update["toolCallId"], {})
        call.update({name: value for name, value in update.items() if value is not None})
        return call

    def record_call(self, action: Action) -> None:
        """An agent may first tell of a call in an update, or in its request for permission."""
        if action.call_id not in self._recorded:
            self._recorded.add(action.call_id)
            self.end_message()
            self._host.record(steps.call(action))

    def record_result(self, call: Record) -> None:
        content = call.get("content") or call.get("rawOutput")
        self._host.record(steps.result(call["toolCallId"], content, call["status"] == "failed"))
