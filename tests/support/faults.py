"""Stopping an operation at its nth file or database step, with no hook in the product.

A profiler sees each call into C. Those that reach the disk are the steps.
"""

import errno
import os
import signal
import sqlite3
import sys
import threading
import traceback

WRITES = {"open", "mkdir", "write", "pwrite", "flush", "fsync", "fdatasync", "replace", "rename"}
STEPS = WRITES | {"rmdir", "unlink", "ftruncate", "flock", "close", "execute", "executemany"}
_OWNERS = {"posix", "_posixsubprocess", "fcntl", "io", "_io", "sqlite3"}

FINISHED, FAILED, SURVIVED, KILLED = 0, 3, 4, -signal.SIGKILL


def in_child(work):
    """Starts `work` in a fork. Returns a function that waits for its exit status."""
    if (pid := os.fork()) == 0:
        status = 1
        try:
            status = work() or 0
        except BaseException:  # noqa: BLE001  (nothing may unwind into the parent's pytest)
            traceback.print_exc()
        finally:
            os._exit(status)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def at_step(number, fault, steps=STEPS, skip=None):
    """From now on, count steps, and call `fault` just before this one. Returns the names seen.

    `skip` is given the calling frame, and says whether a step does not count.
    """
    seen = []

    def profile(frame, event, function):
        if event != "c_call" or function.__name__ not in steps:
            return
        # Which modules are still to be imported depends on the tests that ran before.
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        owner = function.__module__ or type(function.__self__).__module__
        if owner in _OWNERS and not (skip and skip(frame)):
            seen.append(function.__name__)
            if len(seen) == number:
                fault(function.__name__)

    sys.setprofile(profile)
    threading.setprofile(profile)
    return seen


def steps_for(fault):
    fallible = WRITES | {"execute", "executemany"}
    reads = {"read", "pread", "stat", "fstat", "listdir", "unlink"}
    return {kill: STEPS, fill_disk: fallible}.get(fault, fallible | reads)


def kill(_step):
    os.kill(os.getpid(), signal.SIGKILL)


def break_disk(step):
    if step.startswith("execute"):
        raise sqlite3.OperationalError("disk I/O error")
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def fill_disk(step):
    if step.startswith("execute"):
        raise sqlite3.OperationalError("database or disk is full")
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
