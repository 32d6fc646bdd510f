"""Runs a team until its board can move no further."""

import asyncio
import os
import time
from contextlib import AsyncExitStack, closing, suppress

from crewpost.backends.base import LoginMissing, ToolAccess
from crewpost.errors import Conflict, CrewpostError, NotFound
from crewpost.protocol import graph, names
from crewpost.protocol.events import Event
from crewpost.protocol.task import IN_PROGRESS, Task
from crewpost.runtime import summary
from crewpost.runtime.opening import Run, tell
from crewpost.runtime.poller import Poller
from crewpost.runtime.summary import Summary
from crewpost.runtime.teamfile import DEFAULT_TURN_SECONDS
from crewpost.runtime.toolbox import ServeTools, Toolbox
from crewpost.runtime.worker import MOST_MAIL_TURNS, Job, Worker
from crewpost.system import posix
from crewpost.system.reaper import Reaper
from crewpost.team import presence
from crewpost.team.claims import fits

_TICK_SECONDS = 0.25
_RESCAN_SECONDS = 1.0
"""How often to look for what others did to the board, and for mail that raised no notification."""


class Supervisor:
    def __init__(self, run: Run, serve_tools: ServeTools) -> None:
        self._run = run
        self._team = run.team
        self._serve_tools = serve_tools
        self._workers: list[Worker] = []
        self._changed = asyncio.Event()
        self._stopped_by: str | None = None
        self._rescan_at = 0.0
        self._stalled_since: float | None = None

    def stop(self, reason: str) -> None:
        """End the run now. Unfinished tasks go back on the board, their attempt not counted."""
        self._stopped_by = self._stopped_by or reason
        self._changed.set()

    async def run(self) -> Summary:
        began = time.monotonic()
        posix.prepare_for_children()
        async with AsyncExitStack() as stack:
            reaper = stack.enter_context(closing(Reaper(presence.run_mark(self._run.id))))
            specs = self._run.file.members
            self._workers = [Worker(self._run, s, reaper, self._changed.set) for s in specs]
            desks = [worker.desk for worker in self._workers]
            self._poller = Poller(self._team, desks, self._changed.set)
            stack.enter_context(self._poller.consuming())
            await self._offer_tools(stack)
            await self._supervise()
        outcome = summary.of(self._run, self._stopped_by, time.monotonic() - began)
        ended = Event(
            "run_ended", names.SYSTEM, None, {"ok": outcome.ok, "reason": self._stopped_by}
        )
        self._team.presence.record_run(
            (self._team.presence.last_run() or {}) | {"ended": True}, ended
        )
        return outcome

    async def _offer_tools(self, stack: AsyncExitStack) -> None:
        models = {os.urandom(24).hex(): w for w in self._workers if w.spec.backend.is_model}
        if models:
            toolboxes = {token: Toolbox(worker.desk) for token, worker in models.items()}
            url = await stack.enter_async_context(self._serve_tools(toolboxes))
            for token, worker in models.items():
                worker.tools = ToolAccess(url, token)

    async def _supervise(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                background = [group.create_task(worker.serve()) for worker in self._workers]
                background += [group.create_task(self._tick()), group.create_task(self._watch())]
                while not self._stopped_by and self._advance():
                    await self._changed.wait()
                    self._changed.clear()
                await asyncio.sleep(0)  # a task cancelled before it starts would not clean up
                for task in background:
                    task.cancel()
        except* (LoginMissing, CrewpostError) as failures:
            self._stopped_by = str(failures.exceptions[0])
        with suppress(CrewpostError):
            self._team.mail.deliver_owed()

    async def _watch(self) -> None:
        # Notifications take a while to set up, and the first tasks need not wait for them.
        await asyncio.sleep(0.02)
        await self._poller.watch()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if asking := [worker.desk for worker in self._workers if worker.desk.is_asking]:
                self._team.requests.end_lapsed()
                for desk in asking:
                    desk.collect_answers()
            self._team.mail.deliver_owed()
            if time.monotonic() >= self._rescan_at:
                self._rescan()
                self._changed.set()

    def _rescan(self) -> None:
        began = time.monotonic()
        tasks = self._team.tasks.snapshot()
        ours = {job.task.id: w for w in self._workers if (job := w.job) and job.task}
        self._team.claims.free_abandoned(task for task in tasks.values() if task.id not in ours)
        for worker in ours.values():
            assert worker.job
            assert worker.job.task
            try:
                self._team.claims.confirm(worker.name, worker.job.task)
            except (Conflict, NotFound):
                worker.abandon_job()
        self._poller.suspect_all()
        # A huge board is looked over less often, so that looking stays a small share of the time.
        self._rescan_at = time.monotonic() + max(_RESCAN_SECONDS, 20 * (time.monotonic() - began))

    def _advance(self) -> bool:
        """Hand out what can be handed out. Returns whether the run goes on."""
        if self._poller.poll():
            self._rescan()
        self._dispatch()
        if any(worker.job for worker in self._workers):
            self._stalled_since = None
            return True
        # About to end: decide on a fresh look, not on notifications.
        self._team.mail.deliver_owed()
        self._rescan()
        self._poller.poll()
        self._dispatch()
        return self._has_work() or self._waits_for_outsiders()

    def _dispatch(self) -> None:
        free = [worker for worker in self._workers if worker.available]
        if not free:
            return
        roster = self._team.roster
        # A task is not offered again while a member is still on it, whatever the board says.
        held = {job.task.id for worker in self._workers if (job := worker.job) and job.task}
        for task in graph.startable(self._team.tasks.snapshot(max_age=float("inf"))):
            worker = next((w for w in free if fits(task, w.name, roster)), None)
            if worker and task.id not in held and self._give_task(worker, task):
                free.remove(worker)
                if not free:
                    return
        for worker in free:
            self._give_mail(worker)

    def _give_task(self, worker: Worker, task: Task) -> bool:
        try:
            claimed = self._team.claims.claim(worker.name, task, supervised=True)
        except (Conflict, NotFound):
            self._rescan_at = 0
            return False
        worker.give(Job(claimed, self._poller.take_chat(worker.name)))
        for other in self._workers:
            other.mail_turns_left = MOST_MAIL_TURNS
        return True

    def _give_mail(self, worker: Worker) -> None:
        if worker.mail_turns_left and self._poller.has_chat(worker.name):
            mail = self._poller.take_chat(worker.name)
            if mail.messages:
                worker.give(Job(None, mail))
                return
        worker.desk.enter(presence.IDLE)

    def _has_work(self) -> bool:
        """Whether a member has a job, or will have one once it has started or rested."""
        roster = self._team.roster
        tasks = list(graph.startable(self._team.tasks.snapshot(max_age=float("inf"))))
        return any(
            worker.job
            or (worker.mail_turns_left and self._poller.has_chat(worker.name))
            or any(fits(task, worker.name, roster) for task in tasks)
            for worker in self._workers
            if not worker.failed
        )

    def _waits_for_outsiders(self) -> bool:
        """People and programs outside the run may hold tasks too."""
        tasks = self._team.tasks.snapshot(max_age=float("inf"))
        begun = [t for t in tasks.values() if t.status == IN_PROGRESS and not t.hidden]
        failed = {worker.name for worker in self._workers if worker.failed}
        theirs = [t for t in (*begun, *graph.startable(tasks)) if t.owner not in (None, *failed)]
        if not theirs:
            return False
        holders = ", ".join(f"task {task.id} of {task.owner}" for task in theirs[:5])
        if self._stalled_since is None:
            self._stalled_since = time.monotonic()
            tell(self._team, f"Waiting for {holders}. `crewpost tasks release ID` takes one back.")
        if time.monotonic() - self._stalled_since > DEFAULT_TURN_SECONDS:
            self._stopped_by = f"Nothing moved for an hour, waiting for {holders}."
        return not self._stopped_by
