"""A clock that a test can put forward, for a run in another process.

Run as a program, this is `crewpost` with that clock: `clock.py FILE run team.toml`.
"""

import asyncio
import sys
import time
from functools import partial
from pathlib import Path


class SkippingClock:
    """Goes with the machine's clock, ahead by the seconds that a file holds."""

    def __init__(self, file):
        self._file = Path(file)
        self.program = [sys.executable, "-P", __file__, str(file)]

    def now(self):
        return time.time() + self._lead()

    def monotonic(self):
        return time.monotonic() + self._lead()

    async def sleep(self, seconds):
        end = self.monotonic() + seconds
        while self.monotonic() < end:
            await asyncio.sleep(0.01)

    def skip(self, seconds):
        draft = self._file.with_suffix(".draft")
        draft.write_text(str(self._lead() + max(seconds, 0)))
        draft.replace(self._file)

    def _lead(self):
        return float(self._file.read_text()) if self._file.exists() else 0.0


if __name__ == "__main__":
    from crewpost.__main__ import main
    from crewpost.runtime import startup

    startup.open_run = partial(startup.open_run, clock=SkippingClock(sys.argv.pop(1)))
    raise SystemExit(main())
