"""The merge queue's view of the board: the entries that wait, and the files that are reserved."""

from collections.abc import Collection

from crewpost.model.task import Task
from crewpost.team.tasks.merge_queue import entries_in
from crewpost.team.team import Team

EntryKey = tuple[str, float]
"""Tells one stay of a task in the queue from the task's next stay."""


def key_of(task: Task) -> EntryKey:
    assert task.work
    return task.id, task.work.queued_at


class Entries:
    """Reads the queue from the board as this process last saw it."""

    def __init__(self, team: Team, only: Collection[str] | None) -> None:
        """With `only`, the entries of other tasks are left out."""
        self._team = team
        self._only = only
        self._lifted: set[str] = set()
        """The tasks whose reserved files no longer hold other entries up."""

    def waiting(self) -> list[Task]:
        entries = entries_in(self._team.tasks.by_id(max_age=float("inf")))
        return [task for task in entries if self._only is None or task.id in self._only]

    def reserved(self) -> dict[str, str]:
        """The files whose conflicts are being resolved, each with the oldest task that does so."""
        holders: dict[str, str] = {}
        for task in self._resolving():
            for path in task.work.reserved if task.work else ():
                holders[path] = min(holders.get(path, task.id), task.id, key=int)
        return holders

    def lift_reservations(self) -> bool:
        """Returns False if no file was reserved."""
        resolving = {task.id for task in self._resolving()}
        self._lifted |= resolving
        return bool(resolving)

    def note_conflict(self, task: Task) -> None:
        """The task is about to reserve files anew."""
        self._lifted.discard(task.id)

    def fingerprint(self) -> object:
        """Changes whenever the entries or the reserved files do."""
        return [(task.id, task.work) for task in self.waiting()], self.reserved()

    def _resolving(self) -> list[Task]:
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        return [
            task
            for task in tasks
            if task.work and task.work.reserved and task.id not in self._lifted
        ]
