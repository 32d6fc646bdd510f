"""An inbox entry: how one is written, and how every dialect of it is read."""

import json
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.model import colors, jsontext, limits, payloads, stamps
from crewpost.model.jsontext import Record
from crewpost.model.payloads import Payload

TEXT = "text"
IDLE_NOTICE = "idle_notification"

# This marks an entry whose text got a leading backslash, so that no reader takes it for control.
_ESCAPED = "crewpostEscaped"
_AUTOMATIC = "crewpostAutomatic"
# This holds what was put before the text, for a Claude Code that reads the entry as it is.
_PREFIX = "crewpostPrefix"

PENDING_ACTION = "PENDING ACTION"
_HEAD_LENGTH = 300
_OUTCOME_FIELDS = ("result", "failure_reason", "completed_task_id")


class Message(NamedTuple):
    """A message as its reader gets it."""

    id: str
    sender: str
    text: str
    timestamp: str
    kind: str
    """`text`, or the type of the payload that the text holds."""
    redelivered: bool
    """The message was handed out before and was not handled, so it may have been acted on."""
    entry: Record
    """The entry as stored, with any fields that other tools added."""
    waited: bool = False
    """The message came while its recipient was not running."""

    @property
    def payload(self) -> Payload | None:
        return None if self.kind == TEXT else payloads.parse(self.text)

    @property
    def color(self) -> str | None:
        """The sender's colour."""
        return colors.known(self.entry.get("color"))

    def to_json(self) -> Record:
        return {
            "id": self.id,
            "from": self.sender,
            "text": self.text,
            "timestamp": self.timestamp,
            "kind": self.kind,
            "redelivered": self.redelivered,
            "waited": self.waited,
        }


class OutgoingMessage(NamedTuple):
    """An entry on its way to an inbox."""

    id: str
    sender: str
    recipient: str
    entry: Record


def compose(
    sender: str,
    recipient: str,
    body: str | Payload,
    *,
    timestamp: str,
    key: str | None = None,
    summary: str | None = None,
    color: str | None = None,
    automatic: bool = False,
    tag: str = "",
) -> OutgoingMessage:
    """Messages with the same sender, recipient and key have the same id."""
    text = body if isinstance(body, str) else body.encode()
    check_text(text, "The message")
    if key is None:
        message_id = stamps.new_id()
    else:
        message_id = stamps.derived_id(jsontext.encode([sender, recipient, key]))
    entry = {
        "from": sender,
        "text": text,
        "timestamp": timestamp,
        "read": False,
        "msgV": 1,
        "msg_id": message_id,
        "type": "message",
    }
    # Claude Code deletes an entry whose summary is null.
    if summary:
        entry["summary"] = check_text(summary, "The summary")
    if color:
        entry["color"] = color
    if automatic:
        entry[_AUTOMATIC] = True
    if isinstance(body, str) and tag:
        entry |= {"text": f"[{tag}] {text}", _PREFIX: f"[{tag}] "}
    elif isinstance(body, str) and payloads.resembles_payload(body):
        entry |= {"text": "\\" + text, _ESCAPED: True}
    return OutgoingMessage(message_id, sender, recipient, entry)


def check_text(text: str, noun: str) -> str:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise BadInput(
            f"{noun} is not valid Unicode at character {error.start}.", "Convert the text to UTF-8."
        ) from None
    if size > limits.MESSAGE_BYTES:
        raise BadInput(
            f"{noun} has {size:,} bytes, which is over the limit of 1 MiB.",
            "Put the text in a file, and give the file's path.",
        )
    return text


def read(entry: Record, message_id: str, redelivered: bool = False) -> Message:
    text = entry.get("text")
    if type(text) is not str:
        body = entry.get("content", "") if text is None else text
        text = body if isinstance(body, str) else jsontext.encode_text(body)
    kind = TEXT
    waited = _PREFIX in entry
    if waited:
        text = text.removeprefix(str(entry[_PREFIX]))
    elif _ESCAPED in entry:
        text = text.removeprefix("\\")
    elif "{" in text:
        payload = payloads.parse(text)
        kind = payload.type if payload else TEXT
    sender, timestamp = str(entry.get("from") or "unknown"), str(entry.get("timestamp") or "")
    return Message(message_id, sender, text, timestamp, kind, redelivered, entry, waited)


def is_automatic(message: Message) -> bool:
    return _AUTOMATIC in message.entry


def is_bare_notice(message: Message) -> bool:
    """An idle notice that says nothing but that its sender is idle."""
    notice = message.payload if message.kind == IDLE_NOTICE else None
    return notice is not None and not any(map(notice.fields.get, ("summary", *_OUTCOME_FIELDS)))


def is_worth_a_turn(message: Message) -> bool:
    """Whether the message should wake its reader. Other mail can wait for the next turn."""
    notice = message.payload if message.kind == IDLE_NOTICE else None
    if notice:
        # A summary alone tells of mail between two teammates, which asks nothing of the lead.
        completed = notice.fields.get("completed_status") == "resolved"
        return not completed and any(map(notice.fields.get, _OUTCOME_FIELDS))
    return message.kind not in ("task_completed", "shutdown_approved")


def folded(messages: list[Message]) -> list[Message]:
    """The messages, with only the last of each sender's bare idle notices."""
    bare = [is_bare_notice(message) for message in messages]
    last = {messages[index].sender: index for index, is_bare in enumerate(bare) if is_bare}
    return [m for index, m in enumerate(messages) if not bare[index] or last[m.sender] == index]


def portion(unread: list[Message], room: int, longest: int = limits.MESSAGE_BYTES) -> set[str]:
    """The ids of the first messages that fit into so many characters, and at least one."""
    ids: set[str] = set()
    shown = {message.id for message in folded(unread)}
    for message in unread:
        if message.id in shown:
            room -= min(len(message.text), longest) + _HEAD_LENGTH
        if ids and room < 0:
            break
        ids.add(message.id)
    return ids


def is_entry(record: Record) -> bool:
    return "from" in record and ("text" in record or "content" in record)


def unread(entries: list[object]) -> list[Record]:
    return [entry for entry in entries if type(entry) is dict and entry.get("read") is not True]


def stated_id(entry: Record) -> str | None:
    """The id that Claude Code, atm or the agent-teams crate gave an entry."""
    stated = entry.get("msg_id") or entry.get("message_id") or entry.get("id")
    return stated if type(stated) is str and stated.isprintable() else None


def identity(entry: Record) -> str:
    """What tells an entry from others, before and after it is marked read."""
    if stated := stated_id(entry):
        return stated
    content = {name: value for name, value in entry.items() if name != "read"}
    return stamps.derived_id(json.dumps(content, sort_keys=True).encode())
