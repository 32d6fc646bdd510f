"""The members that one run keeps alive. They may come and go while it lasts."""

import asyncio
import os
from collections.abc import Iterator

from crewpost.backends.base import LoginMissing, ToolAccess
from crewpost.config import members
from crewpost.config.members import MemberSpec
from crewpost.errors import BadInput, Conflict, CrewpostError, NotFound
from crewpost.model import names
from crewpost.model.jsontext import Record
from crewpost.runtime.budget import Budget
from crewpost.runtime.notices import tell
from crewpost.runtime.poller import Poller
from crewpost.runtime.startup import Run
from crewpost.runtime.tools import LeadToolbox, MemberToolbox, ServeTools
from crewpost.runtime.worker.worker import Worker
from crewpost.system.reaper import Reaper
from crewpost.team import membership
from crewpost.team.liveness import presence
from crewpost.team.toolbox import Toolbox


class Crew:
    def __init__(
        self, run: Run, reaper: Reaper, group: asyncio.TaskGroup, serve_tools: ServeTools
    ) -> None:
        self.run = run
        self.changed = asyncio.Event()
        self.budget = Budget(run.team, run.file.defaults.caps)
        self.poller = Poller(run.team, self.changed.set)
        self.workers: dict[str, Worker] = {}
        """Those that have ended too."""
        self._team = run.team
        self._reaper = reaper
        self._group = group
        self._serve_tools = serve_tools
        self._tasks: set[asyncio.Task[None]] = set()
        self._toolboxes: dict[str, Toolbox] = {}
        self._tokens: dict[Worker, str] = {}
        self._url: asyncio.Future[str] | None = None
        self._disbanding = asyncio.Event()
        self._merge_queue = asyncio.Lock()

    def __iter__(self) -> Iterator[Worker]:
        return (worker for worker in list(self.workers.values()) if not worker.ended)

    def assemble(self) -> None:
        """The team file's members, and those that were spawned in earlier runs."""
        for spec in self.run.file.hosted:
            self._hire(spec)
        for name, spawned in self._team.hosts.spawned().items():
            if name not in self.workers and spawned["host"] == self._team.hosts.here:
                try:
                    self.spawn(name, spawned["table"])
                except CrewpostError as error:
                    tell(self._team, f"{name} cannot be started again. {error}")

    def spawn(self, name: str, table: Record) -> None:
        defaults = self.run.file.defaults
        [spec] = members.read_group(name, table, defaults)
        if spec.leads:
            raise BadInput(f"{names.LEAD} cannot be spawned.", "Choose another name.")
        if spec.worktree and not self.run.repository:
            raise Conflict("This run has no worktrees.", 'Set workspace = "worktree" for the team.')
        self._refuse_live(name)
        if reason := self.budget.exhausted:
            raise Conflict(reason)
        if defaults.caps.members and self._count_members() >= defaults.caps.members:
            raise Conflict(
                f"The team has reached its limit of {defaults.caps.members} members.",
                "Use those that it has, or stop one first.",
            )
        membership.enrol(
            self._team.store, [membership.Joiner(name, name, defaults.folder, spec.settings.model)]
        )
        self._hire(spec._replace(optional=True))
        self._team.hosts.keep_spawned(name, table)

    def find(self, name: str) -> Worker:
        worker = self.workers.get(membership.resolve(name, self._team.roster))
        if worker is None or worker.ended:
            raise NotFound(f"This run has no running member {name}.", "See `crewpost status`.")
        return worker

    async def disband(self) -> None:
        await asyncio.sleep(0)  # a task cancelled before it starts would not clean up
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        # Members end before their tools do: a hook that finds no one there lets its call through.
        if tasks:
            await asyncio.wait(tasks)
        self._disbanding.set()

    def _count_members(self) -> int:
        """On all hosts, the lead aside."""
        others = self._team.roster.members.keys() - {names.LEAD}
        return sum(map(self._team.presence.is_supervised, others))

    def _refuse_live(self, name: str) -> None:
        team = self._team
        if name not in team.roster.members:
            return
        ours = team.presence.is_supervised(name)
        team.presence.sessions.discover(team.roster)
        theirs = team.roster.is_native(name) or team.presence.sessions.recorded(name)
        if ours or (theirs and not team.presence.is_gone(name, team.roster)):
            raise Conflict(f"{name} is running already.", "Choose another name, or stop it first.")

    def _hire(self, spec: MemberSpec) -> None:
        worker = Worker(
            self.run,
            spec,
            self._reaper,
            self.budget,
            self._tools_for,
            self.changed.set,
            self._merge_queue,
        )
        self.poller.add(spec.name, worker.inbox)
        self.workers[spec.name] = worker
        worker.desk.enter(presence.STARTING)
        self._tasks.add(task := self._group.create_task(self._employ(worker)))
        task.add_done_callback(self._tasks.discard)

    async def _employ(self, worker: Worker) -> None:
        spawned = worker.spec not in self.run.file.members
        try:
            await worker.serve()
        except LoginMissing:
            if not worker.spec.optional:
                raise
        finally:
            self.poller.remove(worker.name)
            self._toolboxes.pop(self._tokens.pop(worker, ""), None)
            if not worker.is_staying:
                worker.desk.departure.conclude()
                self._team.shutdowns.clear_up(worker.name)
            self.changed.set()
        if spawned and not worker.agent.has_started and not worker.desk.activity.session:
            self._team.shutdowns.clear_up(worker.name)

    async def _tools_for(self, worker: Worker) -> ToolAccess:
        if self._url is None:
            self._url = asyncio.get_running_loop().create_future()
            self._group.create_task(self._host_tools(self._url))
        token = self._tokens.setdefault(worker, os.urandom(24).hex())
        toolbox = LeadToolbox(worker, self) if worker.spec.leads else MemberToolbox(worker)
        self._toolboxes[token] = toolbox
        return ToolAccess(await asyncio.shield(self._url), token, toolbox.TOOLS)

    async def _host_tools(self, url: asyncio.Future[str]) -> None:
        def refused() -> None:
            self._team.history.record("token_refused", names.SYSTEM)

        async with self._serve_tools(self._toolboxes, refused) as address:
            url.set_result(address)
            await self._disbanding.wait()
