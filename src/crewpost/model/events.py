"""An entry in a team's log."""

from typing import NamedTuple

from crewpost.model import envelope, stamps
from crewpost.model.jsontext import Record

MESSAGE = "message"
UNSENT = "message_unsent"


class Event(NamedTuple):
    type: str
    actor: str
    ref: str | None
    """The id of the message, task or request that it concerns."""
    data: Record
    target: str | None = None
    """A message's recipient."""
    seq: int = 0
    at: float = 0.0

    def to_json(self) -> Record:
        details = self.data
        if self.type in (MESSAGE, UNSENT):
            message = envelope.read(self.data, self.ref or "")
            details = {
                "from": message.sender,
                "to": self.target,
                "kind": message.kind,
                "text": message.text,
            }
        head = {"seq": self.seq, "time": stamps.iso(self.at), "type": self.type}
        return head | {"actor": self.actor, "id": self.ref} | details
