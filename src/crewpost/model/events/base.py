"""What all events have in common, and the form in which the log keeps them."""

from typing import ClassVar, Literal, NamedTuple, TypeVar

from crewpost.model import envelope, names, stamps, stored
from crewpost.model.jsontext import Record
from crewpost.model.struct import Struct

MESSAGE = "message"
"""The type of the entry that records a message. Its data is the message's inbox entry."""
UNSENT_MESSAGE = "message_unsent"


def _snake_case(class_name: str) -> str:
    spaced = "".join(f"_{letter}" if letter.isupper() else letter for letter in class_name)
    return spaced.removeprefix("_").lower()


class Event(Struct, frozen=True, kw_only=True):
    """Something that happened in a team. Its type in the log is its class's name in snake case."""

    wording: ClassVar[tuple[str, ...]]
    """The event as a sentence. Each part after the first is left out if its field is empty."""
    _type_name: ClassVar[str]

    actor: str = names.SYSTEM
    ref: str | None = None
    """The id of the message, task or request that the event concerns."""

    def __init_subclass__(cls, *, frozen: Literal[True], kw_only: bool, tag: str = "") -> None:
        """`tag` gives the event another type in the log."""
        super().__init_subclass__(frozen=frozen, kw_only=kw_only)
        cls._type_name = tag or _snake_case(cls.__name__)

    @classmethod
    def type_name(cls) -> str:
        return cls._type_name

    def to_entry(self) -> "LogEntry":
        data = stored.dump(self)
        return LogEntry(self.type_name(), data.pop("actor"), data.pop("ref"), data)


E = TypeVar("E", bound=Event)
# Inside `LogEntry`, the name `type` is its field.
EventType = type[E]


class LogEntry(NamedTuple):
    """An event as it is stored. It may have a type or fields that this version does not know."""

    type: str
    actor: str
    ref: str | None
    data: Record
    target: str | None = None
    """The recipient, if the entry records a message."""
    seq: int = 0
    at: float = 0.0

    def is_a(self, *kinds: EventType[Event]) -> bool:
        return any(self.type == kind.type_name() for kind in kinds)

    def read(self, kind: EventType[E]) -> E | None:
        """The entry as an event of this kind, or None if it is of another kind."""
        if not self.is_a(kind):
            return None
        return stored.load(kind, self.data, actor=self.actor, ref=self.ref)

    def to_json(self) -> Record:
        details = self.data
        if self.type in (MESSAGE, UNSENT_MESSAGE):
            message = envelope.read(self.data, self.ref or "")
            details = {
                "from": message.sender,
                "to": self.target,
                "kind": message.kind,
                "text": message.text,
            }
        head = {"seq": self.seq, "time": stamps.iso(self.at), "type": self.type}
        return head | {"actor": self.actor, "id": self.ref} | details
