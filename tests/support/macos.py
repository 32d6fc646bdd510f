"""psutil's real code for macOS, over an imitation of the kernel whose clock a test can set."""

import importlib
import importlib.metadata
import os
import sys
from contextlib import contextmanager
from unittest import mock

_RUNNING = 2


class Kernel:
    """As on macOS, setting the clock moves the boot time and leaves a process's start time."""

    def __init__(self):
        self.boot_time = 1_700_000_000.0
        self.start_times = {}

    def set_clock_forward(self, seconds):
        self.boot_time += seconds

    def describe(self, pid):
        if pid not in self.start_times:
            raise ProcessLookupError(pid)
        return (1, 0, 0, 0, 0, 0, 0, 0, self.start_times[pid], _RUNNING, "program")


@contextmanager
def simulated():
    """Inside this block `sys.platform` is "darwin", and importing psutil gives its macOS code."""
    kernel = Kernel()
    kernel.start_times[os.getpid()] = kernel.boot_time + 60
    extension = mock.MagicMock(
        version=int(importlib.metadata.version("psutil").replace(".", "")),
        SRUN=_RUNNING,
        ZombieProcessError=type("ZombieProcessError", (Exception,), {}),
        boot_time=lambda: kernel.boot_time,
        proc_kinfo_oneshot=kernel.describe,
        pids=lambda: list(kernel.start_times),
        proc_cmdline=lambda pid: ["program"],
        proc_environ=lambda pid: "",
        proc_is_zombie=lambda pid: False,
    )
    ours = {name: sys.modules.pop(name) for name in _psutil_modules()}
    sys.modules["psutil._psutil_osx"] = extension
    try:
        with mock.patch.object(sys, "platform", "darwin"):
            importlib.import_module("psutil")
            yield kernel
    finally:
        for name in _psutil_modules():
            del sys.modules[name]
        sys.modules.update(ours)


def _psutil_modules():
    return [name for name in sys.modules if name.partition(".")[0] == "psutil"]
