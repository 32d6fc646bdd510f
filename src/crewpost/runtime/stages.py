"""A task's way through a worktree: written, reviewed, merged.

Each stage is recorded before the next begins, so after a kill a task goes on from the stage that
it had reached.
"""

import asyncio
from contextlib import suppress

from crewpost.backends import prompts
from crewpost.backends.base import Review, TurnFailed
from crewpost.errors import Conflict, NotFound
from crewpost.model.task import Task
from crewpost.model.work import APPROVED, FINISHED, IN_REVIEW, OPEN, Work
from crewpost.runtime.checkout import Checkout
from crewpost.runtime.merging import Merger, SentBack
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import Desk
from crewpost.runtime.worker.conversation import Conversation, Declined
from crewpost.runtime.workplace import SharedFolder
from crewpost.store.contract import TakenMail
from crewpost.team.repository import Repository


class OwnWorktree(SharedFolder):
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
        self._checkout = Checkout(desk, agent, repository)
        self._tree = self._checkout.tree
        self._merger = Merger(desk, agent, self._checkout, queue)

    async def open(self) -> None:
        if not self._checkout.is_open:
            async with self._queue:  # git trips over a worktree that another call has half made
                await self._checkout.open()

    async def carry_out(self, task: Task, mail: TakenMail) -> str | None:
        work = task.work or Work(self._repository.sides.name_for(task))
        if task.work is not None and await self._merger.has_landed(work):
            await self._merger.clear_up(work)
            return work.result
        self._merger.checking = None
        if here := work.stage == OPEN:
            work = await self._write(task, mail, work)
        try:
            if work.stage == FINISHED and task.reviewer:
                if task.check:  # a reviewer's time is not spent on what fails anyway
                    await self._merger.merge_and_check(task, work, here=here)
                self._team.claims.pass_on(task, work._replace(stage=IN_REVIEW))
                return None
            if work.stage == IN_REVIEW:
                if (approved := await self._review(task, mail, work)) is None:
                    return None
                work = approved
            await self._merger.land(task, work, here=here)
        except SentBack as reason:
            self._reopen(task, work)
            raise TurnFailed(f"{reason}\nThe work is on the branch {work.branch}.") from None
        return work.result

    async def before_mail(self) -> None:
        if not self._checkout.is_lent:
            await self._checkout.renew()
            self._checkout.lend(None)

    async def before_turn(self) -> None:
        """A lead's one task lasts while all the others merge, and it has to see them."""
        task = self._desk.task
        if task and self._desk.spec.leads:
            await self._checkout.call(self._checkout.take_back)
            held = self._team.tasks.get(task).work
            assert held
            await self._catch_up(task, held)

    def out_of_time(self) -> str:
        if self._merger.checking is None:
            return ""
        task, work = self._merger.checking
        with suppress(Conflict, NotFound):
            self._reopen(task, work)
        return f" Its check `{task.check}` was still running."

    def put_away(self) -> None:
        self._checkout.wait_and_take_back()

    def close(self) -> None:
        self._checkout.close()

    async def _write(self, task: Task, mail: TakenMail, work: Work) -> Work:
        checkout = self._checkout
        await checkout.renew()
        await checkout.set_up()  # before earlier work comes in, which may be what breaks it
        if task.work:
            work = await checkout.call(lambda: self._resume(task, work))
        if start := work.commit:
            await checkout.call(lambda: self._tree.switch(start))
            work = await self._catch_up(task, work)
        else:
            self._team.claims.note_work(task, work)
            checkout.lend(work.branch)
        self._desk.note(prompts.in_worktree(list(work.conflicts or ())))
        result = await self._conversation.attempt(task, mail)
        return await self._finish(task, self._team.tasks.get(task).work or work, result)

    async def _finish(self, task: Task, work: Work, result: str) -> Work:
        checkout = self._checkout
        # A model has been told, and may well keep a file as it is. A program has to change it.
        unchanged_too = not self._agent.backend.is_model
        if left := self._tree.unresolved(work.conflicts or {}, unchanged_too=unchanged_too):
            raise TurnFailed(
                f"There are still conflicts in {', '.join(left)}.\n"
                f"The work is on the branch {work.branch}."
            )
        branch, commit = await checkout.call(lambda: checkout.save(f"Work on task {task.id}"))
        work = work._replace(branch=branch or work.branch)
        await checkout.call(lambda: checkout.share(work.branch))
        await checkout.keep_ignored_files(task)
        finished = work._replace(
            stage=FINISHED,
            commit=commit,
            conflicts=None,
            result=result,
            author=self._desk.name,
            backend=self._desk.spec.backend_name,
        )
        self._team.claims.note_work(task, finished)
        return finished

    def _resume(self, task: Task, work: Work) -> Work:
        """Put the branch where the work goes on from."""
        # A program that was cut short would do part of its work twice, so it starts again.
        if self._agent.backend.is_model or task.attempts != work.attempts:
            tip = self._repository.git.tip(work.branch)
            work = work._replace(commit=tip or work.commit, attempts=task.attempts)
        branch = self._repository.sides.put_back(task, work.branch, work.commit)
        if branch != work.branch:
            self._checkout.share(branch)
        return work._replace(branch=branch)

    async def _catch_up(self, task: Task, work: Work) -> Work:
        """Merge the team's branch into the work here, and lend it to the member."""
        new = await self._checkout.call(lambda: self._tree.merge(self._repository.free_head()))
        work = work._replace(conflicts=(work.conflicts or {}) | self._tree.digests(new))
        self._team.claims.note_work(task, work)
        self._checkout.lend(work.branch)
        return work

    async def _review(self, task: Task, mail: TakenMail, work: Work) -> Work | None:
        diff = await self._merger.diff(task, work)
        try:
            with self._desk.gate.only_reading():
                await self._conversation.attempt(task, mail, Review(work.author, work.result, diff))
        except Declined as feedback:
            reason = f"The reviewer {self._desk.name} sent it back: {feedback}"
            returned = work._replace(stage=OPEN, rounds=work.rounds + 1)
            self._desk.report("task_reviewed", approved=False, feedback=str(feedback))
            if returned.rounds < task.max_rounds:
                self._team.claims.pass_on(task, returned, reason)
            else:
                self._team.claims.note_work(task, returned)
                report = [self._desk.report_to_lead(failure=reason)]
                self._team.claims.fail(self._desk.name, task, reason, letters=report)
            return None
        self._desk.report("task_reviewed", approved=True, feedback=None)
        approved = work._replace(stage=APPROVED, reviewed_by=self._desk.name)
        self._team.claims.note_work(task, approved)
        return approved

    def _reopen(self, task: Task, work: Work) -> None:
        self._team.claims.note_work(task, work._replace(stage=OPEN, landing=None))
