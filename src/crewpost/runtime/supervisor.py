"""Runs a team until its board can move no further, or a standing team until it is stopped."""

import asyncio
import threading
import time
from contextlib import closing, suppress

from crewpost.backends.base import LoginMissing
from crewpost.config.schema import DEFAULT_TURN_SECONDS
from crewpost.errors import Conflict, CrewpostError, NotFound
from crewpost.model import graph, names
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.model.task import COMPLETED, IN_PROGRESS
from crewpost.runtime import summary
from crewpost.runtime.notices import tell
from crewpost.runtime.pool import Crew
from crewpost.runtime.scheduler import Dispatcher
from crewpost.runtime.startup import Run
from crewpost.runtime.summary import Summary
from crewpost.runtime.tools import ServeTools
from crewpost.runtime.worker.conversation import Conversation
from crewpost.system import posix
from crewpost.system.reaper import Reaper
from crewpost.team.liveness import presence
from crewpost.team.liveness.hosts import HEARTBEAT_SECONDS
from crewpost.team.shutdowns import GRACE_SECONDS
from crewpost.team.tasks.claims import fits

_TICK_SECONDS = 0.2
_RESCAN_SECONDS = 1.0
"""How often to look for what others did to the board, and for mail that raised no notification."""
_FIRST_ORDER_SECONDS = 10.0
"""How long a standing run that has no members waits to be given one."""


class Supervisor:
    def __init__(self, run: Run, serve_tools: ServeTools, *, standing: bool = False) -> None:
        self._run = run
        self._team = run.team
        self._serve_tools = serve_tools
        self._standing = standing
        self._stopped_by: str | None = None
        self._stop_at = 0.0
        self._began = time.monotonic()
        self._rescan_at = self._beat_at = 0.0
        self._stalled_since: float | None = None

    def stop(self, reason: str, grace: float = 0) -> None:
        """Start nothing more, and end the run after `grace` at the latest.

        Unfinished tasks go back on the board, their attempt not counted.
        """
        deadline = time.monotonic() + grace
        self._stop_at = min(self._stop_at, deadline) if self._stopped_by else deadline
        self._stopped_by = self._stopped_by or reason

    async def run(self) -> Summary:
        posix.prepare_for_children()
        with closing(Reaper(presence.run_mark(self._run.id))) as reaper:
            try:
                async with asyncio.TaskGroup() as group:
                    self._crew = Crew(self._run, reaper, group, self._serve_tools)
                    self._dispatcher = Dispatcher(self._crew)
                    await self._supervise(group)
            except* (LoginMissing, CrewpostError, OSError) as failures:
                self._stopped_by = str(failures.exceptions[0])
        with suppress(CrewpostError):
            self._team.mail.flush_outbox()
        if repository := self._run.repository:
            repository.sides.drop_merged(self._team.tasks.all())
        seconds = time.monotonic() - self._began
        outcome = summary.of(self._run, list(self._crew.workers), self._stopped_by, seconds)
        details = {"ok": outcome.ok, "reason": self._stopped_by}
        self._team.hosts.record_run(
            self._team.hosts.last_run() | {"ended": True},
            Event("run_ended", names.SYSTEM, None, details),
        )
        return outcome

    async def _supervise(self, group: asyncio.TaskGroup) -> None:
        self._run.store_backend.outlast_outages(lambda: not self._stopped_by, self._after_outage)
        self._team.hosts.beat()
        self._crew.assemble()
        chores = [group.create_task(self._tick()), group.create_task(self._watch())]
        while self._advance():
            await self._crew.changed.wait()
            self._crew.changed.clear()
        for chore in chores:
            chore.cancel()
        await self._crew.disband()

    def _after_outage(self, seconds: float) -> None:
        """The whole run stood still, and that time is no member's fault."""
        if threading.current_thread() is threading.main_thread():
            for worker in self._crew:
                worker.desk.limit.extend(seconds)

    async def _watch(self) -> None:
        # Notifications take a while to set up, and the first tasks need not wait for them.
        await asyncio.sleep(0.02)
        await self._crew.poller.watch()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if asking := [w.desk.gate for w in self._crew if w.desk.gate.is_asking]:
                self._team.requests.end_lapsed()
                for gate in asking:
                    gate.collect_answers()
            self._team.mail.flush_outbox()
            self._team.control.serve(self._carry_out)
            for worker in self._crew:
                worker.enforce_budget()
            if reason := self._crew.budget.out_of_time:
                self.stop(reason, min(GRACE_SECONDS, self._run.file.defaults.caps.time or 0))
            if (now := time.monotonic()) >= self._beat_at:
                self._beat_at = now + HEARTBEAT_SECONDS
                self._team.hosts.beat()
                for worker in self._crew:
                    worker.desk.beat()
            if now >= self._rescan_at or self._dispatcher.board_is_stale:
                self._rescan()
                self._crew.changed.set()
            elif self._stopped_by:
                self._crew.changed.set()

    def _carry_out(self, order: Record) -> Record | None:
        self._crew.changed.set()
        if order["kind"] == "stop":
            tell(self._team, f"{order['by']} is stopping the run.")
            self.stop(f"Stopped by {order['by']}.", order["grace"])
        elif order["kind"] == "spawn":
            self._crew.spawn(order["name"], order["table"])
        else:
            worker = self._crew.find(order["name"])
            terminal = worker.agent.offer_terminal() if order["kind"] == "attach" else None
            worker.interrupt()
            return terminal
        return None

    def _rescan(self) -> None:
        began = time.monotonic()
        tasks = self._team.tasks.by_id()
        ours = {job.task.id: (w, job.task) for w in self._crew if (job := w.job) and job.task}
        self._team.claims.free_abandoned(task for task in tasks.values() if task.id not in ours)
        for worker, task in ours.values():
            try:
                self._team.claims.confirm(worker.name, task)
            except (Conflict, NotFound) as lost:
                worker.abandon_job(lost.cause)
        if self._team.roster.made_by_claude_code:  # which deletes its team when it exits
            self._team.back_up()
        self._crew.poller.suspect_all()
        self._dispatcher.board_is_stale = False
        # A huge board is looked over less often, so that looking stays a small share of the time.
        self._rescan_at = time.monotonic() + max(_RESCAN_SECONDS, 20 * (time.monotonic() - began))

    def _advance(self) -> bool:
        """Hand out what can be handed out. Returns whether the run goes on."""
        self._move()
        busy = any(w.job and not w.conversation.awaits_team for w in self._crew)
        if self._stopped_by:
            return busy and time.monotonic() < self._stop_at
        if busy:
            self._stalled_since = None
            return True
        lead = next((w.conversation for w in self._crew if w.conversation.awaits_team), None)
        if self._standing and not lead and not self._crew.budget.exhausted:
            return self._has_members()
        return self._can_move(lead)

    def _has_members(self) -> bool:
        young = time.monotonic() - self._began < _FIRST_ORDER_SECONDS
        return bool(self._run.file.members) or any(self._crew) or (young and not self._crew.workers)

    def _can_move(self, lead: Conversation | None) -> bool:
        """With nobody at work. A lead that waits for its team is the last to be tried."""
        # About to end: decide on a fresh look, not on notifications.
        self._team.mail.flush_outbox()
        self._rescan()
        self._move()
        if self._dispatcher.has_work():
            return True
        if not self._crew.budget.exhausted:
            if self._waits_for_outsiders():
                return True
            if lead and not self._stopped_by:
                lead.board_settled(self._dispatcher.tasks_started)
                return True
        if self._is_unfinished():
            reasons = [self._stopped_by, *(worker.desk.exhausted for worker in self._crew)]
            self._stopped_by = next(filter(None, reasons), None)
        return False

    def _move(self) -> None:
        if self._crew.poller.poll():
            self._rescan()
        if not self._stopped_by:
            self._dispatcher.dispatch()
        for worker in self._crew:
            if worker.job and worker.inbox.wakes:
                worker.conversation.stir()

    def _is_unfinished(self) -> bool:
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        return self._standing or any(t.status != COMPLETED and not t.hidden for t in tasks)

    def _waits_for_outsiders(self) -> bool:
        """People and programs outside the run may hold tasks too."""
        tasks = self._team.tasks.by_id(max_age=float("inf"))
        begun = [t for t in tasks.values() if t.status == IN_PROGRESS and not t.hidden]
        ours = (None, *self._crew.workers)
        theirs = {t.id: t.owner for t in (*begun, *graph.startable(tasks)) if t.owner not in ours}
        if elsewhere := [m.name for m in self._run.file.members if m.name not in ours]:
            # Whose host may not have joined yet.
            roster, ready = self._team.roster, list(graph.startable(tasks))
            for name in elsewhere if not theirs else ():
                task = next((task for task in ready if fits(task, name, roster)), None)
                if task and self._team.presence.state(name, roster) != presence.FAILED:
                    theirs[task.id] = name
                    break
        if not theirs:
            return False
        if any(task.supervised for task in begun):  # those have time limits of their own
            self._stalled_since = None
            return True
        holders = ", ".join(f"task {key} of {name}" for key, name in list(theirs.items())[:5])
        if self._stalled_since is None:
            self._stalled_since = time.monotonic()
            tell(self._team, f"Waiting for {holders}. `crewpost tasks release ID` takes one back.")
        if time.monotonic() - self._stalled_since > DEFAULT_TURN_SECONDS:
            self._stopped_by = f"Nothing moved for an hour, waiting for {holders}."
        return not self._stopped_by
