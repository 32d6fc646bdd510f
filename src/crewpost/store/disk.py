"""Reading and writing files that other programs share, so that no kill leaves one invalid."""

import errno
import os
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from crewpost.errors import BadInput, StoreError
from crewpost.model import jsontext, limits
from crewpost.model.events.base import Event
from crewpost.model.events.teams import FileSalvaged
from crewpost.store.locks import NativeLock, explain
from crewpost.system import posix

PAGE = 4096
"""The kernel copies a write page by page, and a kill can stop it only between pages."""

# File times advance in ticks, so a file written this recently may change again unnoticed.
_SETTLE_NANOSECONDS = 25_000_000
_TORN_PAUSES = (0.002, 0.01, 0.04, 0.15)

Signature = tuple[int, int, int]


class FileContent(NamedTuple):
    data: bytes
    signature: Signature
    value: Any
    """None if the file is damaged."""


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_ctime_ns


def settled(seen: Signature) -> Signature | None:
    """The signature, if any later write is sure to change it."""
    return seen if time.time_ns() - seen[2] > _SETTLE_NANOSECONDS else None


def load(path: str, shape: type, known: FileContent | None = None) -> FileContent | None:
    """Read a JSON file, or None if there is none. Bytes equal to `known` are not parsed again."""
    for pause in (*_TORN_PAUSES, None):
        try:
            data, seen = _read(path)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise explain(error) from error
        if known and known.value is not None and data == known.data:
            return known._replace(signature=seen)
        with suppress(ValueError):
            if isinstance(value := jsontext.decode(data), shape):
                return FileContent(data, seen, value)
        # Claude Code writes in place, so a fresh file that does not parse may be half written.
        is_fresh = len(data) != seen[1] or time.time_ns() - seen[2] < 1e9
        if pause is None or not is_fresh:
            break
        time.sleep(pause)
    return FileContent(data, seen, None)


def changed_among(
    folder: str, stems: list[str], suffix: str, known: Mapping[str, Signature | None]
) -> list[str]:
    """The files that are new, gone, or not as they were."""
    if not (stems and known):
        return stems
    changed = []
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return stems
    try:
        for stem in stems:
            try:
                status = os.stat(stem + suffix, dir_fd=descriptor)
                if known[stem] != (status.st_ino, status.st_size, status.st_ctime_ns):
                    changed.append(stem)
            except (OSError, KeyError):
                changed.append(stem)
    finally:
        os.close(descriptor)
    return changed


def is_plain_utf8(data: bytes) -> bool:
    """Claude Code reads neither a byte-order mark nor UTF-16."""
    return b"\0" not in data[:4] and not data.startswith(b"\xef\xbb\xbf")


def check_size(path: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise BadInput(
            f"{path} is, or would be, over the limit of 256 MiB.",
            "Have its mail read, or move the file aside.",
        )


def list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _read(path: str) -> tuple[bytes, Signature]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        check_size(path, status.st_size)
        return os.read(descriptor, status.st_size + 1), signature(status)
    finally:
        os.close(descriptor)


class Disk:
    """Writes. With `sync`, each is on the disk when it returns."""

    def __init__(self, *, sync: bool) -> None:
        self.sync = sync

    def replace(self, path: str, data: bytes, lock: NativeLock | None = None) -> None:
        self.stage(path, data, lock)
        self.sync_folder(os.path.dirname(path))

    def stage(
        self, path: str, data: bytes, lock: NativeLock | None = None, *, sync: bool = True
    ) -> None:
        """Like `replace`, but the caller syncs the folder, once for many files."""
        check_size(path, len(data))
        draft = f"{path}.tmp.crewpost"  # Claude Code passes over `*.json.tmp.*`
        try:
            with open(draft, "wb", PAGE) as file:
                with suppress(FileNotFoundError):
                    os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
                file.write(data)
                file.flush()
                if sync:
                    self.sync_file(file.fileno())
            if lock:
                lock.confirm()
            os.replace(draft, path)
        except (OSError, StoreError):
            with suppress(OSError):
                os.unlink(draft)
            raise

    def patch(self, descriptor: int, offset: int, data: bytes, lock: NativeLock) -> None:
        """Write within one page: all of it, or none."""
        assert offset // PAGE == (offset + len(data) - 1) // PAGE
        before = os.pread(descriptor, len(data), offset)
        lock.confirm()
        if (written := os.pwrite(descriptor, data, offset)) < len(data):
            os.pwrite(descriptor, before[:written], offset)
            if written > len(before):
                os.ftruncate(descriptor, offset + len(before))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def sync_file(self, descriptor: int) -> None:
        if self.sync:
            posix.sync(descriptor)

    def sync_folder(self, path: str) -> None:
        if self.sync:
            posix.sync_folder(path)

    def make_folder(self, path: str, mode: int = 0o777) -> None:
        """With its parents."""
        if not os.path.isdir(path):
            self.make_folder(parent := os.path.dirname(path), mode)
            with suppress(FileExistsError):
                os.mkdir(path, mode)
            self.sync_folder(parent)


class Salvage:
    """Keeps the bytes of a damaged file before it is rewritten."""

    def __init__(self, folder: str, disk: Disk, record: Callable[[Event], None]) -> None:
        self._folder = folder
        self._disk = disk
        self._record = record

    def set_aside(self, path: str, data: bytes) -> None:
        self._disk.make_folder(self._folder, 0o700)
        copy = f"{self._folder}/{time.time_ns()}-{os.path.basename(path)}"
        self._disk.replace(copy, data)
        self._record(FileSalvaged(file=path, copy=copy))
