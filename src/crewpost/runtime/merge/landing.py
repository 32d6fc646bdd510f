"""Moves the team's branch, so that after a kill at any step nothing is merged twice or lost.

Each task first records the commit that will hold it. Then the branch moves, and then the tasks are
marked as merged. The queue's next holder looks for the recorded commits on the branch.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from crewpost.errors import ClaimLost, NotFound
from crewpost.model.records import BranchRecord
from crewpost.model.task import Task
from crewpost.runtime.merge.stack import Layer
from crewpost.team.tasks.merge_queue import Term
from crewpost.team.team import Team
from crewpost.vcs.team_branch import BranchCheckedOut, TeamBranch


class Lander:
    """Puts checked work on the team's branch, during one term as the queue's holder."""

    def __init__(self, team: Team, branch: TeamBranch, term: Term) -> None:
        self._queue = team.merge_queue
        self._tasks = team.tasks
        self._branch = branch
        self._term = term

    async def land(self, tip: str, layers: Sequence[Layer], passed: Collection[str]) -> bool:
        """Returns False if the branch or an entry has changed. Raises BranchCheckedOut."""
        # A run that is stopped now still finishes this step, and so reports what has merged.
        landing = asyncio.ensure_future(self._land(tip, layers, passed))
        try:
            return await asyncio.shield(landing)
        finally:
            await asyncio.wait([landing])

    async def finish_interrupted(self, tip: str, entries: Sequence[Task]) -> None:
        """Settles the landings that the queue's last holder had begun."""
        for task in entries:
            commit = task.work.landing if task.work else None
            if commit is None:
                continue
            if await asyncio.to_thread(self._branch.repository.contains, tip, commit):
                self.record_tip(tip, ())
                self._queue.merge(self._term, task, commit, self._branch.name)
            else:
                self._queue.begin_landing(self._term, task, None)

    def record_tip(self, tip: str, passed: Collection[str]) -> None:
        def moved(last: BranchRecord | None) -> BranchRecord:
            return (last or BranchRecord(tip)).moved_to(tip, passed)

        self._queue.update_branch(self._term, moved)

    async def _land(self, tip: str, layers: Sequence[Layer], passed: Collection[str]) -> bool:
        new_tip = layers[-1].commit
        begun: list[Task] = []
        try:
            for layer in layers:
                if layer.has_changes:
                    begun.append(self._queue.begin_landing(self._term, layer.task, layer.commit))
            self._queue.begin_move(new_tip, passed)
            has_moved = new_tip == tip or await asyncio.to_thread(
                self._branch.advance, tip, new_tip
            )
        except (ClaimLost, NotFound):
            has_moved = False
        except BranchCheckedOut:
            self._take_back(begun)
            raise
        if not has_moved:
            self._take_back(begun)
            return False

        self.record_tip(new_tip, passed)
        for layer in layers:
            commit = layer.commit if layer.has_changes else None
            try:
                self._queue.merge(self._term, layer.task, commit, self._branch.name)
            except (ClaimLost, NotFound):
                # The user has deleted the task, or cancelled one that has no changes.
                self._tasks.by_id()
        return True

    def _take_back(self, begun: Sequence[Task]) -> None:
        for task in begun:
            with suppress(NotFound):
                self._queue.begin_landing(self._term, task, None)
