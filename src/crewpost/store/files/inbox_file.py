"""One inbox as bytes: a JSON array that grows in place and is valid after every write."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from crewpost.errors import StoreError
from crewpost.model import envelope, jsontext, limits
from crewpost.store import disk
from crewpost.store.disk import PAGE, Disk, FileContent, Signature
from crewpost.store.locks import NativeLock

_CLOSE = b"\n]"
_UNREAD = b'"read":false'
_READ = b'"read":true '
_ROOMY_FROM = 16 * PAGE
_LEAN_ENTRIES = 40
_ROOM = 3 * PAGE
"""Blanks for the entries to come, in an inbox that has shown itself to be busy."""


class Tail(NamedTuple):
    """Where an inbox that is known to be valid ends. It holds while the file is unchanged."""

    inode: int
    size: int
    changed: int
    end: int
    """The offset after the last entry, or after `[`."""
    bracket: int
    """The offset of `]`. Between the two there is only white space."""
    empty: int

    def encode(self) -> bytes:
        return b"%d %d %d %d %d %d" % self

    @classmethod
    def decode(cls, note: bytes) -> "Tail | None":
        fields = note.split()
        whole = len(fields) == len(cls._fields) and b"".join(fields).isdigit()
        return cls(*map(int, fields)) if whole else None


class Contents(NamedTuple):
    entries: list[object]
    snapshot: FileContent | None

    @property
    def intact(self) -> bool:
        return self.snapshot is not None and self.snapshot.value is not None


class InboxFile:
    def __init__(self, path: str, writer: Disk) -> None:
        self.path = path
        self._disk = writer
        self._last: FileContent | None = None
        self._renamed = False

    def read(self) -> Contents:
        """Of a damaged file, the entries that are whole."""
        self._last = snapshot = disk.load(self.path, list, self._last)
        if snapshot is None:
            return Contents([], None)
        if snapshot.value is None:
            return Contents(list(jsontext.salvage(snapshot.data, envelope.is_entry)), snapshot)
        return Contents(snapshot.value, snapshot)

    @property
    def is_lean(self) -> bool:
        """As last read. Pruning rewrites the file, so it waits until there is much to prune."""
        last = self._last
        return bool(
            last and len(last.data) < _ROOMY_FROM and len(last.value or ()) <= _LEAN_ENTRIES
        )

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except FileNotFoundError:
            return 0

    def unchanged_since(self, tail: Tail) -> bool:
        try:
            return disk.signature(os.stat(self.path)) == tail[:3]
        except FileNotFoundError:
            return False

    def tail_of(self, contents: Contents) -> Tail | None:
        """None if the file must be rewritten before it can grow."""
        if not contents.intact or contents.snapshot is None:
            return None
        data = contents.snapshot.data
        if not disk.is_plain_utf8(data):
            return None
        bracket = data.rindex(b"]")
        end = len(data[:bracket].rstrip())
        return Tail(*contents.snapshot.signature, end, bracket, not contents.entries)

    def rewrite(self, entries: Iterable[bytes], lock: NativeLock) -> Tail:
        busy = self._last and len(self._last.data) > PAGE
        return self._replace(b"[" + _joined(entries, first=True), lock, room=_ROOM if busy else 0)

    def append(self, tail: Tail, entries: list[bytes], lock: NativeLock) -> Tail:
        addition = _joined(entries, first=bool(tail.empty))
        descriptor = self._open(tail)
        try:
            if spot := _spot_for(len(addition), tail):
                offset, closing = spot
                end = offset + len(addition)
                if closing:
                    # Blanks cover what is left of the old ending.
                    addition = (addition + _CLOSE).ljust(tail.bracket + 1 - offset)
                self._disk.patch(descriptor, offset, addition, lock)
                bracket = end + 1 if closing else tail.bracket
                size = max(tail.size, offset + len(addition))
                return Tail(*_as_written(descriptor, size, lock), end, bracket, False)
            body = os.pread(descriptor, tail.end, 0) + addition
        finally:
            os.close(descriptor)
        room = min(max(len(body) // 8, _ROOM), limits.MIB)
        return self._replace(body, lock, room)

    def mark_read(self, contents: Contents, ids: list[str], lock: NativeLock) -> Tail | None:
        """Flip our own entries in place. None, and nothing written, unless that works for all.

        Needs no sync: mail that a power cut makes unread again is known as a repeat by its id.
        """
        tail = self.tail_of(contents)
        if tail is None or contents.snapshot is None:
            return None
        marks = (b'%s,"msgV":1,"msg_id":%s' % (_UNREAD, jsontext.encode(key)) for key in ids)
        data = contents.snapshot.data
        offsets = sorted(data.rfind(mark, 0, tail.end) for mark in marks)
        if len(set(offsets)) < len(ids) or any(
            offset < 0 or offset % PAGE + len(_READ) > PAGE for offset in offsets
        ):
            return None
        descriptor = self._open(tail)
        try:
            flipped = bytearray(data)
            for _, in_page in groupby(offsets, lambda offset: offset // PAGE):
                for offset in (spots := list(in_page)):
                    flipped[offset : offset + len(_READ)] = _READ
                span = bytes(flipped[spots[0] : spots[-1] + len(_READ)])
                self._disk.patch(descriptor, spots[0], span, lock)
            return Tail(*_as_written(descriptor, tail.size, lock), *tail[3:])
        finally:
            os.close(descriptor)

    def sync(self) -> None:
        """Call after `append` or `rewrite`, once the lock is released."""
        if self._renamed:
            self._disk.sync_folder(os.path.dirname(self.path))
            self._renamed = False
        elif self._disk.sync:
            with open(self.path, "rb", buffering=0) as file:
                self._disk.sync_file(file.fileno())

    def _open(self, tail: Tail) -> int:
        descriptor = os.open(self.path, os.O_RDWR)
        if disk.signature(os.fstat(descriptor)) != tail[:3]:
            os.close(descriptor)
            raise StoreError(f"Another program wrote {self.path} without its lock.", "Try again.")
        return descriptor

    def _replace(self, body: bytes, lock: NativeLock, room: int) -> Tail:
        data = b"".join((body, b" " * room, _CLOSE))
        self._disk.stage(self.path, data, lock)
        self._renamed = True
        return Tail(
            *_as_written(self.path, len(data), lock), len(body), len(data) - 1, body == b"["
        )


def _as_written(file: int | str, size: int, lock: NativeLock) -> Signature:
    """One that fits no file, if another may have written since. The write itself has not failed."""
    with suppress(OSError, StoreError):
        status = os.stat(file)
        lock.confirm()
        if status.st_size == size:
            return disk.signature(status)
    return 0, 0, 0


def _joined(entries: Iterable[bytes], *, first: bool) -> bytes:
    joined = b"".join(b",\n  " + entry for entry in entries)
    return joined[1:] if first else joined


def _spot_for(size: int, tail: Tail) -> tuple[int, bool] | None:
    """Where `size` bytes go in a write of one page, and whether that write closes the array."""
    page_end = (tail.end // PAGE + 1) * PAGE
    if tail.end + size <= min(page_end, tail.bracket):
        return tail.end, False
    if size <= PAGE and page_end + size <= tail.bracket:
        return page_end, False
    if tail.end + size + len(_CLOSE) <= page_end and tail.bracket < page_end:
        return tail.end, True
    return None
