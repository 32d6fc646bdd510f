"""Structs as JSON values. A stored record keeps the fields that a later version has added."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from crewpost.errors import StoreError
from crewpost.model.jsontext import Record
from crewpost.model.struct import Struct

S = TypeVar("S", bound=Struct)

_SCALARS = (str, int, float, NoneType)

_Reader = Callable[[Any], Any]
"""Makes a typed value of a JSON value, or raises TypeError or ValueError."""


class Stored(Struct, frozen=True, kw_only=True):
    """The base of every stored record. A field that has its default value is not stored."""

    unknown: Record = {}
    """The stored fields that this version does not know. They are written back as they came."""


def load(kind: type[S], raw: Record, /, **given: Any) -> S:
    """Makes a struct of a JSON object, and of the fields that are `given` from elsewhere.

    Raises StoreError if a field is missing or has the wrong type.
    """
    try:
        return kind(**(_read_fields(kind, raw) | given))
    except (TypeError, ValueError) as error:
        raise StoreError(
            f"A stored {kind.__name__} cannot be read: {error}.",
            "If a newer crewpost wrote this team, upgrade crewpost.",
        ) from None


def dump(struct: Struct) -> Record:
    """The struct as a JSON object."""
    values = vars(struct)
    if not isinstance(struct, Stored):
        return {json_name: _plain(values[name]) for name, json_name in struct.json_names.items()}
    defaults = struct.field_defaults
    raw = {
        json_name: _plain(values[name])
        for name, json_name in struct.json_names.items()
        if name not in defaults or values[name] != defaults[name]
    }
    raw.pop("unknown", None)
    return raw | struct.unknown


def _plain(value: Any) -> Any:
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Struct):
        return dump(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]


def _read_fields(kind: type, raw: Record) -> dict[str, Any]:
    readers = _field_readers(kind)
    values: dict[str, Any] = {}
    for json_name, value in _expect(dict, raw).items():
        if json_name in readers:
            name, read = readers[json_name]
            try:
                values[name] = read(value)
            except (TypeError, ValueError) as error:
                raise TypeError(f"in its field {json_name!r}, {error}") from None
        elif issubclass(kind, Stored):
            values.setdefault("unknown", {})[json_name] = value
    return values


@cache
def _field_readers(kind: Any) -> dict[str, tuple[str, _Reader]]:
    """Each field's name and reader, by its name in JSON."""
    hints = get_type_hints(kind)
    return {
        json_name: (name, _reader(hints[name]))
        for name, json_name in kind.json_names.items()
        if name != "unknown"
    }


def _reader(hint: Any) -> _Reader:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value: value
    if hint in (str, int, bool):
        return lambda value: _expect(hint, value)
    if hint is float:
        return lambda value: float(value) if type(value) is int else _expect(float, value)
    if origin is Literal:
        return lambda value: _expect_one_of(arguments, value)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        read = _reader(arguments[0])
        return lambda value: None if value is None else read(value)
    if origin in (list, frozenset) or (origin is tuple and arguments[1:] == (...,)):
        read = _reader(arguments[0])
        return lambda value: origin(map(read, _expect(list, value)))
    if origin is dict:
        read = _reader(arguments[1])
        return lambda value: {key: read(item) for key, item in _expect(dict, value).items()}
    if origin is None and issubclass(hint, Struct):
        return lambda value: hint(**_read_fields(hint, value))
    if origin is None and issubclass(hint, StrEnum):
        return lambda value: hint(value)
    if origin is None and issubclass(hint, tuple):
        return _named_tuple_reader(hint)
    raise NotImplementedError(f"a stored field cannot have the type {hint}")


def _named_tuple_reader(kind: Any) -> _Reader:
    readers = [_reader(hint) for hint in get_type_hints(kind).values()]

    def read_items(value: Any) -> Any:
        pairs = zip(readers, _expect(list, value), strict=False)
        return kind(*(read(item) for read, item in pairs))

    return read_items


def _expect(kind: type, value: Any) -> Any:
    # JSON's `true` must not pass for the number 1.
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise TypeError(f"{value!r:.80} is not of the type {kind.__name__}")
    return value


def _expect_one_of(allowed: tuple[Any, ...], value: Any) -> Any:
    if value not in allowed:
        raise ValueError(f"{value!r:.80} is not one of {allowed}")
    return value
