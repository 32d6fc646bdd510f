"""The page that `run --web` serves. It has a process of its own, so it never holds up the run."""

import json
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from crewpost.web.address import Address


@contextmanager
def serving(team: str, listener: socket.socket, address: Address) -> Iterator[None]:
    """Serves the team's page during the block, and until what the user began there has ended."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        start_new_session=True,
        text=True,
    ) as page:
        assert page.stdin
        # Any process can read another's arguments, so the token goes through the pipe.
        print(json.dumps([team, listener.fileno(), address]), file=page.stdin, flush=True)
        listener.close()
        yield


def _serve_until_the_run_ends() -> None:
    from crewpost.web.server import Server
    from crewpost.web.site import TeamSite

    team, descriptor, fields = json.loads(sys.stdin.readline())
    address = Address(*fields)
    site = TeamSite(address, team)
    server = Server(site.routes(), site.revision, address)

    def wait_for_the_run() -> None:
        sys.stdin.read()
        site.wait_for_operations()
        if server.open_pages:
            site.catch_up(team)
        server.stop_after_a_last_refresh()

    threading.Thread(target=wait_for_the_run, daemon=True).start()
    server.run(socket.socket(fileno=descriptor))


if __name__ == "__main__":
    _serve_until_the_run_ends()
