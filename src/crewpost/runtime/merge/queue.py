"""The merge queue as a service of a run. `model.merge_plan` decides, and this carries it out."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import ClaimLost, NotFound
from crewpost.model import merge_plan
from crewpost.model.attempt import CheckRun, Outcome
from crewpost.model.events.tasks import QueuePaused
from crewpost.model.merge_plan import Check, Outlook, Prefix, Suspect, Trial
from crewpost.model.records import QueueRecord
from crewpost.model.task import Task
from crewpost.runtime import commands
from crewpost.runtime.merge import catch_up
from crewpost.runtime.merge.checker import Checker
from crewpost.runtime.merge.landing import Lander
from crewpost.runtime.merge.stack import Stack, Stacker
from crewpost.runtime.merge.trials import Subject, Trials
from crewpost.runtime.run import Run
from crewpost.system.reaper import Reaper
from crewpost.team.tasks.merge_queue import QueueLost, Term, entries_in
from crewpost.vcs.team_branch import BranchCheckedOut

_LOOK_SECONDS = 0.5
_RECHECK_SECONDS = 300.0
"""How long the queue waits before it tries a broken check again."""
_CHECKOUT_GRACE_SECONDS = 15.0
"""How long an idle run waits for the user to leave the team's branch."""


class _Pause(NamedTuple):
    """Why the queue merges nothing for now."""

    reason: str
    since: float
    entries: frozenset[str]
    is_for_a_checkout: bool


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
        self._team = run.team
        self._branch = run.project.branch
        self._only = only
        self._on_change = on_change
        self._stirred = asyncio.Event()
        self._checker = Checker(run, reaper)
        self._trials = Trials(run, self._checker, self._stirred.set)
        self._stacker = Stacker(self._branch, run.team)

        self._term: Term | None = None
        self._tip = ""
        self._suspects: dict[Suspect, Task] = {}
        self._held: dict[str, str] = {}
        self._lifted: set[str] = set()
        """The tasks whose reserved files no longer hold other entries up."""
        self._pause: _Pause | None = None
        self._published: QueueRecord | None = None
        self._seen: object = None
        self._is_at_rest = False
        self._merged: list[Task] = []
        """The merged tasks whose own branches have yet to be dropped."""

    # What the supervisor asks

    @property
    def is_busy(self) -> bool:
        """Whether the queue will do more without anyone's help."""
        return not self._is_at_rest

    @property
    def pause_reason(self) -> str | None:
        return self._pause.reason if self._pause else None

    def note_board(self) -> None:
        """Wakes the queue if its entries, or the files that are reserved, have changed."""
        if self._fingerprint() != self._seen:
            self._wake()

    def lift_holds(self) -> bool:
        """Nobody can resolve the open conflicts, so the entries behind them wait no longer."""
        resolving = set(self._reserved().values())
        if not (self._held and resolving) or self._pause:
            return False
        self._lifted |= resolving
        self._wake()
        return True

    async def check_before_review(self, task: Task, commit: str, base: str) -> CheckRun | None:
        """Returns the run in which the work failed its check, if it did.

        This waits for no other check. A pass counts for the queue if the branch has not moved.
        """
        check = self._run.check_of(task)
        if check is None:
            return None
        tree = await asyncio.to_thread(self._branch.repository.tree_of, commit)
        run = await self._check_twice(tree, check, Subject(commit, base, [task]))
        if run.passed:
            return None
        self._trials.forget(tree)
        if check.command in self._once_passed():
            base_tree = await asyncio.to_thread(self._branch.repository.tree_of, base)
            # If the check itself is broken, the queue will find that out, and will say so.
            if not (await self._trials.check(base_tree, check, Subject(base, base, []))).passed:
                return None
        return run

    async def serve(self) -> None:
        """Runs until it is cancelled."""
        try:
            if not self.has_caught_up:
                await self._catch_up()
            while True:
                self._stirred.clear()
                await self._work()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        await self._stirred.wait()
        finally:
            await self._trials.cancel_all()
            self._let_go()
            await self._checker.close()

    # Holding the queue

    async def _hold(self) -> Lander | None:
        """None while another host holds the queue."""
        if self._term:
            return Lander(self._team, self._branch, self._term)
        term = self._team.merge_queue.take()
        if term is None:
            return None
        if self._run.directory.is_shared:
            lapsed = term.follows_a_lapse
            await asyncio.to_thread(lambda: self._branch.take_fence(shut_out_last_holder=lapsed))
        self._term = term
        self._tip = await asyncio.to_thread(self._branch.tip)
        lander = Lander(self._team, self._branch, term)
        await lander.finish_interrupted(self._tip, entries_in(self._team.tasks.by_id()))
        return lander

    def _let_go(self) -> None:
        term, self._term = self._term, None
        self._suspects, self._held, self._pause, self._published = {}, {}, None, None
        if term:
            with suppress(QueueLost):
                self._team.merge_queue.let_go(term)

    async def _catch_up(self) -> None:
        async def passes(commit: str, tree: str, check: Check) -> CheckRun:
            return await self._check_twice(tree, check, Subject(commit, commit, []))

        # The work of other hosts must not change under them.
        if not self._team.hosts.running_elsewhere():
            update = await asyncio.to_thread(catch_up.plan, self._branch, self._team)
            if update and await self._hold():
                await catch_up.carry_out(self._run, update, passes)
                self._let_go()
        self.has_caught_up = True
        self._on_change()

    async def _check_twice(self, tree: str, check: Check, subject: Subject) -> CheckRun:
        run = await self._trials.check(tree, check, subject)
        return run if run.passed else await self._trials.check(tree, check, subject)

    # The queue's own steps

    def _wake(self) -> None:
        self._is_at_rest = False
        self._stirred.set()

    async def _work(self) -> None:
        """Takes steps until the queue has to wait for something."""
        is_waiting_for_a_host = False
        try:
            while True:
                self._seen = self._fingerprint()
                if not self._entries():
                    await self._trials.cancel_all()
                    self._trials.forget_failures()
                    self._let_go()
                    break
                lander = await self._hold()
                is_waiting_for_a_host = lander is None
                if lander is None or await self._stays_paused() or not await self._step(lander):
                    break
            self._publish()
            await self._drop_merged_branches()
        except QueueLost:
            await self._trials.cancel_all()
            self._let_go()
            is_waiting_for_a_host = True
        has_more = is_waiting_for_a_host or self._trials.running() or self._awaits_the_user()
        was_at_rest = self._is_at_rest
        self._is_at_rest = not (has_more or self._stirred.is_set())
        if self._is_at_rest and not was_at_rest:
            self._on_change()

    async def _step(self, lander: Lander) -> bool:
        """Returns False if there is nothing to do for now."""
        entries = self._entries()
        self._suspects = {s: task for s, task in self._suspects.items() if _is_among(task, entries)}
        suspected = {suspect.task for suspect in self._suspects}
        others = [task for task in entries if task.id not in suspected]
        stack = await asyncio.to_thread(self._stacker.build, self._tip, others, self._reserved())
        self._held = stack.held
        if stack.conflicted or stack.missing:
            self._return_unmergeable(stack)
            return True

        prefixes = self._prefixes(stack)
        match merge_plan.next_step(self._outlook(stack, prefixes)):
            case None:
                return False
            case merge_plan.Land(count):
                await self._land(lander, stack, count, prefixes[count - 1].checks)
            case merge_plan.Start(trial):
                self._trials.start(trial, _subject_of(trial, stack))
            case merge_plan.Cancel(trial):
                await self._trials.cancel([trial])
            case merge_plan.Isolate(suspect):
                self._suspects[suspect] = stack.layers[0].task
            case merge_plan.Blame(suspect):
                self._blame(suspect)
            case merge_plan.Pause(check):
                await self._pause_for_check(self._trials.last_failure(stack.tip_tree, check))
        return True

    def _prefixes(self, stack: Stack) -> list[Prefix]:
        prefixes = []
        checks: dict[Check, None] = {}
        for layer in stack.layers:
            is_accepted = layer.task.work is not None and layer.task.work.accepted_by is not None
            check = None if is_accepted else self._run.check_of(layer.task)
            if check:
                checks[check] = None
            prefixes.append(Prefix(layer.task.id, layer.tree, tuple(checks), check is not None))
        return prefixes

    def _outlook(self, stack: Stack, prefixes: list[Prefix]) -> Outlook:
        return Outlook(
            stack.tip_tree,
            prefixes,
            list(self._suspects),
            self._trials.verdicts,
            self._trials.running(),
            self._run.file.defaults.merge.parallel,
            self._once_passed() | self._trials.broken_setups,
        )

    async def _land(
        self, lander: Lander, stack: Stack, count: int, checks: tuple[Check, ...]
    ) -> None:
        layers = stack.layers[:count]
        try:
            has_landed = await lander.land(stack.tip, layers, [check.command for check in checks])
        except BranchCheckedOut as error:
            self._begin_pause(str(error), is_for_a_checkout=True)
            return
        if not has_landed:
            self._team.tasks.by_id()
            self._tip = await asyncio.to_thread(self._branch.tip)
            return
        self._tip = layers[-1].commit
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
        task = self._suspects.pop(suspect)
        assert task.work
        run = self._trials.last_failure(suspect.tree, suspect.check)
        reason = commands.explain_check(run)
        if task.work.commit:
            reason += f"\nThe work is on the branch {task.work.branch}."
        self._trials.forget(suspect.tree)
        self._send_back(task, Outcome.CHECK_FAILED, reason)

    def _return_unmergeable(self, stack: Stack) -> None:
        for task, files, reason in stack.conflicted:
            assert task.work
            self._lifted.discard(task.id)
            where = f"The work is on the branch {task.work.branch}."
            self._send_back(task, Outcome.CONFLICT, f"{reason}\n{where}", files)
        for task in stack.missing:
            self._send_back(task, Outcome.CUT_SHORT, "its work is not in this repository")

    def _send_back(
        self, task: Task, outcome: Outcome, reason: str, files: list[str] | None = None
    ) -> None:
        assert self._term
        try:
            self._team.merge_queue.send_back(self._term, task, outcome, reason, files or ())
        except QueueLost:
            raise
        except (ClaimLost, NotFound):
            # Another process has changed the task, so what is remembered of the board is old.
            self._team.tasks.by_id()
        self._on_change()

    # Pauses

    async def _pause_for_check(self, run: CheckRun) -> None:
        await self._trials.cancel_all()
        self._suspects.clear()
        self._trials.forget_failures()
        reason = (
            f"A check that used to pass now fails on {self._branch.name} itself, so no task is "
            f"charged for it. {commands.explain_check(run)}\n"
            "Fix what the check needs, or commit a fix on your own branch."
        )
        self._begin_pause(reason, is_for_a_checkout=False)

    def _begin_pause(self, reason: str, *, is_for_a_checkout: bool) -> None:
        ids = frozenset(task.id for task in self._entries())
        self._pause = _Pause(reason, self._run.clock.monotonic(), ids, is_for_a_checkout)
        self._team.history.record(QueuePaused(reason=reason))

    async def _stays_paused(self) -> bool:
        pause = self._pause
        if pause is None:
            return False
        if pause.is_for_a_checkout:
            place = await asyncio.to_thread(
                self._branch.repository.checked_out_in, self._branch.name
            )
            is_over = place is None
        else:
            # A new entry may be what makes the check pass again.
            has_new_entry = any(task.id not in pause.entries for task in self._entries())
            is_over = has_new_entry or self._run.clock.monotonic() - pause.since > _RECHECK_SECONDS
        if is_over:
            self._pause = None
            self._tip = await asyncio.to_thread(self._branch.tip)
        return not is_over

    def _awaits_the_user(self) -> bool:
        pause = self._pause
        if pause is None or not pause.is_for_a_checkout:
            return False
        return self._run.clock.monotonic() - pause.since < _CHECKOUT_GRACE_SECONDS

    # What is stored

    def _entries(self) -> list[Task]:
        entries = entries_in(self._team.tasks.by_id(max_age=float("inf")))
        return [task for task in entries if self._only is None or task.id in self._only]

    def _reserved(self) -> dict[str, str]:
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        return {
            path: task.id
            for task in tasks
            if task.work and task.id not in self._lifted
            for path in task.work.reserved
        }

    def _fingerprint(self) -> object:
        return [(task.id, task.work) for task in self._entries()], self._reserved()

    def _once_passed(self) -> set[str]:
        record = self._team.merge_queue.branch()
        return set(record.once_passed if record else ())

    def _publish(self) -> None:
        """Stores what the queue is doing, for `status` and the page."""
        now = QueueRecord(checks=self._trials.shown(), held=self._held, paused=self.pause_reason)
        if self._term and now != self._published:
            self._team.merge_queue.update(
                self._term,
                lambda record: record.replace(checks=now.checks, held=now.held, paused=now.paused),
            )
            self._published = now


def _is_among(task: Task, entries: list[Task]) -> bool:
    return any(entry.id == task.id and entry.work == task.work for entry in entries)


def _subject_of(trial: Trial, stack: Stack) -> Subject:
    """Entries that change no file share a tree, and the check is for all of them."""
    ends = [index for index, layer in enumerate(stack.layers) if layer.tree == trial.tree]
    if not ends:
        return Subject(stack.tip, stack.tip, [])
    layers = stack.layers[: ends[-1] + 1]
    return Subject(layers[-1].commit, stack.tip, [layer.task for layer in layers])
