"""The first process of a sandbox: `init.py GATEWAY ADDRESSES COMMAND...`.

It opens the listening sockets inside the sandbox's network, and hands them to the run outside. So
no byte passes through this process. It is run as a script, and imports little, to start quickly.
"""

import os
import signal
import socket
import sys

LISTENERS = b"L"
"""The first byte of a connection to the gateway that brings listening sockets."""

_NOT_STARTED = 127
# The launcher ignores the first two, and Python the others.
_IGNORED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


def main(gateway: str, addresses: str, *command: str) -> int:
    # The run closes the listeners when this connection ends.
    with socket.socket(socket.AF_UNIX) as connection:
        if addresses:
            connection.connect(gateway)
            _hand_over_listeners(connection, addresses.split(","))
        try:
            child = os.posix_spawnp(command[0], command, os.environ, setsigdef=_IGNORED_SIGNALS)
        except OSError as error:
            print(
                f"{command[0]} could not start in the sandbox: {error.strerror}. "
                "Name the folder that it needs in `mounts`.",
                file=sys.stderr,
            )
            return _NOT_STARTED
        return _wait_for(child)


def _hand_over_listeners(connection: socket.socket, addresses: list[str]) -> None:
    listeners = []
    for address in addresses:
        host, _, port = address.partition(":")
        try:
            listeners.append(socket.create_server((host, int(port))))
        except OSError as error:
            print(f"crewpost: The sandbox cannot open {address}: {error}", file=sys.stderr)
    socket.send_fds(connection, [LISTENERS], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()


def _wait_for(child: int) -> int:
    """Also collects orphans. When this process ends, the kernel ends all others in the sandbox."""
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
