"""JSON as both Python and Claude Code accept it, and salvage for JSON that neither does."""

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from crewpost.model import limits

Record = dict[str, Any]

_TOO_DEEP = f"nested more than {limits.NESTING} levels deep"
_SALVAGE_FAILURES = 1_000

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def decode(data: bytes | str) -> Any:
    """Parse JSON from outside. Raises ValueError if it is malformed or too deep."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check_depth(value, text)
    return value


def encode(value: object) -> bytes:
    # JavaScript cuts strings between surrogates; the lone half survives as a JSON escape.
    return _compact.encode(value).encode(errors="backslashreplace")


def encode_text(value: object) -> str:
    return encode(value).decode()


def encode_indented(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode(errors="backslashreplace")


def salvage(data: bytes, wanted: Callable[[Record], bool]) -> list[Record]:
    """The whole objects in damaged JSON that `wanted` accepts, in order."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    # Inside a string a quote is escaped, so this never matches an object quoted in a message.
    object_start = re.compile(r'\{\s*"')
    lenient = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
    found: list[Record] = []
    position = failures = 0
    while failures < _SALVAGE_FAILURES:
        match = object_start.search(text, position)
        if match is None:
            break
        try:
            value, end = lenient.raw_decode(text, match.start())
            _check_depth(value, text[match.start() : end])
        except (ValueError, RecursionError):
            failures += 1
            position = match.end()
            continue
        if wanted(value):
            found.append(value)
            position = end
        else:
            position = match.end()
    return found


def _check_depth(value: object, text: str) -> None:
    # Each bracket not yet visited adds one level at most, which ends the walk early.
    unvisited = text.count("{") + text.count("[")
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    depth = 0
    while level:
        depth += 1
        unvisited -= len(level)
        if depth > limits.NESTING:
            raise ValueError(_TOO_DEEP)
        if depth + unvisited <= limits.NESTING:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
