"""Hands out blocks of free ports, so that members and checks can each run a server."""

import random
import socket

from crewpost.errors import Conflict

BLOCK_SIZE = 10
FIRST_UNCOMMON = 12_000
# These lie above the ports that servers commonly use, and below those that the system hands out.
_FIRST_PORTS = range(FIRST_UNCOMMON, 32_000, BLOCK_SIZE)


class Ports:
    """The blocks that one run has handed out."""

    def __init__(self) -> None:
        self._blocks: dict[str, int] = {}

    def block_for(self, owner: str) -> int:
        """The first of ten ports that were free when the owner first asked."""
        if owner not in self._blocks:
            self._blocks[owner] = self._find_block()
        return self._blocks[owner]

    def _find_block(self) -> int:
        unused = list(set(_FIRST_PORTS) - set(self._blocks.values()))
        # Starting at random keeps two runs on one machine apart.
        start = random.randrange(len(unused)) if unused else 0
        for first in unused[start:] + unused[:start]:
            if all(map(_is_free, range(first, first + BLOCK_SIZE))):
                return first
        raise Conflict("This machine has no ten free ports in a row.", "Stop some servers.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
