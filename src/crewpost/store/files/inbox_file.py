"""One inbox as bytes: a JSON array that grows in place, and that is valid after every write.

A write within one page of the file is atomic. So the array is padded with blanks before its closing
bracket, and a new entry is written over those blanks. If it does not fit, the file is replaced.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from crewpost.errors import StoreError
from crewpost.model import envelope, jsontext, limits
from crewpost.store.disk import PAGE, Disk
from crewpost.store.files import json_files
from crewpost.store.files.json_files import JsonFile, Signature
from crewpost.store.locks import NativeLock

_CLOSE = b"\n]"
_UNREAD = b'"read":false'
_READ = b'"read":true '
_SMALL_BYTES = 16 * PAGE
_SMALL_ENTRIES = 40
_PADDING_BYTES = 3 * PAGE
_NO_FILE: Signature = 0, 0, 0


class Tail(NamedTuple):
    """Where a valid inbox ends. This holds for as long as the file keeps its signature."""

    signature: Signature
    end: int
    """The offset after the last entry, or after `[`."""
    bracket: int
    """The offset of `]`. There are only blanks between `end` and here."""
    is_empty: bool

    @property
    def size(self) -> int:
        return self.signature[1]

    def encode(self) -> bytes:
        return b"%d %d %d %d %d %d" % (*self.signature, self.end, self.bracket, self.is_empty)

    @classmethod
    def decode(cls, hint: bytes) -> "Tail | None":
        try:
            inode, size, changed_at, end, bracket, is_empty = map(int, hint.split())
        except ValueError:
            return None
        return cls((inode, size, changed_at), end, bracket, bool(is_empty))


class Contents(NamedTuple):
    """What an inbox held at one moment. Of a damaged file, it has the entries that are whole."""

    entries: list[object]
    file: JsonFile | None

    @property
    def is_intact(self) -> bool:
        return self.file is not None and not self.file.is_damaged

    @property
    def is_damaged(self) -> bool:
        return self.file is not None and self.file.is_damaged

    @property
    def tail(self) -> Tail | None:
        """None if the file must be rewritten before it can grow."""
        if self.file is None or self.file.is_damaged or not self.file.is_plain_utf8:
            return None
        bracket = self.file.data.rindex(b"]")
        end = len(self.file.data[:bracket].rstrip())
        return Tail(self.file.signature, end, bracket, is_empty=not self.entries)


class InboxFile:
    """Reads and writes the file of one inbox. Each write needs Claude Code's lock on the file."""

    def __init__(self, path: str, disk: Disk) -> None:
        self.path = path
        self._disk = disk
        self._last_read: JsonFile | None = None
        self._was_replaced = False

    def read(self) -> Contents:
        """The file is parsed only if its bytes differ from those of the last read."""
        file = self._last_read = json_files.load(self.path, list, self._last_read)
        if file is None:
            return Contents([], None)
        if file.is_damaged:
            return Contents(list(jsontext.salvage(file.data, envelope.is_entry)), file)
        return Contents(file.value, file)

    @property
    def was_small(self) -> bool:
        """Whether the last read found too little in the file to be worth pruning."""
        file = self._last_read
        if file is None:
            return False
        return len(file.data) < _SMALL_BYTES and len(file.value or ()) <= _SMALL_ENTRIES

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except FileNotFoundError:
            return 0

    def is_unchanged_since(self, tail: Tail) -> bool:
        try:
            return json_files.signature(os.stat(self.path)) == tail.signature
        except FileNotFoundError:
            return False

    def rewrite(self, entries: Iterable[bytes], lock: NativeLock) -> Tail:
        is_busy = self._last_read is not None and len(self._last_read.data) > PAGE
        body = b"[" + _joined(entries, is_first=True)
        return self._replace(body, _PADDING_BYTES if is_busy else 0, lock)

    def append(self, tail: Tail, entries: list[bytes], lock: NativeLock) -> Tail:
        addition = _joined(entries, is_first=tail.is_empty)
        descriptor = self._open(tail)
        try:
            new_tail = self._append_in_place(descriptor, tail, addition, lock)
            if new_tail:
                return new_tail
            body = os.pread(descriptor, tail.end, 0) + addition
        finally:
            os.close(descriptor)
        padding = min(max(len(body) // 8, _PADDING_BYTES), limits.MIB)
        return self._replace(body, padding, lock)

    def mark_read(self, contents: Contents, ids: list[str], lock: NativeLock) -> Tail | None:
        """Marks entries that crewpost wrote as read, in place.

        Unless that works for all of them, nothing is written and None is returned. No sync is
        needed, because a message that a power cut makes unread again is known as a repeat.
        """
        tail = contents.tail
        if tail is None or contents.file is None:
            return None
        data = bytearray(contents.file.data)
        flags = [b'%s,"msgV":1,"msg_id":%s' % (_UNREAD, jsontext.encode(each)) for each in ids]
        offsets = sorted({data.rfind(flag, 0, tail.end) for flag in flags})
        crosses_a_page = any(offset % PAGE + len(_READ) > PAGE for offset in offsets)
        if len(offsets) < len(ids) or -1 in offsets or crosses_a_page:
            return None

        for offset in offsets:
            data[offset : offset + len(_READ)] = _READ
        descriptor = self._open(tail)
        try:
            for _, group in groupby(offsets, key=lambda offset: offset // PAGE):
                in_page = list(group)
                start, stop = in_page[0], in_page[-1] + len(_READ)
                self._disk.patch(descriptor, start, bytes(data[start:stop]), lock)
            return tail._replace(signature=_signature_after_write(descriptor, tail.size, lock))
        finally:
            os.close(descriptor)

    def sync(self) -> None:
        """Call this after `append` or `rewrite`, once the lock is released."""
        if self._was_replaced:
            self._disk.sync_folder(os.path.dirname(self.path))
            self._was_replaced = False
        elif self._disk.sync:
            with open(self.path, "rb", buffering=0) as file:
                self._disk.sync_file(file.fileno())

    def _append_in_place(
        self, descriptor: int, tail: Tail, addition: bytes, lock: NativeLock
    ) -> Tail | None:
        """Returns None, having written nothing, if no write within one page will do."""
        next_page = (tail.end // PAGE + 1) * PAGE
        offset, data, bracket = tail.end, addition, tail.bracket
        fits_into_this_page = tail.end + len(addition) <= min(next_page, tail.bracket)
        if not fits_into_this_page:
            if len(addition) <= PAGE and next_page + len(addition) <= tail.bracket:
                offset = next_page
            elif tail.end + len(addition) + len(_CLOSE) <= next_page and tail.bracket < next_page:
                # The bracket moves, and blanks cover whatever is left of the old end of the array.
                data = (addition + _CLOSE).ljust(tail.bracket + 1 - offset)
                bracket = offset + len(addition) + len(_CLOSE) - 1
            else:
                return None
        self._disk.patch(descriptor, offset, data, lock)
        signature = _signature_after_write(descriptor, max(tail.size, offset + len(data)), lock)
        return Tail(signature, offset + len(addition), bracket, is_empty=False)

    def _open(self, tail: Tail) -> int:
        descriptor = os.open(self.path, os.O_RDWR)
        if json_files.signature(os.fstat(descriptor)) != tail.signature:
            os.close(descriptor)
            raise StoreError(f"Another program wrote {self.path} without its lock.", "Try again.")
        return descriptor

    def _replace(self, body: bytes, padding: int, lock: NativeLock) -> Tail:
        data = b"".join((body, b" " * padding, _CLOSE))
        self._disk.stage(self.path, data, lock)
        self._was_replaced = True
        signature = _signature_after_write(self.path, len(data), lock)
        return Tail(signature, len(body), len(data) - 1, is_empty=body == b"[")


def _signature_after_write(file: int | str, size: int, lock: NativeLock) -> Signature:
    """The write has succeeded. If another may have followed it, the result matches no file."""
    with suppress(OSError, StoreError):
        status = os.stat(file)
        lock.confirm()
        if status.st_size == size:
            return json_files.signature(status)
    return _NO_FILE


def _joined(entries: Iterable[bytes], *, is_first: bool) -> bytes:
    joined = b"".join(b",\n  " + entry for entry in entries)
    return joined.removeprefix(b",") if is_first else joined
