"""Reads JSON files that other programs may be writing, and tells when such a file has changed."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from crewpost.model import jsontext
from crewpost.store import disk
from crewpost.store.locks import explain

SUFFIX = ".json"

# File times advance in ticks, so a file that was written this recently may change again unnoticed.
_SETTLE_NANOSECONDS = 25_000_000
_PAUSES_FOR_A_WRITER = (0.002, 0.01, 0.04, 0.15)

Signature = tuple[int, int, int]
"""A file's inode, size and time of change. A write changes at least one of them."""


class JsonFile(NamedTuple):
    """What a JSON file held at one moment."""

    data: bytes
    signature: Signature
    value: Any
    """None if the file is damaged."""

    @property
    def is_damaged(self) -> bool:
        return self.value is None

    @property
    def is_plain_utf8(self) -> bool:
        """Claude Code reads neither a byte-order mark nor UTF-16."""
        return b"\0" not in self.data[:4] and not self.data.startswith(b"\xef\xbb\xbf")


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_ctime_ns


def is_settled(changed_at: int) -> bool:
    """Whether a change is so old that any later write is sure to give the file another time."""
    return time.time_ns() - changed_at > _SETTLE_NANOSECONDS


def settled_signature(file: JsonFile | None) -> Signature | None:
    """The file's signature, if any later write is sure to change it."""
    return file.signature if file and is_settled(file.signature[2]) else None


def load(path: str, shape: type, known: JsonFile | None = None) -> JsonFile | None:
    """Returns None if there is no file. Bytes that equal those of `known` are not parsed again."""
    file = _load_once(path, shape, known)
    for pause in _PAUSES_FOR_A_WRITER:
        if file is None or not _may_be_half_written(file):
            break
        time.sleep(pause)
        file = _load_once(path, shape, known)
    return file


def changed_among(
    folder: str, stems: list[str], known: Mapping[str, Signature | None]
) -> list[str]:
    """The stems of the files that are new, are gone, or differ from their known signature."""
    if not (stems and known):
        return stems
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return stems
    changed = []
    try:
        for stem in stems:
            try:
                if known[stem] != signature(os.stat(stem + SUFFIX, dir_fd=descriptor)):
                    changed.append(stem)
            except (OSError, KeyError):
                changed.append(stem)
    finally:
        os.close(descriptor)
    return changed


def list_folder(path: str) -> list[str]:
    """The names in a folder. A folder that does not exist has none."""
    try:
        return os.listdir(path)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stems_in(folder: str) -> list[str]:
    """The names of the folder's JSON files, without their suffix."""
    return [name.removesuffix(SUFFIX) for name in list_folder(folder) if name.endswith(SUFFIX)]


def _load_once(path: str, shape: type, known: JsonFile | None) -> JsonFile | None:
    try:
        data, seen = _read(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise explain(error) from error
    if known and not known.is_damaged and data == known.data:
        return JsonFile(known.data, seen, known.value)
    with suppress(ValueError):
        value = jsontext.decode(data)
        if isinstance(value, shape):
            return JsonFile(data, seen, value)
    return JsonFile(data, seen, None)


def _may_be_half_written(file: JsonFile) -> bool:
    """Claude Code writes in place, so a fresh file that does not parse may soon be whole."""
    if not file.is_damaged:
        return False
    _, size, changed_at = file.signature
    return len(file.data) != size or time.time_ns() - changed_at < 1e9


def _read(path: str) -> tuple[bytes, Signature]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        disk.check_size(path, status.st_size)
        return os.read(descriptor, status.st_size + 1), signature(status)
    finally:
        os.close(descriptor)
