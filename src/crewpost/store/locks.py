"""Claude Code's lock folders, and the kernel locks on which our own writers queue first."""

import itertools
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import TracebackType

from crewpost.errors import StoreError
from crewpost.system import posix

STALE_SECONDS = 10.0
"""Claude Code breaks a lock that is this old."""

_NATIVE_PATIENCE = 15.0
_GUARD_PATIENCE = 45.0
# `is_taken` holds a seat for an instant, which must not turn its rightful taker away.
_SEAT_PATIENCE = 0.05

# No one else makes a lock folder that cannot be entered, so this marks ours atomically.
_OUR_MODE = 0o600
# Making and removing a folder is half the cost of a send, so a busy process moves a spare one in
# and out. Below this many locks, that would not repay the import that it needs.
_FEW_LOCKS = 20
_locks_taken = itertools.count()
_HOLDING = b"holding "


class Guard:
    """A kernel lock on a file of ours. The file carries a note from each holder to the next.

    Within it, an OSError becomes a StoreError.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = -1
        self.note = b""

    def __enter__(self) -> "Guard":
        try:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            if not _keep_trying(lambda: posix.try_lock(self._descriptor), _GUARD_PATIENCE):
                raise StoreError(
                    f"Another crewpost process has held {self._path} for {_GUARD_PATIENCE:.0f} s.",
                    "It may be paused: resume or end it, then try again.",
                )
            self.note = os.read(self._descriptor, 8192).partition(b"\0")[0]
            if self.note.startswith(_HOLDING):
                self._break_abandoned(self.note.removeprefix(_HOLDING))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if self._descriptor >= 0:
            posix.unlock(self._descriptor)
            os.close(self._descriptor)
        if isinstance(error, OSError):
            raise explain(error) from error

    def leave_note(self, note: bytes) -> None:
        os.pwrite(self._descriptor, note + b"\0", 0)
        self.note = note

    def native(self, path: str) -> "NativeLock":
        """Claude Code's lock on a file. Taking it erases the note."""
        self.leave_note(_HOLDING + os.fsencode(f"{path}.lock"))
        busy = next(_locks_taken) >= _FEW_LOCKS
        return NativeLock(f"{path}.lock", f"{self._path}.spare" if busy else None)

    def _break_abandoned(self, lock: bytes) -> None:
        # We hold the guard, so whoever left this lock is dead and need not be waited out.
        with suppress(FileNotFoundError):
            if stat.S_IMODE(os.lstat(lock).st_mode) & 0o777 == _OUR_MODE:
                os.rmdir(lock)
        self.note = b""


class NativeLock:
    """A folder made beside the file, as Claude Code's lock library does it."""

    def __init__(self, path: str, spare: str | None = None) -> None:
        self._path = path
        self._spare = spare
        self._made: tuple[int, int] | None = None
        self._flocked = -1

    def __enter__(self) -> "NativeLock":
        if not _keep_trying(self._try, _NATIVE_PATIENCE):
            raise StoreError(
                f"Another program has held the lock {self._path} for {_NATIVE_PATIENCE:.0f} s.",
                "Try again. If no program is writing there, remove it.",
            )
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # what was written stands, and a lock that is left goes stale
            if self._flocked >= 0:
                os.close(self._flocked)
            elif self._identity() == self._made and not (
                self._spare and posix.move_to_free_name(self._path, self._spare)
            ):
                os.rmdir(self._path)

    def confirm(self) -> None:
        """Call before each write: a holder that was paused may have had its lock broken."""
        if self._made is None:
            return
        if self._identity() != self._made:
            raise StoreError(
                f"The lock {self._path} was broken while this process was paused.", "Try again."
            )
        if time.time() - self._made[1] / 1e9 > STALE_SECONDS / 5:
            os.utime(self._path)
            self._made = self._identity()

    def _try(self) -> bool:
        try:
            if not self._move_spare_in():
                os.mkdir(self._path, _OUR_MODE)
        except FileExistsError:
            with suppress(FileNotFoundError):
                return self._contend()
            return False
        self._made = self._identity()
        return True

    def _move_spare_in(self) -> bool:
        if self._spare is None:
            return False
        try:
            os.utime(self._spare)  # or it would be stale as it arrives
        except FileNotFoundError:
            return False
        return posix.move_to_free_name(self._spare, self._path)

    def _contend(self) -> bool:
        status = os.lstat(self._path)
        if stat.S_ISDIR(status.st_mode):
            if abs(time.time() - status.st_mtime) > STALE_SECONDS:
                os.rmdir(self._path)
            return False
        # A plain file is another tool's flock. It shuts Claude Code out, so that lock is enough.
        descriptor = os.open(self._path, os.O_RDONLY)
        if posix.try_lock(descriptor):
            self._flocked = descriptor
            return True
        os.close(descriptor)
        return False

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = os.lstat(self._path)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns


class FileLocks:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def take(self, seat: str, *, vital: bool = True) -> AbstractContextManager[object] | None:
        descriptor = os.open(f"{self._folder}/{seat}.seat", os.O_RDWR | os.O_CREAT, 0o600)
        if _keep_trying(lambda: posix.try_lock(descriptor), _SEAT_PATIENCE):
            return _holding(descriptor)
        os.close(descriptor)
        return None

    def is_taken(self, seat: str) -> bool:
        try:
            descriptor = os.open(f"{self._folder}/{seat}.seat", os.O_RDONLY)
        except FileNotFoundError:
            return False
        with _holding(descriptor):
            return not posix.try_lock(descriptor, shared=True)


def explain(error: OSError) -> StoreError:
    return StoreError(
        f"{error.filename or 'A team file'} cannot be used: {error.strerror}.",
        "Check the disk's free space and the file's permissions, then try again.",
    )


@contextmanager
def _holding(descriptor: int) -> Iterator[None]:
    try:
        yield
    finally:
        posix.unlock(descriptor)
        os.close(descriptor)


def _keep_trying(attempt: Callable[[], bool], patience: float) -> bool:
    waited, pause = 0.0, 0.0001
    # Counts its own pauses, not the clock, so a machine that slept does not give up on waking.
    while not attempt():
        if waited > patience:
            return False
        time.sleep(pause)
        waited += pause
        pause = min(pause * 1.5, 0.01)
    return True
