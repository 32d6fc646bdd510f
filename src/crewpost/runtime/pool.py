"""The members that one run keeps alive. They may come and go while the run lasts."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager

from crewpost.backends.base import ToolAccess
from crewpost.config import members
from crewpost.config.members import MemberSpec
from crewpost.errors import BadInput, Conflict, CrewpostError, NotFound
from crewpost.model import names
from crewpost.model.events.teams import Notice, TokenRefused
from crewpost.model.jsontext import Record
from crewpost.model.records import MemberState
from crewpost.runtime.budget import Budget
from crewpost.runtime.lead_tools import LeadToolbox
from crewpost.runtime.merge.queue import MergeQueue
from crewpost.runtime.poller import Poller
from crewpost.runtime.run import Run
from crewpost.runtime.tools import MemberToolbox
from crewpost.runtime.worker.worker import SharedParts, Worker
from crewpost.system.reaper import Reaper
from crewpost.team import membership
from crewpost.team.toolbox import Toolbox

ServeTools = Callable[[Mapping[str, Toolbox], Callable[[], None]], AbstractAsyncContextManager[str]]
"""Serves each token's toolbox, calls back for an unknown token, and yields the URL."""


class WorkerPool:
    """A worker for each member of a run, and the endpoint of their team tools."""

    def __init__(
        self, run: Run, reaper: Reaper, group: asyncio.TaskGroup, serve_tools: ServeTools
    ) -> None:
        self.run = run
        self.changed = asyncio.Event()
        """Set whenever the supervisor may have something to do."""
        self.budget = Budget(run.team.spending, run.file.defaults.caps, run.clock)
        self.poller = Poller(run.team, self.changed.set)
        self.merge_queue = MergeQueue(run, reaper, self.changed.set) if run.project else None
        self.workers: dict[str, Worker] = {}
        """Every worker by name, those that have ended included."""
        self._team = run.team
        self._shared = SharedParts(
            reaper, self.budget, self.merge_queue, self._tools_for, self.changed.set, {}
        )
        self._group = group
        self._serve_tools = serve_tools
        self._tasks: set[asyncio.Task[None]] = set()
        self._toolboxes: dict[str, Toolbox] = {}
        self._tokens: dict[str, str] = {}
        self._url: asyncio.Future[str] | None = None
        self._closing = asyncio.Event()

    def __iter__(self) -> Iterator[Worker]:
        return (worker for worker in list(self.workers.values()) if not worker.ended)

    async def start(self) -> None:
        """Starts the team file's members, and those that were spawned in earlier runs."""
        for spec in self.run.file.hosted:
            self._start_worker(spec)
        for name, spawned in self._team.hosts.spawned().items():
            if name not in self.workers and spawned.host == self._team.hosts.here:
                try:
                    await self.spawn(name, spawned.table)
                except CrewpostError as error:
                    self._team.history.announce(f"{name} cannot be started again. {error}")

    async def spawn(self, name: str, table: Record) -> None:
        defaults = self.run.file.defaults
        # Checking a member's program can take long, as for a Python module that is imported.
        [spec] = await asyncio.to_thread(members.read_group, name, table, defaults)
        if spec.leads:
            raise BadInput(f"{names.LEAD} cannot be spawned.", "Choose another name.")
        if spec.worktree and not self.run.project:
            raise Conflict("This run has no worktrees.", 'Set workspace = "worktree" for the team.')
        if self._closing.is_set():
            raise Conflict("The run is ending.", "Spawn the member once the run has ended.")
        self._refuse_running(name)
        if reason := self.budget.exhausted:
            raise Conflict(reason)
        if defaults.caps.members and self._count_members() >= defaults.caps.members:
            raise Conflict(
                f"The team has reached its limit of {defaults.caps.members} members.",
                "Use the members that it has, or stop one first.",
            )
        self._record_protection(spec)
        self._team.enrol([spec.joiner])
        self._start_worker(spec)
        self._team.hosts.keep_spawned(name, table)

    def find(self, name: str) -> Worker:
        worker = self.workers.get(membership.resolve(name, self._team.roster))
        if worker is None or worker.ended:
            raise NotFound(f"This run has no running member {name}.", "See `crewpost status`.")
        return worker

    async def stop(self) -> None:
        self._closing.set()
        # A task that is cancelled before it has started would not clean up.
        await asyncio.sleep(0)
        for task in self._tasks:
            task.cancel()
        await self._wait_for_workers()

    async def _wait_for_workers(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _record_protection(self, spec: MemberSpec) -> None:
        """Commands that check the member's work after this run must know to confine it."""
        in_force, last = self.run.sandboxes.describe([spec]), self._team.hosts.last_run()
        if in_force and last:
            record = last.replace(check_sandbox=self.run.sandboxes.terms)
            self._team.hosts.record_run(record, Notice(text=in_force))

    def _count_members(self) -> int:
        """The members that run on any host, apart from the lead."""
        others = self._team.roster.members.keys() - {names.LEAD}
        return sum(map(self._team.presence.is_supervised, others))

    def _refuse_running(self, name: str) -> None:
        presence, roster = self._team.presence, self._team.roster
        if name not in roster.members:
            return
        presence.sessions.discover(roster)
        is_session = roster.is_native(name) or presence.sessions.recorded(name)
        if presence.is_supervised(name) or (is_session and not presence.is_gone(name, roster)):
            raise Conflict(
                f"{name} is running already.", "Choose another name, or stop that member first."
            )

    def _start_worker(self, spec: MemberSpec) -> None:
        worker = Worker(self.run, spec, self._shared)
        self.poller.add(spec.name, worker.inbox)
        self.workers[spec.name] = worker
        worker.context.activity.enter(MemberState.STARTING)
        task = self._group.create_task(self._run_worker(worker))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_worker(self, worker: Worker) -> None:
        try:
            await worker.serve()
        finally:
            self.poller.remove(worker.name)
            self._toolboxes.pop(self._tokens.pop(worker.name, ""), None)
            if not worker.is_staying:
                worker.context.shutdown.conclude()
                self._team.shutdowns.clear_up(worker.name)
            self.changed.set()
        has_ever_run = worker.agent.has_started or worker.context.activity.current.session
        if worker.spec not in self.run.file.members and not has_ever_run:
            self._team.shutdowns.clear_up(worker.name)

    async def _tools_for(self, name: str) -> ToolAccess:
        if self._url is None:
            self._url = asyncio.get_running_loop().create_future()
            self._group.create_task(self._host_tools(self._url))
        worker = self.workers[name]
        token = self._tokens.setdefault(name, os.urandom(24).hex())
        toolbox = LeadToolbox(worker, self) if worker.spec.leads else MemberToolbox(worker)
        self._toolboxes[token] = toolbox
        return ToolAccess(await asyncio.shield(self._url), token, toolbox.TOOLS)

    async def _host_tools(self, url: asyncio.Future[str]) -> None:
        def refused() -> None:
            self._team.history.record(TokenRefused())

        async with self._serve_tools(self._toolboxes, refused) as address:
            url.set_result(address)
            await self._closing.wait()
            # Members end before their tools do, since a hook that finds nobody lets its call pass.
            await self._wait_for_workers()
