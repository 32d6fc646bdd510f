"""A board that is sorted by where each task stands, and is kept so one change at a time."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection
from itertools import chain

from crewpost.model import graph
from crewpost.model.graph import Tasks
from crewpost.model.task import State, Task

UNDER_WAY = ("running", "in review", "queued", "rejected")
NEXT = ("ready", "assigned")
STANDINGS = ("failed", "unreadable", *UNDER_WAY, *NEXT, "blocked", "completed", "cancelled")


class BoardIndex:
    """The tasks that are shown, by id and by the standing that `tasks list` prints."""

    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        """Hidden tasks are here too, since those can block others."""
        self.revision = 0
        self._standings: dict[str, str] = {}
        self._ids: dict[str, list[str]] = {standing: [] for standing in STANDINGS}
        self._dependants: defaultdict[str, set[str]] = defaultdict(set)

    def counts(self) -> dict[str, int]:
        """Only the standings that some task has."""
        return {standing: len(ids) for standing, ids in self._ids.items() if ids}

    def standing(self, task: Task) -> str:
        if task.state is State.UNREADABLE:
            return "unreadable"
        return graph.standing(task, self.tasks.get)

    def first(self, standings: Collection[str], most: int) -> list[Task]:
        ids = chain.from_iterable(self._ids[standing][:most] for standing in standings)
        return [self.tasks[task_id] for task_id in ids][:most]

    def last(self, standing: str, most: int) -> list[Task]:
        return [self.tasks[task_id] for task_id in reversed(self._ids[standing][-most:])]

    def all(self, standings: Collection[str] = STANDINGS) -> list[Task]:
        return self.first(standings, len(self.tasks))

    def dependants(self, task_id: str) -> list[Task]:
        """The tasks that name this one as a blocker."""
        ids = sorted(self._dependants.get(task_id, ()), key=_in_numeric_order)
        return [self.tasks[each] for each in ids if each in self._standings]

    def put(self, task_id: str, task: Task | None) -> None:
        """None stands for a task that is gone."""
        earlier = self.tasks.get(task_id)
        if task:
            self.tasks[task_id] = task
        else:
            self.tasks.pop(task_id, None)
        if task == earlier:
            return
        self.revision += 1
        for blocker in earlier.blocked_by if earlier else ():
            self._dependants[blocker].discard(task_id)
        for blocker in task.blocked_by if task else ():
            self._dependants[blocker].add(task_id)
        for affected in (task_id, *self._dependants.get(task_id, ())):
            self._sort_in(affected)

    def match(self, tasks: Tasks, *, except_for: Collection[str] = ()) -> None:
        """Makes the index hold these tasks and no others."""
        # A store hands out the same object for as long as a task is unchanged.
        changed = [
            task_id for task_id, task in tasks.items() if self.tasks.get(task_id) is not task
        ]
        for task_id in (*changed, *(self.tasks.keys() - tasks.keys())):
            if task_id not in except_for:
                self.put(task_id, tasks.get(task_id))

    def _sort_in(self, task_id: str) -> None:
        if earlier := self._standings.pop(task_id, None):
            ids = self._ids[earlier]
            del ids[bisect_left(ids, _in_numeric_order(task_id), key=_in_numeric_order)]
        task = self.tasks.get(task_id)
        if task and not task.hidden:
            standing = self._standings[task_id] = self.standing(task)
            insort(self._ids[standing], task_id, key=_in_numeric_order)


def _in_numeric_order(task_id: str) -> tuple[int, str]:
    return len(task_id), task_id
