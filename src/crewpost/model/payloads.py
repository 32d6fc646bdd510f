"""The typed payloads that travel as JSON in a message's text.

Fields are snake_case here whatever their case on the wire.
"""

import re
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from crewpost.model import jsontext, stamps
from crewpost.model.jsontext import Record


class Shape(NamedTuple):
    """Who may send one type of payload, and how its fields are written."""

    senders: Literal["lead", "anyone"]
    required: tuple[str, ...]
    stamped: bool = True
    snake_case: bool = False


SHAPES = {
    "permission_request": Shape(
        "anyone", ("request_id", "tool_name"), stamped=False, snake_case=True
    ),
    "permission_response": Shape("lead", ("request_id", "subtype"), stamped=False, snake_case=True),
    "sandbox_permission_request": Shape("anyone", ("request_id", "host_pattern"), stamped=False),
    "sandbox_permission_response": Shape("lead", ("request_id", "allow")),
    "plan_approval_request": Shape("anyone", ("request_id", "plan_content")),
    "plan_approval_response": Shape("lead", ("request_id", "approved")),
    "mode_set_request": Shape("lead", ("mode",), stamped=False),
    "shutdown_request": Shape("lead", ("request_id",)),
    "shutdown_approved": Shape("anyone", ("request_id",)),
    "shutdown_rejected": Shape("anyone", ("request_id",)),
    "team_permission_update": Shape("lead", ("permission_update",), stamped=False),
    "idle_notification": Shape("anyone", ()),
    "task_assignment": Shape("anyone", ("task_id",)),
    "task_completed": Shape("anyone", ("task_id",)),
}

# A truthy value of another type, such as "false", must never pass for a yes.
_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    "allow": bool,
    "approved": bool,
    "host_pattern": dict,
    "permission_update": dict,
    "task_id": (str, int),
}


class Payload(NamedTuple):
    """A control message, such as a request for permission or its answer."""

    type: str
    fields: Record

    @property
    def request_id(self) -> str:
        return str(self.fields.get("request_id", ""))

    def fault(self, *, from_lead: bool) -> str | None:
        """Why this payload must have no effect, if there is a reason."""
        shape = SHAPES.get(self.type)
        if shape is None:
            return "its type is unknown"
        if shape.senders == "lead" and not from_lead:
            return "only the lead or the user may send it"
        for name in shape.required:
            if not isinstance(self.fields.get(name), _FIELD_TYPES.get(name, str)):
                return f"its {name} is missing or of the wrong type"
        return None if self.request_id.isprintable() else "its request_id is not printable"

    def encode(self) -> str:
        spell = str if self.type in SHAPES and SHAPES[self.type].snake_case else _camel
        return jsontext.encode_text({"type": self.type, **_respell(self.fields, spell)})


def build(kind: str, **fields: Any) -> Payload:
    """A payload to send. `sender` is written as `from`, and a field that is None is left out."""
    present = {
        "from" if name == "sender" else name: value
        for name, value in fields.items()
        if value is not None
    }
    if SHAPES[kind].stamped:
        present.setdefault("timestamp", stamps.iso(time.time()))
    return Payload(kind, present)


def parse(text: str) -> Payload | None:
    """The payload in a message's text, known type or not; None for plain text."""
    if not resembles_payload(text):
        return None
    try:
        fields = jsontext.decode(text)
    except ValueError:
        return None
    kind = fields.pop("type", None)
    return Payload(kind, _respell(fields, _snake)) if isinstance(kind, str) and kind else None


def resembles_payload(text: str) -> bool:
    """Whether any JSON parser, however lenient, might find an object with a type here."""
    return text.lstrip("\ufeff \t\r\n")[:1] == "{" and ('"type"' in text or "\\u" in text)


def _respell(fields: Record, spell: Callable[[str], str]) -> Record:
    # Only the protocol's own keys change case: a tool's input is the tool's business.
    respelled = {spell(name): value for name, value in fields.items()}
    response = respelled.get("response")
    if isinstance(response, dict):
        respelled["response"] = {spell(name): value for name, value in response.items()}
    return respelled


def _snake(name: str) -> str:
    return name if name.islower() else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
