"""A process that crewpost starts."""

import asyncio
import os
import time
from contextlib import closing, suppress

from crewpost.backends.transport.child import Child
from crewpost.runtime.commands import CommandOwner
from crewpost.system.reaper import Reaper
from support.agents import required
from support.project import processes_under, until


def test_a_child_whose_start_is_cancelled_ends_with_all_that_it_has_started(home):
    """bubblewrap forks at once, and the fork keeps the output open after bubblewrap is killed."""
    command = ["sh", "-c", f"{required('sleep')} 20 & touch forked; wait"]

    async def cancel_during_the_start(owner):
        child = Child(owner, print, None)
        starting = asyncio.create_task(child.start(command, str(home), os.environ))
        # The event loop stands still as soon as the process exists, so the start cannot finish.
        while not any("forked" in words[-1] for words in processes_under(home) if words):
            await asyncio.sleep(0)
        until((home / "forked").exists)
        assert starting.cancel()
        with suppress(asyncio.CancelledError):
            await starting
        assert starting.cancelled()

    with closing(Reaper("test/")) as reaper:
        began = time.monotonic()
        asyncio.run(cancel_during_the_start(CommandOwner("test/check/", reaper)))
        assert time.monotonic() - began < 15
        assert [required("sleep"), "20"] not in processes_under(home)
