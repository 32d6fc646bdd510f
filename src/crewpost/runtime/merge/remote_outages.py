"""Lets a run wait for a remote that is down, and tells the user so."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from crewpost.model.plaintext import excerpt
from crewpost.runtime.run import Run


@contextmanager
def waited_out(run: Run) -> Iterator[None]:
    """After the block no transfer waits any longer, so that the run can end."""
    remote = run.project.branch.remote if run.project else None
    if remote is None:
        yield
        return
    loop = asyncio.get_running_loop()

    def report(words: str | None) -> None:
        loop.call_soon_threadsafe(partial(_record, run, remote.name, words))

    remote.wait_out_outages(report)
    try:
        yield
    finally:
        remote.stop_retrying()


def _record(run: Run, remote: str, words: str | None) -> None:
    outage = None
    if words is not None:
        outage = (
            f"The remote {remote} cannot be reached. The run waits for the remote, and no task "
            f"loses an attempt. git says: {excerpt(words, 500)}"
        )
    run.team.hosts.record_remote_outage(outage, outage or f"The remote {remote} is back.")
