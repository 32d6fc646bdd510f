"""The merge queue as a service of a run. `model.merge_plan` decides, and this carries it out."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from crewpost.model import merge_plan
from crewpost.model.attempt import CheckRun, Outcome
from crewpost.model.merge_plan import Check, Outlook, Prefix, Suspect
from crewpost.model.records import QueueRecord
from crewpost.model.task import Task
from crewpost.runtime import commands
from crewpost.runtime.merge import catch_up, review_check
from crewpost.runtime.merge.checker import Checker
from crewpost.runtime.merge.entries import Entries, EntryKey, key_of
from crewpost.runtime.merge.holder import Holder
from crewpost.runtime.merge.pauses import Pauses
from crewpost.runtime.merge.stack import Layer, Stack, Stacker
from crewpost.runtime.merge.trials import Subject, Trials
from crewpost.runtime.run import Run
from crewpost.system.reaper import Reaper
from crewpost.team.tasks.merge_queue import QueueLost
from crewpost.vcs.team_branch import BranchCheckedOut

_LOOK_SECONDS = 0.5
_LACKS_HOSTS = "Its set-up needs a host that is denied, so it waits for a run that allows the host."


class _Accusation(NamedTuple):
    """A suspect's entry, and the run of the check that it failed."""

    entry: Task
    failed: CheckRun


class MergeQueue:
    """Checks the queued tasks in batches, and moves the team's branch to the trees that pass."""

    def __init__(
        self,
        run: Run,
        reaper: Reaper,
        on_change: Callable[[], None],
        only: Collection[str] | None = None,
    ) -> None:
        """With `only`, the queue handles just those tasks, and leaves the user's commits alone."""
        assert run.project
        self.has_caught_up = only is not None
        """The team's branch has what the user committed since the last run."""
        self._run = run
        self._branch = run.project.branch
        self._on_change = on_change
        self._stirred = asyncio.Event()
        self._entries = Entries(run.team, only)
        self._holder = Holder(run)
        self._pauses = Pauses(run)
        self._checker = Checker(run, reaper)
        self._trials = Trials(run, self._checker, self._stirred.set)
        self._stacker = Stacker(run.project, run.team)

        self._suspects: dict[Suspect, _Accusation] = {}
        self._held: dict[str, str] = {}
        self._lacking_hosts: set[EntryKey] = set()
        self._seen: object = None
        self._is_at_rest = False
        self._merged: list[Task] = []
        """The merged tasks whose own branches have yet to be dropped."""

    # What the supervisor and the workers ask

    @property
    def is_busy(self) -> bool:
        """Whether the queue will do more without anyone's help."""
        return not self._is_at_rest

    @property
    def pause_reason(self) -> str | None:
        return self._pauses.reason

    def note_board(self) -> None:
        """Wakes the queue if its entries, or the files that are reserved, have changed."""
        if self._entries.fingerprint() != self._seen:
            self._wake()

    def lift_holds(self) -> bool:
        """Nobody can resolve the open conflicts, so the entries behind them wait no longer."""
        if self.pause_reason or not self._held or not self._entries.lift_reservations():
            return False
        self._wake()
        return True

    async def check_before_review(self, task: Task, commit: str, base: str) -> CheckRun | None:
        """Returns the run in which the work failed its check, if it did."""
        return await review_check.failure_before_review(self._run, self._trials, task, commit, base)

    async def serve(self) -> None:
        """Runs until it is cancelled."""
        try:
            if not self.has_caught_up:
                await catch_up.bring_in(self._run, self._holder, self._trials)
                self.has_caught_up = True
                self._on_change()
            while True:
                self._stirred.clear()
                await self._work()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        await self._stirred.wait()
        finally:
            await self._stand_down()
            await self._checker.close()

    # The queue's own steps

    def _wake(self) -> None:
        self._is_at_rest = False
        self._stirred.set()

    async def _work(self) -> None:
        """Takes steps until the queue has to wait for something."""
        is_waiting_for_a_host = False
        try:
            while True:
                self._look_at_the_board()
                if not self._entries.waiting():
                    await self._stand_down()
                    break
                is_waiting_for_a_host = not await self._holder.hold()
                if is_waiting_for_a_host or not await self._step():
                    break
            shown = self._trials.shown()
            self._holder.publish(
                QueueRecord(checks=shown, held=self._held, paused=self.pause_reason)
            )
            await self._drop_merged_branches()
        except QueueLost:
            await self._stand_down()
            is_waiting_for_a_host = True
        has_more = is_waiting_for_a_host or self._trials.running() or self._pauses.awaits_the_user
        was_at_rest = self._is_at_rest
        self._is_at_rest = not (has_more or self._stirred.is_set())
        if self._is_at_rest and not was_at_rest:
            self._on_change()

    def _look_at_the_board(self) -> None:
        fingerprint = self._entries.fingerprint()
        if fingerprint != self._seen:
            # `note_board` will find nothing new, and the run must not end meanwhile.
            self._seen, self._is_at_rest = fingerprint, False

    async def _stand_down(self) -> None:
        await self._drop_suspicions()
        self._held = {}
        self._pauses.end()
        self._holder.let_go()

    async def _drop_suspicions(self) -> None:
        await self._trials.cancel_all()
        self._trials.forget_failures()
        self._suspects.clear()

    async def _step(self) -> bool:
        """Returns False if there is nothing to do for now."""
        if self.pause_reason:
            return await self._try_to_resume()
        stack = await self._build_stack()
        lacking = (task for task in self._entries.waiting() if key_of(task) in self._lacking_hosts)
        self._held = stack.held | {task.id: _LACKS_HOSTS for task in lacking}
        if stack.conflicted or stack.missing:
            self._return_unmergeable(stack)
            return True

        prefixes = stack.prefixes(self._run.check_of)
        match merge_plan.next_step(self._outlook(stack, prefixes)):
            case None:
                return False
            case merge_plan.Land(count):
                await self._land(stack.layers[:count], prefixes[count - 1].checks)
            case merge_plan.Start(trial):
                self._trials.start(trial, _subject_of(trial.tree, stack))
            case merge_plan.Cancel(trial):
                await self._trials.cancel([trial])
            case merge_plan.Isolate(suspect):
                failed = self._trials.last_failure(suspect.tree, suspect.check)
                self._suspects[suspect] = _Accusation(stack.layers[0].task, failed)
            case merge_plan.Blame(suspect):
                self._blame(suspect)
            case merge_plan.Pause(check):
                failed = self._trials.last_failure(stack.tip_tree, check)
                await self._drop_suspicions()
                self._pauses.begin_for_check(failed, self._entries.waiting())
        return True

    async def _try_to_resume(self) -> bool:
        if not await self._pauses.is_over(self._entries.waiting()):
            return False
        self._pauses.end()
        # The user may have moved the branch meanwhile, and the next hold reads it anew.
        self._holder.let_go()
        return True

    async def _build_stack(self) -> Stack:
        entries = self._entries.waiting()
        waiting = set(map(key_of, entries))
        for suspect, accusation in list(self._suspects.items()):
            if key_of(accusation.entry) not in waiting:
                del self._suspects[suspect]
        suspected = {suspect.task for suspect in self._suspects}
        others = [task for task in entries if task.id not in suspected]
        others = [task for task in others if key_of(task) not in self._lacking_hosts]
        reserved, giving_way = self._entries.reserved(), self._trials.hangs.giving_way(others)
        build = self._stacker.build
        return await asyncio.to_thread(build, self._holder.tip, others, reserved, giving_way)

    def _outlook(self, stack: Stack, prefixes: list[Prefix]) -> Outlook:
        return Outlook(
            stack.tip_tree,
            prefixes,
            list(self._suspects),
            self._trials.verdicts,
            self._trials.running(),
            self._trials.room.size,
            self._run.team.merge_queue.once_passed(),
        )

    async def _land(self, layers: list[Layer], checks: tuple[Check, ...]) -> None:
        try:
            if not await self._holder.land(layers, [check.command for check in checks]):
                return
        except BranchCheckedOut as error:
            self._pauses.begin_for_checkout(error)
            return
        for layer in layers:
            # A later task that changes no file may still change what its check looks at.
            self._trials.forget(layer.tree)
        self._on_change()
        self._merged += [layer.task for layer in layers]

    async def _drop_merged_branches(self) -> None:
        # This can wait whenever there is more to check or to merge.
        while self._merged and not self._stirred.is_set():
            work = self._merged.pop().work
            if work and work.commit:
                branches = self._branch.task_branches
                await asyncio.to_thread(branches.drop, work.branch, within=work.commit)

    def _blame(self, suspect: Suspect) -> None:
        entry, failed = self._suspects.pop(suspect)
        assert entry.work
        if failed.lacks_hosts:
            self._lacking_hosts.add(key_of(entry))
            self._run.team.history.announce(f"Task {entry.id}: {_LACKS_HOSTS} {failed.output}")
            return
        reason = commands.explain_check(failed)
        if entry.work.commit:
            reason += f"\nThe work is on the branch {entry.work.branch}."
        self._trials.forget(suspect.tree)
        self._holder.send_back(entry, Outcome.CHECK_FAILED, reason)
        self._on_change()

    def _return_unmergeable(self, stack: Stack) -> None:
        for task, files, reason in stack.conflicted:
            assert task.work
            self._entries.note_conflict(task)
            where = f"The work is on the branch {task.work.branch}."
            self._holder.send_back(task, Outcome.CONFLICT, f"{reason}\n{where}", files)
        for task in stack.missing:
            self._holder.send_back(task, Outcome.CUT_SHORT, "its work is not in this repository")
        self._on_change()


def _subject_of(tree: str, stack: Stack) -> Subject:
    """Entries that change no file share a tree, and the check is for all of them."""
    ends = [index for index, layer in enumerate(stack.layers) if layer.tree == tree]
    if not ends:
        return Subject(stack.tip, stack.tip, [])
    layers = stack.layers[: ends[-1] + 1]
    return Subject(layers[-1].commit, stack.tip, [layer.task for layer in layers])
