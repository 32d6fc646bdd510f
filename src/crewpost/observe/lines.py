"""The parts of a line that matter. The rest, however large, is checked but never built."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

_ABSENT = Raw(b"null")
# JavaScript cuts strings between surrogates, and msgspec refuses the lone half.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


class Block(Struct, gc=False):
    """One part of a message: a text, a tool call or a tool's result."""

    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    input: Raw = _ABSENT
    content: Raw = _ABSENT
    text: Raw = _ABSENT


class Body(Struct, gc=False):
    """The message that a line carries."""

    content: str | list[Block] = ""


class Line(Struct, gc=False):
    """One line of a stream or of a transcript. The two spell some fields differently."""

    type: str = ""
    uuid: str | None = None
    message: Body | str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    tool_use_result: Raw = _ABSENT
    transcript_session: str | None = field(default=None, name="sessionId")
    transcript_result: Raw = field(default=_ABSENT, name="toolUseResult")
    sidechain: bool | None = field(default=None, name="isSidechain")
    team: str | None = field(default=None, name="teamName")
    agent: str | None = field(default=None, name="agentName")


_decode = msgspec.json.Decoder(Line).decode


def read(data: bytes) -> Line:
    """Raises msgspec.DecodeError, or a ValueError for bytes that are not UTF-8."""
    try:
        return _decode(data)
    except msgspec.DecodeError:
        return _decode(_without_lone_surrogates(data).removeprefix(b"\xef\xbb\xbf"))


def value(raw: Raw) -> Any:
    return msgspec.json.decode(_without_lone_surrogates(bytes(raw)))


def _without_lone_surrogates(data: bytes) -> bytes:
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)
