"""`crewpost`, with a clock that skips a member's waits: `hurried.py CLOCK_FILE run team.toml`."""

import asyncio
import sys
from functools import partial
from importlib.util import find_spec

from crewpost.__main__ import main
from support.clock import SkippingClock

real_sleep = asyncio.sleep


class HurriedClock(SkippingClock):
    async def sleep(self, seconds):
        self.skip(seconds)
        await real_sleep(0)


clock = HurriedClock(sys.argv.pop(1))
if find_spec("crewpost.runtime.startup"):
    from crewpost.runtime import startup

    startup.open_run = partial(startup.open_run, clock=clock)
else:
    # 0.1.0 takes no clock. Its only sleeps of two seconds or more are a member's waits.
    asyncio.sleep = lambda seconds: (clock.sleep if seconds >= 2 else real_sleep)(seconds)
raise SystemExit(main())
