"""The `crewpost` command inside a sandbox, where no team's files are. The run carries it out."""

import json
import socket
import sys

VARIABLE = "CREWPOST_SANDBOX"
"""Set inside a sandbox, to the path of the gateway's socket."""
COMMAND = b"C"
"""The first byte of a connection to the gateway that brings a command."""

_STANDARD_STREAMS = [0, 1, 2]


def main(gateway: str, arguments: list[str]) -> int:
    if arguments[:1] == ["hook"]:
        return 0  # The user's hooks run in a member too, whose run brings it its mail.
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(gateway)
            socket.send_fds(connection, [COMMAND], _STANDARD_STREAMS)
            connection.sendall(json.dumps(arguments).encode() + b"\n")
            status = connection.recv(1)
        except OSError:
            status = b""
    if not status:
        print("crewpost: Only a member reaches its team from inside the sandbox.", file=sys.stderr)
        return 1
    return status[0]
