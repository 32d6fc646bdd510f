"""What a rejection does to the board. `runtime.merge.rejecting` moves the branch."""

from collections.abc import Sequence
from functools import partial

from crewpost.errors import Conflict
from crewpost.model import graph, lifecycle, names
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.plaintext import excerpt
from crewpost.model.task import UNDER_WAY, State, Task
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.tasks.transitions import SHOWN_LENGTH, Transition, event_about


class BoardChanged(Conflict):
    """Another task that depends on the rejected one has merged, or is merging."""


class Rejections:
    """Reopens a task whose work the user does not want, and the tasks that have built on it."""

    def __init__(self, board: Board) -> None:
        self._board = board

    def hand_back(self, task: TaskRef, reason: str, by: str) -> Task:
        """Reopens a task whose work waits for its review or its merge. The work is kept."""

        def decide(current: Task) -> Transition:
            told = f"The user sent the work back: {reason}"
            returned = lifecycle.hand_back(current, told)
            details = {"to": current.author, "reason": excerpt(told, SHOWN_LENGTH)}
            event = event_about(returned, events.TaskPassed, by, **details)
            return Transition(returned, [event], outcome=Outcome.SENT_BACK, reason=told)

        return self._board.change(task, decide)

    def scope(self, task: TaskRef) -> list[Task]:
        """The task, and the merged tasks that depend on it. Raises Conflict if it is not merged."""
        rejected = self._board.get(task)
        lifecycle.require_merged(rejected)
        return [rejected, *(t for t in self._dependants(rejected) if t.state is State.MERGED)]

    def begin(self, merged: Sequence[Task], revert: str, reason: str, by: str) -> list[Task]:
        """Returns the dependants that were under way, and that now wait again."""
        first, *others = merged
        with self._board.exclusive():
            under_way = [task for task in self._dependants(first) if task.state in UNDER_WAY]
            is_merging = any(task.work and task.work.landing for task in under_way)
            if is_merging or self.scope(first.id) != list(merged):
                raise BoardChanged(f"The tasks that depend on task {first.id} have changed.")
            self._mark(first, revert, f"The user rejected the merged work: {reason}", by)
            consequence = (
                f"Task {first.id}, on which this task builds, was rejected and is done anew."
            )
            for task in others:
                self._mark(task, revert, consequence, by)
            return [self._board.change(t.id, partial(_postpone, consequence)) for t in under_way]

    def begun(self) -> list[Task]:
        return [task for task in self._board.all() if task.state is State.REJECTED]

    def end(self, task: Task, *, is_reverted: bool) -> None:
        def decide(current: Task) -> Transition:
            ended = lifecycle.end_rejection(current, is_reverted=is_reverted)
            if not is_reverted:
                return Transition(ended, outcome=Outcome.MERGED)
            work, reason = current.work, current.error or ""
            assert work
            event = event_about(
                ended,
                events.TaskRejected,
                work.rejected_by or names.HUMAN,
                reason=excerpt(reason, SHOWN_LENGTH),
                commit=work.merged_as,
                revert=work.landing if work.merged_as else None,
            )
            return Transition(ended, [event], outcome=Outcome.REJECTED, reason=reason)

        self._board.change(task.id, decide)

    def _mark(self, task: Task, revert: str, reason: str, by: str) -> None:
        if task.work and task.work.merged_as:
            reason += (
                "\nThe earlier work has been taken off the team's branch. To see it, run "
                f"`git show {task.work.merged_as[:12]}`."
            )
        self._board.change(task.id, lambda t: Transition(lifecycle.reject(t, revert, reason, by)))

    def _dependants(self, task: Task) -> list[Task]:
        return graph.dependants(task.id, self._board.by_id(), completed_too=True)


def _postpone(reason: str, task: Task) -> Transition:
    postponed = lifecycle.postpone(task)
    details = {"owner": task.claimant or task.author, "reason": reason}
    event = event_about(postponed, events.TaskReleased, names.SYSTEM, **details)
    return Transition(postponed, [event], reason=reason)
