"""A workspace as a run uses it: its blocking calls in a thread, and its set-up as a process."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from crewpost.backends.base import ProcessOwner
from crewpost.runtime import commands
from crewpost.runtime.command_hosts import CommandHosts
from crewpost.runtime.commands import CommandOwner, Output, Place
from crewpost.runtime.fixed_ports import FixedPorts
from crewpost.runtime.run import Run
from crewpost.sandbox import setups
from crewpost.sandbox.sandbox import Access, Sandbox
from crewpost.sandbox.setups import Reach
from crewpost.sandbox.storage import SandboxStorage
from crewpost.system import processes
from crewpost.system.reaper import Reaper
from crewpost.workspace.workspace import Workspace

T = TypeVar("T")


class RunWorkspace:
    """One workspace for as long as a run lasts."""

    def __init__(self, run: Run, name: str, reaper: Reaper) -> None:
        assert run.project
        self.workspace = Workspace(run.project, name)
        self.lacks_hosts = False
        """The last set-up failed after the sandbox had refused it a host."""
        self._run = run
        self._storage: SandboxStorage | None = None
        self._checked_out = ("", "")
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

    def place(self, member: str, owner: ProcessOwner, reach: Reach | None = None) -> Place:
        """For one command. Only a set-up has a `reach`."""
        outside = self._run.environment(member, self.workspace)
        folder, terms = str(self.workspace.folder), self._run.sandboxes.terms
        is_users_own = reach is not None and reach.is_users_own
        # A member that works outside the sandbox would miss what a set-up installs in its home.
        if self._storage is None or terms is None or (is_users_own and not self._is_confined):
            return Place(folder, outside, owner)
        hosts = CommandHosts(self._run, member)
        access = Access(
            secrets=terms.env,
            readable=[*(reach.readable if reach else ()), *map(Path, terms.mounts)],
            ports=hosts.policy.local_ports(),
            has_whole_network=is_users_own,
        )
        sandbox = Sandbox(self._storage, access, outside, hosts.permit)
        return Place(folder, sandbox.variables, owner, sandbox, hosts)

    async def reset(self, head: str, tree: str | None = None, *, setup: str | None) -> None:
        self._checked_out = head, tree or head
        earlier, has_setup = self.workspace.preparation, setup is not None
        await self.call(partial(self.workspace.reset, head, tree, has_setup=has_setup))
        storage = await self.call(partial(self._run.sandboxes.storage_for, self.workspace))
        self._storage = storage
        if storage and self._is_confined:
            is_stale = self.workspace.preparation is not earlier or storage.has_lost_dependencies()
            if await self.call(partial(storage.make_mount_points, has_setup=has_setup)) or is_stale:
                await storage.vacate()
            if is_stale:
                await self.call(storage.wipe)

    async def set_up(self, setup: str | None, member: str, seconds: float) -> str | None:
        """Runs the set-up, unless its last run still holds. Returns why it failed, if it did."""
        if setup is None or self.workspace.has_run(setup):
            return None
        while True:
            reason, hosts = await self._run_setup(setup, member, seconds)
            self.lacks_hosts = bool(reason and hosts and hosts.wanted)
            if hosts is None or not await hosts.conclude(has_failed=reason is not None):
                return reason

    async def _run_setup(
        self, setup: str, member: str, seconds: float
    ) -> tuple[str | None, CommandHosts | None]:
        await self.end_servers()
        self._may_have_servers = True
        reach = await self._clear_storage(self._storage, setup) if self._storage else None
        watch = await self.call(self.workspace.before_setup)
        output, place = Output(), self.place(member, self._setup_owner, reach)
        try:
            failure = await commands.run_script(setup, place, seconds, output)
        except BaseException:
            self.workspace.forget_setup()
            raise
        if failure:
            await self._setup_owner.end_leftovers()
        await self.call(partial(self.workspace.after_setup, None if failure else setup, watch))
        reason = commands.explain("set-up", setup, failure, output.text()) if failure else None
        return reason, place.hosts

    async def _clear_storage(self, storage: SandboxStorage, setup: str) -> Reach:
        """A set-up reaches further than a member, so it must run nothing that a member has left."""
        await storage.vacate()
        self.workspace.forget_setup()
        await self.call(storage.wipe)
        repository, branch = self.workspace.project.repository, self._run.team.merge_queue.branch()

        def reach() -> Reach:
            # HEAD may be the team's own work, which the user has checked out to look at.
            source = repository.tip(branch.source) if branch and branch.source else None
            users_commit = source or repository.git("rev-parse", "HEAD")
            return setups.reach_of(setup, repository, users_commit, *self._checked_out)

        return await self.call(reach)

    @property
    def _is_confined(self) -> bool:
        return self._run.sandboxes.holds_all_of(self.workspace.name)

    async def end_servers(self) -> None:
        """Ends what the set-up has left running. Such a set-up has to be run again."""
        if not self._may_have_servers:
            return
        servers = await asyncio.to_thread(processes.family, [], self._setup_owner.mark)
        if servers:
            self.workspace.forget_setup()
            await self._setup_owner.end_leftovers()
        self._may_have_servers = False

    async def end_servers_on_fixed_ports(self, check: str) -> None:
        """Such a server of the set-up's would answer a check with this workspace's code."""
        if not self._may_have_servers:
            return
        fixed_ports = FixedPorts(self._run, self._checked_out[0], check)
        if await asyncio.to_thread(fixed_ports.served_by, (self._setup_owner.mark,)):
            await self.end_servers()

    async def remove(self) -> None:
        await self.end_servers()
        await self.call(self.workspace.remove)
