"""Writes files that other programs share, in such a way that no kill leaves a file invalid."""

import errno
import os
import stat
from contextlib import suppress

from crewpost.errors import BadInput, StoreError
from crewpost.model import limits
from crewpost.store.locks import NativeLock
from crewpost.system import posix

PAGE = 4096
"""The kernel copies a write page by page, and a kill can stop the write only between pages."""


def check_size(path: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise BadInput(
            f"{path} is, or would be, over the limit of 256 MiB.",
            "If the file is an inbox, have its mail read. Otherwise move the file aside.",
        )


class Disk:
    """Makes atomic writes. With `sync`, a write is on the disk by the time that it returns."""

    def __init__(self, *, sync: bool) -> None:
        self.sync = sync

    def replace(self, path: str, data: bytes, lock: NativeLock | None = None) -> None:
        self.stage(path, data, lock)
        self.sync_folder(os.path.dirname(path))

    def stage(
        self, path: str, data: bytes, lock: NativeLock | None = None, *, sync: bool = True
    ) -> None:
        """Like `replace`, but the caller syncs the folder, which it can do once for many files."""
        check_size(path, len(data))
        # Claude Code passes over files that are named `*.json.tmp.*`.
        draft = f"{path}.tmp.crewpost"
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
        """Writes in place within one page. Either all of the data is written, or none."""
        assert offset // PAGE == (offset + len(data) - 1) // PAGE
        before = os.pread(descriptor, len(data), offset)
        lock.confirm()
        written = os.pwrite(descriptor, data, offset)
        if written < len(data):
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
        """Makes the folder and its missing parents."""
        if os.path.isdir(path):
            return
        parent = os.path.dirname(path)
        self.make_folder(parent, mode)
        with suppress(FileExistsError):
            os.mkdir(path, mode)
        self.sync_folder(parent)
