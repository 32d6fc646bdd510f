"""The merge queue: finished work is merged, checked, and only then put on the team's branch."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from crewpost.backends.base import TurnFailed
from crewpost.model.task import Task
from crewpost.model.work import Work
from crewpost.runtime.checkout import Checkout
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import Desk
from crewpost.team import trail

LOCK = "merge"
_LOOK_SECONDS = 0.05


class SentBack(Exception):
    """The work does not merge, or fails its check. Its author gets another attempt."""


class Merger:
    """Merges in one member's checkout. `here` says that the work is checked out there already."""

    def __init__(self, desk: Desk, agent: Agent, checkout: Checkout, queue: asyncio.Lock) -> None:
        self.checking: tuple[Task, Work] | None = None
        """Stays set if the check is cut short."""
        self._desk = desk
        self._team = desk.team
        self._agent = agent
        self._checkout = checkout
        self._repository = checkout.repository
        self._queue = queue

    async def land(self, task: Task, work: Work, *, here: bool) -> None:
        async with self._our_turn():
            while True:
                head, merged = await self.merge_and_check(task, work, here=here)
                work = work._replace(landing=None if merged == head else merged)
                # Also the fence: this fails if the task is no longer ours.
                self._team.claims.note_work(task, work)
                advance = partial(self._repository.advance, head, merged)
                if merged == head or await self._checkout.call(advance):
                    break
                here = False
        await self.clear_up(work)

    async def has_landed(self, work: Work) -> bool:
        def look() -> bool:
            self._repository.sides.retrieve(work.branch)
            return work.landing is not None and self._repository.git.contains(
                self._repository.free_head(), work.landing
            )

        return await self._checkout.call(look)

    async def clear_up(self, work: Work) -> None:
        if work.landing:
            self._desk.report("task_merged", commit=work.landing, branch=self._repository.branch)
        assert work.commit
        drop = partial(self._repository.sides.drop, work.branch, within=work.commit)
        await self._checkout.call(drop)

    async def diff(self, task: Task, work: Work) -> str:
        """What the work would add to the team's branch. It is left checked out."""
        return await self._checkout.call(
            lambda: self._repository.diff(*self._merge(task, work, here=False))
        )

    async def merge_and_check(self, task: Task, work: Work, *, here: bool) -> tuple[str, str]:
        head, merged = await self._checkout.call(lambda: self._merge(task, work, here=here))
        if task.check:
            await self._checkout.renew(merged)  # without what git ignores
            self.checking = task, work
            try:
                if setup := self._desk.spec.setup:
                    await self._agent.run_shell("set-up", setup)
                await self._agent.run_shell("check", task.check)
            except TurnFailed as failure:
                raise SentBack(str(failure)) from None
            self.checking = None
        return head, merged

    def _merge(self, task: Task, work: Work, *, here: bool) -> tuple[str, str]:
        """The team's head, and the one commit that adds the work to it, checked out here."""
        assert work.commit
        worktree = self._checkout.tree
        if not here:
            self._checkout.reset(work.commit)
        if conflicts := worktree.merge(head := self._repository.free_head()):
            self._checkout.reset(work.commit)
            raise SentBack(
                f"It conflicts with {self._repository.branch} in {', '.join(conflicts)}."
            )
        merged, tree = head, worktree.tree()
        if tree != self._repository.git("rev-parse", f"{head}^{{tree}}"):
            merged = worktree.commit(tree, [head], trail.message(self._team, task, work))
        worktree.move_head(merged)
        return head, merged

    @asynccontextmanager
    async def _our_turn(self) -> AsyncIterator[None]:
        """First among this host's members, then among the hosts."""
        async with AsyncExitStack() as held:
            with self._desk.limit.paused():
                await held.enter_async_context(self._queue)
                # Not vital: the branch moves only from the commit that the check began with.
                while not (seat := self._team.store.locks.take(LOCK, vital=False)):
                    await asyncio.sleep(_LOOK_SECONDS)
                held.enter_context(seat)
            yield
