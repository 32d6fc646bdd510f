"""Typed records that are kept as JSON, and that keep the fields which a later version added."""

from collections.abc import Iterator
from typing import Any, Self, TypeVar

import msgspec
from msgspec import structs

from crewpost.errors import StoreError
from crewpost.model.jsontext import Record


class Stored(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of every stored record."""

    unknown: Record = {}
    """The stored fields that this version does not know. They are written back as they came."""

    def replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


S = TypeVar("S", bound=Stored)


def load(kind: type[S], raw: Record) -> S:
    try:
        record = msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise StoreError(
            f"A stored {kind.__name__} cannot be read: {error}.",
            "If a newer crewpost wrote this team, upgrade crewpost.",
        ) from None
    _collect_unknown(record, raw)
    return record


def dump(record: Stored) -> Record:
    raw: Record = msgspec.to_builtins(record)
    _restore_unknown(record, raw)
    return raw


def _collect_unknown(record: Stored, raw: Record) -> None:
    known = record.__struct_encode_fields__
    record.unknown.update((name, value) for name, value in raw.items() if name not in known)
    for inner, inner_raw in _nested(record, raw):
        _collect_unknown(inner, inner_raw)


def _restore_unknown(record: Stored, raw: Record) -> None:
    unknown = raw.pop("unknown", {})
    for inner, inner_raw in _nested(record, raw):
        _restore_unknown(inner, inner_raw)
    raw.update(unknown)


def _nested(record: Stored, raw: Record) -> Iterator[tuple[Stored, Record]]:
    """The records inside this one, each with its stored form."""
    for name, value in raw.items():
        if isinstance(value, dict | list | tuple):
            field = getattr(record, name, None)
            if isinstance(field, Stored):
                yield field, raw[name]
            elif isinstance(field, tuple) and field and isinstance(field[0], Stored):
                yield from zip(field, value, strict=True)
