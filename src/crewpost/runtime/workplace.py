"""Where a member works, and what becomes of a task's changes."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from crewpost.backends import prompts
from crewpost.backends.base import CannotStart, Review, TurnFailed
from crewpost.errors import Conflict, CrewpostError, NotFound
from crewpost.protocol import work as stages
from crewpost.protocol.task import Task
from crewpost.protocol.work import Work
from crewpost.runtime.agent import Agent
from crewpost.runtime.conversation import Conversation, Declined
from crewpost.runtime.desk import Desk
from crewpost.runtime.notices import listed
from crewpost.store.contract import Delivery
from crewpost.team import trail
from crewpost.team.repository import Repository

T = TypeVar("T")

MERGE_SEAT = "merge"
_LOOK_SECONDS = 0.05


class SharedFolder:
    """The team's own folder, as it is."""

    def __init__(self, desk: Desk, agent: Agent, conversation: Conversation) -> None:
        self._desk = desk
        self._agent = agent
        self._conversation = conversation

    async def open(self) -> None:
        pass

    async def carry_out(self, task: Task, mail: Delivery) -> str | None:
        """The task's result, or None if it has passed to another member."""
        result = await self._conversation.attempt(task, mail)
        if task.check:
            await self._agent.run_shell("check", task.check)
        return result

    async def before_mail(self) -> None:
        pass

    async def before_turn(self) -> None:
        pass

    def out_of_time(self) -> str:
        """What to add to the reason for an attempt that was stopped."""
        return ""

    def put_away(self) -> None:
        """Keep the work of a job that has ended, however it ended."""

    def close(self) -> None:
        pass


class OwnWorktree(SharedFolder):
    """One place for the member's whole life, since its conversation is tied to its folder.

    Every task finds it as good as new. Each stage is recorded before the next begins, so after a
    kill a task goes on from the stage that it had reached.
    """

    def __init__(
        self,
        desk: Desk,
        agent: Agent,
        conversation: Conversation,
        repository: Repository,
        queue: asyncio.Lock,
    ) -> None:
        super().__init__(desk, agent, conversation)
        self._team = desk.team
        self._repository = repository
        self._queue = queue
        self._tree = repository.worktree(desk.name)
        self._in_use = threading.Lock()
        self._is_open = self._is_lent = self._is_closed = False
        self._set_up_made: set[str] = set()
        self._checking: tuple[Task, Work] | None = None

    async def open(self) -> None:
        def create() -> None:
            if not self._is_closed:
                self._tree.create(self._repository.free_head())
                os.makedirs(self._desk.folder, exist_ok=True)
                self._is_open = True

        if not self._is_open:
            async with self._queue:  # git trips over a worktree that another call has half made
                await self._git(create)

    async def carry_out(self, task: Task, mail: Delivery) -> str | None:
        work = task.work or Work(self._repository.new_name(f"task-{task.id}"))
        if task.work is not None and await self._git(lambda: self._has_landed(work)):
            return await self._landed(work)
        self._checking = None
        if here := work.stage == stages.OPEN:
            work = await self._write(task, mail, work)
        try:
            if work.stage == stages.FINISHED and task.reviewer:
                if task.check:  # a reviewer's time is not spent on what fails anyway
                    await self._merge_and_check(task, work, here=here)
                self._team.claims.pass_on(task, work._replace(stage=stages.IN_REVIEW))
                return None
            if work.stage == stages.IN_REVIEW:
                if (approved := await self._review(task, mail, work)) is None:
                    return None
                work = approved
            return await self._land(task, work, here=here)
        except _SentBack as reason:
            self._reopen(task, work)
            raise TurnFailed(f"{reason}\nThe work is on the branch {work.branch}.") from None

    async def before_mail(self) -> None:
        if not self._is_lent:
            await self._git(lambda: self._reset(self._repository.free_head()))
            self._lend(None)

    async def before_turn(self) -> None:
        """A lead's one task lasts while all the others merge, and it has to see them."""
        task = self._desk.task
        if task and self._desk.spec.leads:
            held = self._team.tasks.get(task).work
            assert held
            await self._git(self._put_away)
            await self._catch_up(task, held)

    def out_of_time(self) -> str:
        if self._checking is None:
            return ""
        with suppress(Conflict, NotFound):
            self._reopen(*self._checking)
        return f" Its check `{self._checking[0].check}` was still running."

    def put_away(self) -> None:
        with self._in_use:
            self._put_away()

    def close(self) -> None:
        with self._in_use:
            self._is_closed = True
        if self._is_open:
            self.put_away()
            self._tree.remove()

    async def _write(self, task: Task, mail: Delivery, work: Work) -> Work:
        await self._git(lambda: self._reset(self._repository.free_head()))
        await self._prepare()  # before earlier work comes in, which may be what breaks it
        if task.work:
            work = await self._git(lambda: self._resumed(task, work))
        if work.commit:
            await self._git(lambda: self._tree.switch(work.commit or ""))
            work = await self._catch_up(task, work)
        else:
            self._team.claims.note_work(task, work)
            self._lend(work.branch)
        self._desk.note(prompts.in_worktree(list(work.conflicts or ())))
        result = await self._conversation.attempt(task, mail)
        work = self._team.tasks.get(task).work or work
        # A model has been told, and may well keep a file as it is. A program has to change it.
        unchanged_too = not self._agent.backend.is_model
        if left := self._tree.unresolved(work.conflicts or {}, unchanged_too=unchanged_too):
            raise TurnFailed(
                f"There are still conflicts in {', '.join(left)}.\n"
                f"The work is on the branch {work.branch}."
            )
        finished = work._replace(
            stage=stages.FINISHED,
            commit=await self._git(lambda: self._save(f"Work on task {task.id}")),
            conflicts=None,
            result=result,
            author=self._desk.name,
            backend=self._desk.spec.backend_name,
        )
        await self._git(lambda: self._repository.share(finished.branch, self._confirm))
        folder = f"{self._team.store.log_folder}/ignored/task-{task.id}.{task.fence}"
        kept, lost = await self._git(lambda: self._tree.rescue_ignored(self._set_up_made, folder))
        if kept or lost:
            files = {"files": listed(kept), "dropped": listed(lost)}
            self._desk.report("ignored_files_kept", folder=folder, **files)
        self._team.claims.note_work(task, finished)
        return finished

    async def _catch_up(self, task: Task, work: Work) -> Work:
        """Merge the team's branch into the work here, and lend it to the member."""
        new = await self._git(lambda: self._tree.merge(self._repository.free_head()))
        work = work._replace(conflicts=(work.conflicts or {}) | self._tree.digests(new))
        self._team.claims.note_work(task, work)
        self._lend(work.branch)
        return work

    async def _review(self, task: Task, mail: Delivery, work: Work) -> Work | None:
        head, merged = await self._git(lambda: self._merge(task, work, here=False))
        diff = await self._git(lambda: self._repository.diff(head, merged))
        try:
            with self._desk.gate.only_reading():
                await self._conversation.attempt(task, mail, Review(work.author, work.result, diff))
        except Declined as feedback:
            reason = f"The reviewer {self._desk.name} sent it back: {feedback}"
            returned = work._replace(stage=stages.OPEN, rounds=work.rounds + 1)
            self._desk.report("task_reviewed", approved=False, feedback=str(feedback))
            if returned.rounds < task.max_rounds:
                self._team.claims.pass_on(task, returned, reason)
            else:
                self._team.claims.note_work(task, returned)
                report = [self._desk.report_to_lead(failure=reason)]
                self._team.claims.fail(self._desk.name, task, reason, letters=report)
            return None
        self._desk.report("task_reviewed", approved=True, feedback=None)
        approved = work._replace(stage=stages.APPROVED, reviewed_by=self._desk.name)
        self._team.claims.note_work(task, approved)
        return approved

    async def _land(self, task: Task, work: Work, *, here: bool) -> str:
        async with self._our_turn():
            while True:
                head, merged = await self._merge_and_check(task, work, here=here)
                work = work._replace(landing=None if merged == head else merged)
                # Also the fence: this fails if the task is no longer ours.
                self._team.claims.note_work(task, work)
                if merged == head or await self._git(
                    partial(self._repository.advance, head, merged)
                ):
                    break
                here = False
        return await self._landed(work)

    @asynccontextmanager
    async def _our_turn(self) -> AsyncIterator[None]:
        """First among this host's members, then among the hosts."""
        async with AsyncExitStack() as held:
            with self._desk.limit.paused():
                await held.enter_async_context(self._queue)
                # Not vital: the branch moves only from the commit that the check began with.
                while not (seat := self._team.store.seats.take(MERGE_SEAT, vital=False)):
                    await asyncio.sleep(_LOOK_SECONDS)
                held.enter_context(seat)
            yield

    def _has_landed(self, work: Work) -> bool:
        self._repository.retrieve(work.branch)
        return bool(
            work.landing and self._repository.contains(self._repository.free_head(), work.landing)
        )

    async def _landed(self, work: Work) -> str:
        if work.landing:
            self._desk.report("task_merged", commit=work.landing, branch=self._repository.branch)
        await self._git(lambda: self._repository.drop(work.branch))
        return work.result

    def _reopen(self, task: Task, work: Work) -> None:
        self._team.claims.note_work(task, work._replace(stage=stages.OPEN, landing=None))

    async def _merge_and_check(self, task: Task, work: Work, *, here: bool) -> tuple[str, str]:
        head, merged = await self._git(lambda: self._merge(task, work, here=here))
        if task.check:
            await self._git(lambda: self._reset(merged))  # without what git ignores
            self._checking = task, work
            try:
                if setup := self._desk.spec.setup:
                    await self._agent.run_shell("set-up", setup)
                await self._agent.run_shell("check", task.check)
            except TurnFailed as failure:
                raise _SentBack(str(failure)) from None
            self._checking = None
        return head, merged

    def _merge(self, task: Task, work: Work, *, here: bool) -> tuple[str, str]:
        """The team's head, and the one commit that adds the work to it, checked out here."""
        assert work.commit
        if not here:
            self._reset(work.commit)
        if conflicts := self._tree.merge(head := self._repository.free_head()):
            self._reset(work.commit)
            raise _SentBack(
                f"It conflicts with {self._repository.branch} in {', '.join(conflicts)}."
            )
        merged, tree = head, self._tree.tree()
        if tree != self._repository.git("rev-parse", f"{head}^{{tree}}"):
            merged = self._tree.commit(tree, [head], trail.message(self._team, task, work))
        self._tree.move_head(merged)
        return head, merged

    def _resumed(self, task: Task, work: Work) -> Work:
        """Where to go on from. A program that was cut short would do part of its work twice."""
        tip = self._repository.tip(work.branch) or work.commit
        if self._agent.backend.is_model or task.attempts != work.attempts or tip == work.commit:
            return work._replace(commit=tip, attempts=task.attempts)
        aside = self._repository.new_name(f"task-{task.id}.cut-short")
        self._repository.rename(work.branch, aside)
        if work.commit:
            self._repository.git("branch", work.branch, work.commit)
        return work

    def _reset(self, commit: str) -> None:
        self._put_away()
        self._tree.reset(commit)
        os.makedirs(self._desk.folder, exist_ok=True)

    def _lend(self, branch: str | None) -> None:
        self._tree.lend(branch)
        self._is_lent = True

    def _put_away(self) -> None:
        if self._is_lent:
            branch, _ = self._tree.save("Save unfinished work")
            self._is_lent = False
            with suppress(CrewpostError):  # it is safe here, and the next attempt can do without it
                if branch:
                    self._repository.share(branch, self._confirm)

    def _confirm(self) -> None:
        if task := self._desk.task:
            self._team.claims.confirm(self._desk.name, task)

    def _save(self, message: str) -> str:
        commit = self._tree.save(message)[1]
        self._is_lent = False
        return commit

    async def _prepare(self) -> None:
        if command := self._desk.spec.setup:
            try:
                await self._agent.run_shell("set-up", command)
            except TurnFailed as failure:
                raise CannotStart(str(failure)) from None
            if changed := await self._git(self._tree.changes):
                raise CannotStart(
                    f"The set-up changes files that would be committed as the task's work: "
                    f"{', '.join(changed[:5])}. Have git ignore them, in a commit."
                )
            self._set_up_made = await self._git(self._tree.ignored)

    async def _git(self, steps: Callable[[], T]) -> T:
        def alone() -> T:
            with self._in_use:  # a call whose waiter was cancelled runs on
                return steps()

        return await asyncio.to_thread(alone)


class _SentBack(Exception):
    """The work does not merge, or fails its check. Its author gets another attempt."""
