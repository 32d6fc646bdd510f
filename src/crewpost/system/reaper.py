"""A small process that outlives its parent just long enough to end the parent's children.

The parent writes a line to a pipe as each child starts and ends. However the parent dies, the
kernel closes that pipe.
"""

import signal
import subprocess
import sys
from contextlib import suppress

from crewpost.system import processes
from crewpost.system.processes import Process


class Reaper:
    """The parent's end of the pipe to its reaper process."""

    def __init__(self, mark: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def adopt(self, child: Process) -> None:
        self._tell(f"{child.pid} {child.started}\n")

    def forget(self, child: Process) -> None:
        self._tell(f"{child.pid}\n")

    def close(self) -> None:
        """Ends whatever is left, and waits until it is gone."""
        self._process.communicate()

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        # If someone killed the reaper, the next run still finds the children in the ledger.
        with suppress(BrokenPipeError):
            self._process.stdin.write(line.encode())


def _reap(mark: str) -> None:
    # A signal that is sent to every crewpost process must not end the reaper before its work.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # psutil is loaded now, so that the children are ended promptly.
    import psutil  # noqa: F401

    children = {}
    for line in sys.stdin:
        pid, *started = line.split()
        if started:
            children[pid] = Process(int(pid), started[0])
        else:
            children.pop(pid, None)
    processes.end(children.values(), mark)


if __name__ == "__main__":
    _reap(sys.argv[1])
