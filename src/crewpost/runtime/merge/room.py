"""Lets no more of a team's checks run on this machine than `[merge] parallel` says.

The checks may share a port or a database, and they come from several processes: the run, `land`
and `tasks reject`. So each place is a kernel lock on a file, which a kill releases too.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from crewpost.runtime.run import Run
from crewpost.system import posix

_LOOK_SECONDS = 0.05


class CheckRoom:
    """The places for checks, as one process sees them."""

    def __init__(self, run: Run) -> None:
        self.size = run.checks_at_once
        folder = Path(run.directory.private_folder(run.team.name), "check-places")
        folder.mkdir(exist_ok=True)
        self._door = folder / "door"
        self._places = [folder / str(number) for number in range(self.size)]
        self._in_this_process = asyncio.Semaphore(self.size)

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        """Waits for a free place, and holds it for the block."""
        async with self._in_this_process:
            with ExitStack() as at_place:
                # Whoever waits holds the door, or a busy queue would take its own place back.
                with ExitStack() as at_door:
                    await _lock_one_of([self._door], at_door)
                    await _lock_one_of(self._places, at_place)
                yield


async def _lock_one_of(paths: Sequence[Path], held: ExitStack) -> None:
    files = [held.enter_context(path.open("a")) for path in paths]
    while True:
        for file in files:
            if posix.try_lock(file.fileno()):
                held.callback(posix.unlock, file.fileno())
                return
        await asyncio.sleep(_LOOK_SECONDS)
