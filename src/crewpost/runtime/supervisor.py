"""Runs a team until its board can move no further, or a standing team until it is stopped."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from crewpost.errors import Conflict, CrewpostError, NotFound
from crewpost.model import contest, graph
from crewpost.model.causes import Cause
from crewpost.model.events.teams import RunEnded
from crewpost.model.records import ControlCommand, ControlReply, MemberState
from crewpost.model.task import UNDER_WAY
from crewpost.runtime import summary
from crewpost.runtime.merge import leftovers, remote_outages
from crewpost.runtime.outsiders import Outsiders
from crewpost.runtime.pool import ServeTools, WorkerPool
from crewpost.runtime.run import Run
from crewpost.runtime.scheduler import Scheduler
from crewpost.runtime.summary import Summary
from crewpost.runtime.worker.conversation import Conversation
from crewpost.system import posix
from crewpost.system.reaper import Reaper
from crewpost.team.liveness import presence
from crewpost.team.liveness.hosts import HEARTBEAT_SECONDS
from crewpost.team.shutdowns import GRACE_SECONDS

_TICK_SECONDS = 0.2
_RESCAN_SECONDS = 1.0
"""How often to look for what others did to the board, and for mail that raised no notification."""
_FIRST_COMMAND_SECONDS = 10.0
"""How long a standing run that has no members waits to be given one."""
# These threads only wait, and an unreachable remote must not take all of them.
_THREADS = 64


class Supervisor:
    """The event loop of one run, which decides when the run is over."""

    def __init__(self, run: Run, serve_tools: ServeTools, *, stays_up: bool = False) -> None:
        self._run = run
        self._team = run.team
        self._now = run.clock.monotonic
        self._serve_tools = serve_tools
        self._stays_up = stays_up
        self._outsiders = Outsiders(run)
        self._stop_reason: str | None = None
        self._stop_cause: Cause | None = None
        self._stop_at = 0.0
        self._began = self._now()
        self._rescan_at = 0.0

    def stop(self, reason: str, grace: float = 0, cause: Cause = Cause.STOPPED) -> None:
        """Start nothing more, and end the run after `grace` at the latest.

        Unfinished tasks go back on the board, and their attempts are not counted.
        """
        deadline = self._now() + grace
        self._stop_at = min(self._stop_at, deadline) if self._stop_reason else deadline
        self._note_stop(cause, reason)

    def _note_stop(self, cause: Cause | None, reason: str | None) -> None:
        """The first reason stands."""
        if reason and not self._stop_reason:
            self._stop_cause, self._stop_reason = cause, reason

    async def run(self) -> Summary:
        posix.prepare_for_children()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        with closing(Reaper(presence.run_mark(self._run.id))) as reaper:
            try:
                async with asyncio.TaskGroup() as group:
                    self._group = group
                    self._pool = WorkerPool(self._run, reaper, group, self._serve_tools)
                    self._scheduler = Scheduler(self._pool)
                    await self._supervise()
            except* (CrewpostError, OSError) as failures:
                self._stop_cause, self._stop_reason = Cause.ERROR, str(failures.exceptions[0])
        return await self._conclude()

    async def _supervise(self) -> None:
        self._run.directory.wait_out_outages(lambda: not self._stop_reason, self._after_outage)
        self._team.hosts.beat()
        chores = [self._group.create_task(chore) for chore in (self._beat(), self._watch())]
        await self._pool.start()
        chores.append(self._group.create_task(self._tick()))
        if queue := self._pool.merge_queue:
            chores.append(self._group.create_task(queue.serve()))
        with remote_outages.waited_out(self._run):
            while self._advance():
                await self._pool.changed.wait()
                self._pool.changed.clear()
        for chore in chores:
            chore.cancel()
        await self._pool.stop()

    async def _conclude(self) -> Summary:
        with suppress(CrewpostError):
            self._team.mail.flush_outbox()
        git = None
        if project := self._run.project:
            git = await asyncio.to_thread(leftovers.after_run, project, self._team.tasks.all())
        seconds = self._now() - self._began
        outcome = summary.of(self._run, list(self._pool.workers), self._stop_reason, seconds, git)
        last = self._team.hosts.last_run()
        assert last
        cause, reason = self._stop_cause, self._stop_reason
        ended = last.replace(ended=True, stop_cause=cause, stop_reason=reason)
        self._team.hosts.record_run(ended, RunEnded(ok=outcome.ok, reason=reason, cause=cause))
        return outcome

    def _after_outage(self, seconds: float) -> None:
        """The whole run stood still, and that time is no member's fault."""
        if threading.current_thread() is threading.main_thread():
            for worker in self._pool:
                worker.context.limit.extend(seconds)

    # Chores

    async def _watch(self) -> None:
        # Notifications take a while to set up, and the first tasks need not wait for them.
        await asyncio.sleep(0.02)
        await self._pool.poller.watch()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._team.hosts.beat()
            for worker in self._pool:
                worker.beat()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._collect_answers()
            self._team.mail.flush_outbox()
            for command_id, command in self._team.control.take().items():
                self._group.create_task(self._obey(command_id, command))
            if reason := self._pool.budget.out_of_time:
                self.stop(
                    reason, min(GRACE_SECONDS, self._run.file.defaults.caps.time or 0), Cause.CAP
                )
            if self._now() >= self._rescan_at or self._scheduler.board_is_stale:
                self._rescan()
                self._pool.changed.set()
            elif self._stop_reason:
                self._pool.changed.set()

    def _collect_answers(self) -> None:
        asking = [worker.context.gate for worker in self._pool if worker.context.gate.is_asking]
        if asking:
            self._team.requests.end_lapsed()
        for broker in asking:
            broker.collect_answers()

    async def _obey(self, command_id: str, command: ControlCommand) -> None:
        try:
            self._team.control.reply(command_id, await self._carry_out(command))
        except CrewpostError as error:
            self._team.control.reply(command_id, error)
        self._pool.changed.set()

    async def _carry_out(self, command: ControlCommand) -> ControlReply:
        if command.kind == "stop":
            self._team.history.announce(f"{command.by} is stopping the run.")
            self.stop(f"Stopped by {command.by}.", command.grace)
            return ControlReply()
        if command.kind == "spawn":
            await self._pool.spawn(command.name, command.table)
            return ControlReply()
        worker = self._pool.find(command.name)
        terminal = worker.agent.offer_terminal() if command.kind == "attach" else None
        worker.interrupt()
        return ControlReply(terminal=terminal)

    def _rescan(self) -> None:
        """Reads what other processes have done to the board."""
        began = self._now()
        tasks = self._team.tasks.by_id()
        held = [
            (worker, worker.job.task) for worker in self._pool if worker.job and worker.job.task
        ]
        ours = {(task.id, task.candidate) for _, task in held}
        claimed = contest.all_parts(task for task in tasks.values() if task.state in UNDER_WAY)
        self._team.claims.free_abandoned(t for t in claimed if (t.id, t.candidate) not in ours)
        self._team.tasks.correct_files(tasks.values())
        for worker, task in held:
            try:
                self._team.supervised.confirm(task)
            except (Conflict, NotFound) as lost:
                worker.abandon_job(lost.cause)
        # Claude Code deletes its team when it exits.
        if self._team.roster.made_by_claude_code:
            self._team.back_up()
        self._pool.poller.mark_all_changed()
        self._scheduler.note_rescan()
        # A huge board is read less often, so that reading it stays a small share of the time.
        self._rescan_at = self._now() + max(_RESCAN_SECONDS, 20 * (self._now() - began))

    # Whether the run goes on

    def _advance(self) -> bool:
        """Hands out what can be handed out. Returns whether the run goes on."""
        self._hand_out()
        queue = self._pool.merge_queue
        at_work = [w for w in self._pool if w.job and not w.conversation.awaits_team]
        if self._stop_reason:
            at_work = [worker for worker in at_work if not worker.wait.current]
        is_busy = bool(at_work) or (queue is not None and queue.is_busy)
        if self._stop_reason:
            return is_busy and self._now() < self._stop_at
        if is_busy:
            self._outsiders.note_progress()
            return True
        lead = next((w.conversation for w in self._pool if w.conversation.awaits_team), None)
        if self._stays_up and not lead and not self._pool.budget.exhausted:
            if queue and not self._scheduler.has_work():
                queue.lift_holds()
            return self._has_members()
        return self._can_move(lead)

    def _hand_out(self) -> None:
        if self._pool.poller.poll():
            self._rescan()
        queue = self._pool.merge_queue
        if not self._stop_reason and (queue is None or queue.has_caught_up):
            self._scheduler.dispatch()
        if queue:
            queue.note_board()
        for worker in self._pool:
            if worker.job and worker.inbox.wakes:
                worker.conversation.stir()

    def _has_members(self) -> bool:
        is_young = self._now() - self._began < _FIRST_COMMAND_SECONDS
        awaits_first = is_young and not self._pool.workers
        return bool(self._run.file.members) or any(self._pool) or awaits_first

    def _can_move(self, lead: Conversation | None) -> bool:
        """For when nobody is at work. A lead that waits for its team is the last to be tried."""
        # The run is about to end, so this is decided on a fresh look and not on notifications.
        self._team.mail.flush_outbox()
        self._rescan()
        self._hand_out()
        queue = self._pool.merge_queue
        if self._scheduler.has_work() or (queue and queue.is_busy):
            return True
        if not self._pool.budget.exhausted:
            if self._outsiders.are_worth_waiting_for(self._pool.workers):
                return True
            self._note_stop(Cause.HELD_OUTSIDE, self._outsiders.gave_up)
            # At a cap the holds stay, or each cap would count as a conflict of every held task.
            if queue and queue.lift_holds():
                return True
        if queue and queue.pause_reason:
            self._note_stop(Cause.QUEUE_PAUSED, queue.pause_reason)
        if lead and not (self._stop_reason or self._pool.budget.exhausted):
            lead.board_settled(self._scheduler.tasks_started)
            return True
        if self._is_unfinished():
            self._note_why_members_stopped()
        return False

    def _note_why_members_stopped(self) -> None:
        for worker in self._pool:
            self._note_stop(Cause.CAP, worker.context.exhausted)
        for worker in self._pool.workers.values():
            activity = worker.context.activity.current
            if activity.state is MemberState.FAILED and self._scheduler.has_work_for(worker):
                self._note_stop(activity.cause, activity.detail)

    def _is_unfinished(self) -> bool:
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        return self._stays_up or any(map(graph.is_unfinished, tasks))
