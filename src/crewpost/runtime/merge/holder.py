"""One run's hold on the merge queue. While the hold lasts, no other host merges."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from crewpost.errors import ClaimLost, NotFound
from crewpost.model.attempt import Outcome
from crewpost.model.records import QueueRecord
from crewpost.model.task import Task
from crewpost.runtime.merge import branch_startup
from crewpost.runtime.merge.landing import Lander
from crewpost.runtime.merge.stack import Layer
from crewpost.runtime.run import Run
from crewpost.team.tasks.merge_queue import QueueLost, Term, entries_in


class Holder:
    """Does what only the queue's holder may do. Those calls raise QueueLost after a takeover."""

    def __init__(self, run: Run) -> None:
        assert run.project
        self.tip = ""
        """The commit of the team's branch, while the queue is held."""
        self._team = run.team
        self._branch = run.project.branch
        self._has_other_hosts = run.directory.is_shared
        self._term: Term | None = None
        self._published: QueueRecord | None = None

    async def hold(self) -> bool:
        """Takes the queue, unless this run has it. Returns False while another host holds it."""
        if self._term:
            return True
        self._term = term = self._team.merge_queue.take()
        if term is None:
            return False
        self.tip = await asyncio.to_thread(self._take_branch, term)
        entries = entries_in(self._team.tasks.by_id())
        await Lander(self._team, self._branch, term).finish_interrupted(self.tip, entries)
        return True

    def let_go(self) -> None:
        term, self._term, self._published = self._term, None, None
        if term:
            with suppress(QueueLost):
                self._team.merge_queue.let_go(term)

    async def land(self, layers: Sequence[Layer], passed: Collection[str]) -> bool:
        """Returns False if the branch or an entry has changed. Raises BranchCheckedOut."""
        assert self._term
        if await Lander(self._team, self._branch, self._term).land(self.tip, layers, passed):
            self.tip = layers[-1].commit
            return True
        # The next hold reads the board, the branch and its fence anew.
        self.let_go()
        return False

    def send_back(
        self, entry: Task, outcome: Outcome, reason: str, files: Sequence[str] = ()
    ) -> None:
        assert self._term
        try:
            self._team.merge_queue.send_back(self._term, entry, outcome, reason, files)
        except (ClaimLost, NotFound):
            # Another process has changed the task, so what is remembered of the board is old.
            self._team.tasks.by_id()

    def publish(self, now: QueueRecord) -> None:
        """Stores what the queue is doing, for `status` and the page."""
        if self._term and now != self._published:
            self._team.merge_queue.update(
                self._term,
                lambda record: record.replace(checks=now.checks, held=now.held, paused=now.paused),
            )
            self._published = now

    def _take_branch(self, term: Term) -> str:
        if self._has_other_hosts:
            self._branch.take_fence(shut_out_last_holder=term.follows_a_lapse)
        tip = self._branch.tip()
        branch_startup.refuse_lost_tasks(self._branch, self._team, tip)
        return tip
