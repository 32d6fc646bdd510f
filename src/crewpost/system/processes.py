"""Telling processes apart, and ending them. A process is its pid and its start time."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from crewpost.system import posix

if TYPE_CHECKING:
    import psutil

MARK = "CREWPOST_RUN"
"""Set to `RUN/MEMBER/CHILD/`. Descendants inherit it even if they leave the child's group."""

GRACE_SECONDS = 2.0


class Process(NamedTuple):
    """One process, which a later process with the same pid is not taken for."""

    pid: int
    started: str

    @property
    def alive(self) -> bool:
        return find(self.pid) == self


def find(pid: int) -> Process | None:
    """The running process that has this pid now."""
    if sys.platform == "linux":
        # The start is in ticks since boot, which unlike psutil's time ignore changes to the clock.
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(4096).rpartition(b")")[2].split()
        except OSError:
            return None
        ended = not fields or fields[0] in b"ZX"
        return None if ended else Process(pid, f"{_boot_id()}:{fields[19].decode()}")
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return Process(pid, str(_start_time(process)))
    return None


def is_paused(process: Process) -> bool:
    import psutil

    try:
        return process.alive and psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def current() -> Process:
    process = find(os.getpid())
    assert process is not None
    return process


def from_claude_code(record: object) -> Process | None:
    """The process in a roster's `leadProcess`, if its pid means anything here."""
    if not isinstance(record, dict) or type(record.get("pid")) is not int or record["pid"] <= 0:
        return None
    if sys.platform != "linux":
        return _by_start_time(record["pid"], record.get("procStart"), record.get("claimedAt"))
    if record.get("pidSpace") != f"{os.uname().nodename}#{os.readlink('/proc/self/ns/pid')}":
        return None
    return Process(record["pid"], f"{_boot_id()}:{record.get('procStart')}")


class ProcessInfo(NamedTuple):
    """A running process with its command line and its environment."""

    process: Process | None
    arguments: list[str]
    environment: dict[str, str]


def with_argument(word: str) -> Iterator[ProcessInfo]:
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            arguments = process.cmdline()
            if word in arguments:
                yield ProcessInfo(find(process.pid), arguments, _environment_of(process))


def lineage() -> Iterator[ProcessInfo]:
    """This process, then its parent, and so on up."""
    import psutil

    for process in (psutil.Process(), *psutil.Process().parents()):
        with suppress(psutil.Error):
            yield ProcessInfo(
                find(process.pid), process.cmdline() or [""], _environment_of(process)
            )


def end(roots: Iterable[Process], mark: str | None = None) -> None:
    """Ends these processes, those whose mark starts with `mark`, and all their descendants.

    Returns once they are gone: each is asked first, and killed after the grace time.
    """
    import psutil

    roots = list(roots)
    groups = {root.pid for root in roots if root.alive}
    signalled: set[psutil.Process] = set()
    kill_at = time.monotonic() + GRACE_SECONDS
    while True:
        # The family is looked for again each time, since a dying process may still fork.
        newcomers = _family(roots, mark) - signalled
        signalled = {process for process in signalled | newcomers if _is_running(process)}
        if not signalled:
            break
        overdue = time.monotonic() - kill_at
        for process in signalled if overdue > 0 else newcomers:
            with suppress(psutil.Error):
                if overdue > 0:
                    process.kill()
                else:
                    process.terminate()
        if overdue > GRACE_SECONDS:
            # What is left is stuck in the kernel, or may not be signalled by this user.
            break
        time.sleep(0.02)
    for group in groups:
        posix.signal_group(group, posix.SIGKILL)


def family(roots: Iterable[Process], mark: str) -> set[Process]:
    """The processes that `end` would end."""
    found = (find(process.pid) for process in _family(list(roots), mark))
    return {process for process in found if process}


def ports_served_by(marks: tuple[str, ...]) -> set[int]:
    """The TCP ports on which the processes with one of these marks, or their children, listen."""
    import psutil

    ports = set()
    for process in _family([], marks):
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    ports.add(connection.laddr.port)
    return ports


def _family(roots: list[Process], mark: str | tuple[str, ...] | None) -> "set[psutil.Process]":
    import psutil

    root_pids = {root.pid for root in roots if root.alive}
    children: dict[int, list[psutil.Process]] = {}
    frontier = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if pid in root_pids or (
                mark and _environment_of(process).get(MARK, "").startswith(mark)
            ):
                frontier.append(process)
    family = set()
    while frontier:
        process = frontier.pop()
        if process.pid != os.getpid():
            family.add(process)
            frontier += children.pop(process.pid, [])
    return family


def _start_time(process: "psutil.Process") -> float:
    """When the process started, as the kernel noted it then.

    psutil's public `create_time` adds every step of the clock since psutil was imported. On macOS
    a process would then get a new start time, and look dead, whenever the clock is set.
    """
    return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]


def _by_start_time(pid: int, stated_start: object, claimed_at_ms: object) -> Process:
    """Off Linux, Claude Code states a start time as `ps -o lstart` prints it in UTC."""
    found = find(pid)
    if found:
        started = float(found.started)
        is_as_stated = time.asctime(time.gmtime(started)).split() == str(stated_start).split()
        # Whatever got the pid after the lead had ended is younger than the lead's claim.
        is_older_than_claim = isinstance(claimed_at_ms, int) and started * 1000 <= claimed_at_ms
        if is_as_stated or is_older_than_claim:
            return found
    return Process(pid, "ended")


def _is_running(process: "psutil.Process") -> bool:
    return process.is_running() and find(process.pid) is not None


def _environment_of(process: "psutil.Process") -> dict[str, str]:
    import psutil

    try:
        return process.environ()
    except (psutil.Error, OSError):
        return {}


@cache
def _boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return file.read(8).decode()
