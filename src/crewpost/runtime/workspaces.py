"""A workspace as a run uses it: its blocking calls in a thread, and its set-up as a process."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from crewpost.backends.base import ProcessOwner
from crewpost.runtime import commands
from crewpost.runtime.commands import CommandOwner, Output, Place
from crewpost.runtime.run import Run
from crewpost.system import processes
from crewpost.system.reaper import Reaper
from crewpost.workspace.workspace import Workspace

T = TypeVar("T")


class RunWorkspace:
    """One workspace for as long as a run lasts."""

    def __init__(self, run: Run, name: str, reaper: Reaper) -> None:
        assert run.project
        self.workspace = Workspace(run.project, name)
        self._run = run
        self._in_use = threading.Lock()
        # A server that the set-up starts stays until the set-up is run again.
        self._setup_owner = CommandOwner(run.mark_of(f"{name}.setup"), reaper)
        self._may_have_servers = False

    async def call(self, steps: Callable[[], T]) -> T:
        """Runs blocking steps off the event loop, after any whose caller was cancelled."""

        def alone() -> T:
            with self._in_use:
                return steps()

        return await asyncio.to_thread(alone)

    def place(self, member: str, owner: ProcessOwner) -> Place:
        environment = self._run.environment(member, self.workspace)
        return Place(str(self.workspace.folder), environment, owner)

    async def reset(self, head: str, tree: str | None = None, *, setup: str | None) -> None:
        await self.call(partial(self.workspace.reset, head, tree, has_setup=setup is not None))

    async def set_up(self, setup: str | None, member: str, seconds: float) -> str | None:
        """Runs the set-up, unless its last run still holds. Returns why it failed, if it did."""
        if setup is None or self.workspace.has_run(setup):
            return None
        await self.end_servers()
        self._may_have_servers = True
        watch = await self.call(self.workspace.before_setup)
        output, place = Output(), self.place(member, self._setup_owner)
        try:
            failure = await commands.run_script(setup, place, seconds, output)
        except BaseException:
            self.workspace.forget_setup()
            raise
        if failure:
            await self._setup_owner.end_leftovers()
        await self.call(partial(self.workspace.after_setup, None if failure else setup, watch))
        return commands.explain("set-up", setup, failure, output.text()) if failure else None

    async def end_servers(self) -> None:
        """Ends what the set-up has left running. Such a set-up has to be run again."""
        if not self._may_have_servers:
            return
        servers = await asyncio.to_thread(processes.family, [], self._setup_owner.mark)
        if servers:
            self.workspace.forget_setup()
            await self._setup_owner.end_leftovers()
        self._may_have_servers = False

    async def remove(self) -> None:
        await self.end_servers()
        await self.call(self.workspace.remove)
