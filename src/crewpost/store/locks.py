"""Locks on local files: the kernel's, and the lock folders that Claude Code uses."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from crewpost.errors import StoreError
from crewpost.system import posix

STALE_SECONDS = 10.0
"""Claude Code breaks a lock folder that is this old."""

_NATIVE_TIMEOUT = 15.0
_WRITER_TIMEOUT = 45.0
# `is_taken` holds a named lock for an instant, which must not turn away a process that wants it.
_NAMED_TIMEOUT = 0.05

# No other program makes a lock folder that cannot be entered, so this mode marks a folder as ours.
_OUR_MODE = 0o600
_HOLDING = b"holding "


class WriterLock:
    """The kernel lock on which crewpost's own writers of one file queue.

    The lock's file carries a hint from each writer to the next. Inside the lock's block, an OSError
    becomes a StoreError.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = -1
        self.hint = b""

    def __enter__(self) -> "WriterLock":
        try:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            if not _keep_trying(lambda: posix.try_lock(self._descriptor), _WRITER_TIMEOUT):
                raise StoreError(
                    f"Another crewpost process has held {self._path} for {_WRITER_TIMEOUT:.0f} s.",
                    "That process may be paused. Resume or end it, then try again.",
                )
            self.hint = os.read(self._descriptor, 8192).partition(b"\0")[0]
            if self.hint.startswith(_HOLDING):
                self._remove_abandoned(self.hint.removeprefix(_HOLDING))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._descriptor >= 0:
            posix.unlock(self._descriptor)
            os.close(self._descriptor)
        if isinstance(error, OSError):
            raise explain(error) from error

    def leave_hint(self, hint: bytes) -> None:
        os.pwrite(self._descriptor, hint + b"\0", 0)
        self.hint = hint

    def native_lock(self, path: str) -> "NativeLock":
        """Claude Code's lock on a file. Asking for it erases the hint."""
        self.leave_hint(_HOLDING + os.fsencode(f"{path}.lock"))
        return NativeLock(f"{path}.lock")

    def _remove_abandoned(self, lock_folder: bytes) -> None:
        # This process has the kernel lock, so the writer that left the folder is dead, and nobody
        # need wait for the folder to go stale.
        with suppress(FileNotFoundError):
            if stat.S_IMODE(os.lstat(lock_folder).st_mode) & 0o777 == _OUR_MODE:
                os.rmdir(lock_folder)
        self.hint = b""


class NativeLock:
    """Claude Code's lock on a file, which is a folder beside that file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._our_folder: tuple[int, int] | None = None
        """The inode and modification time of the folder that this object made."""
        self._locked_file: int | None = None

    def __enter__(self) -> "NativeLock":
        if not _keep_trying(self._try, _NATIVE_TIMEOUT):
            raise StoreError(
                f"Another program has held the lock {self._path} for {_NATIVE_TIMEOUT:.0f} s.",
                "Try again. If no program is writing there, remove the lock.",
            )
        return self

    def __exit__(self, *_: object) -> None:
        # A failure here must not undo what was written, and a lock that is left behind goes stale.
        with suppress(OSError):
            if self._locked_file is not None:
                os.close(self._locked_file)
            elif self._present_folder() == self._our_folder:
                os.rmdir(self._path)

    def confirm(self) -> None:
        """Call this before each write, because a process that was paused may have lost its lock."""
        if self._our_folder is None:
            return
        if self._present_folder() != self._our_folder:
            raise StoreError(
                f"The lock {self._path} was broken while this process was paused.", "Try again."
            )
        _, modified = self._our_folder
        if time.time() - modified / 1e9 > STALE_SECONDS / 5:
            os.utime(self._path)
            self._our_folder = self._present_folder()

    def _try(self) -> bool:
        try:
            os.mkdir(self._path, _OUR_MODE)
        except FileExistsError:
            with suppress(FileNotFoundError):
                return self._try_existing()
            return False
        self._our_folder = self._present_folder()
        return True

    def _try_existing(self) -> bool:
        status = os.lstat(self._path)
        if stat.S_ISDIR(status.st_mode):
            if abs(time.time() - status.st_mtime) > STALE_SECONDS:
                os.rmdir(self._path)
            return False
        # Some tools lock a plain file of this name. That file shuts Claude Code out, so the
        # kernel's lock on the file is enough.
        descriptor = os.open(self._path, os.O_RDONLY)
        if posix.try_lock(descriptor):
            self._locked_file = descriptor
            return True
        os.close(descriptor)
        return False

    def _present_folder(self) -> tuple[int, int] | None:
        try:
            status = os.lstat(self._path)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns


class FileLocks:
    """Named locks, each of which is a kernel lock on a file in one folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def path_of(self, name: str) -> str:
        # The suffix is that of 0.1.0, so that a run of that version is seen to be running.
        return f"{self._folder}/{name}.seat"

    def take(self, name: str) -> AbstractContextManager[object] | None:
        descriptor = os.open(self.path_of(name), os.O_RDWR | os.O_CREAT, 0o600)
        if _keep_trying(lambda: posix.try_lock(descriptor), _NAMED_TIMEOUT):
            return _released_afterwards(descriptor)
        os.close(descriptor)
        return None

    def is_taken(self, name: str) -> bool:
        try:
            descriptor = os.open(self.path_of(name), os.O_RDONLY)
        except FileNotFoundError:
            return False
        with _released_afterwards(descriptor):
            return not posix.try_lock(descriptor, shared=True)


def explain(error: OSError) -> StoreError:
    return StoreError(
        f"{error.filename or 'A team file'} cannot be used: {error.strerror}.",
        "Check the disk's free space and the file's permissions, then try again.",
    )


@contextmanager
def _released_afterwards(descriptor: int) -> Iterator[None]:
    try:
        yield
    finally:
        posix.unlock(descriptor)
        os.close(descriptor)


def _keep_trying(attempt: Callable[[], bool], timeout: float) -> bool:
    # This sums its pauses and reads no clock, so that a machine's sleep does not count.
    waited, pause = 0.0, 0.0001
    while not attempt():
        if waited > timeout:
            return False
        time.sleep(pause)
        waited += pause
        pause = min(pause * 1.5, 0.01)
    return True
