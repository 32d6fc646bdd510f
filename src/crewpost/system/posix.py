"""Every call that only POSIX systems have. A port to Windows replaces this module."""

import fcntl
import os
import sys
from contextlib import suppress

SIGKILL = 9


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Takes a lock that the kernel releases when the descriptor closes or its process dies."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    # Closing is not enough: a child forked meanwhile holds a copy of the descriptor.
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # On macOS, fsync stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def prepare_for_children() -> None:
    """Call in the event loop that is about to start many child processes."""
    import asyncio
    import resource

    # Each member needs five descriptors, and macOS allows a process 256 unless it asks.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    if sys.version_info < (3, 12) and sys.platform == "linux":
        # Python 3.11 would start a thread to wait for each child.
        with suppress(OSError):
            os.close(os.pidfd_open(os.getpid()))
            watcher = asyncio.PidfdChildWatcher()
            asyncio.set_child_watcher(watcher)
            watcher.attach_loop(asyncio.get_running_loop())


def signal_group(group: int, signal: int) -> bool:
    """Returns whether the group had a member."""
    try:
        os.killpg(group, signal)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def discard_typed_input(descriptor: int) -> None:
    import termios

    termios.tcflush(descriptor, termios.TCIFLUSH)


def owns_terminal(descriptor: int) -> bool:
    """False for a background job, which the kernel would stop if it read the terminal."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return os.isatty(descriptor)
