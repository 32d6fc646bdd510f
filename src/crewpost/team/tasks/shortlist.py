"""The tasks that the next claim may be for, so that it need not go through the whole board."""

import time
from collections.abc import Callable, Iterator

from crewpost.model import graph
from crewpost.model.task import CLAIMED, State, Task

# A claim is checked under the task's lock, so the list that it is picked from may be this old.
_RECENT_SECONDS = 1.0


class Shortlist:
    """As of one look at the board, and this process's own changes since."""

    def __init__(self, look: Callable[[], dict[str, Task]]) -> None:
        began = time.monotonic()
        self._tasks = tasks = look()
        self._owned = {t.id for t in tasks.values() if _is_owned(t)}
        self._free = [t.id for t in tasks.values() if _is_free(t)]
        self._first = 0
        ended = time.monotonic()
        self._good_until = ended + max(_RECENT_SECONDS, 20 * (ended - began))

    @property
    def is_recent(self) -> bool:
        return time.monotonic() < self._good_until

    def note(self, task: Task) -> None:
        if task.state is State.PENDING or task.id not in self._tasks:
            self._good_until = 0  # it has a place in the order, which a new look will find
        self._tasks[task.id] = task
        (self._owned.add if _is_owned(task) else self._owned.discard)(task.id)

    def owned(self) -> list[Task]:
        """Begun, or assigned."""
        return [self._tasks[task_id] for task_id in sorted(self._owned, key=int)]

    def startable(self, member: str) -> Iterator[Task]:
        """Those assigned to the member, then those that nobody owns."""
        for task in self._pending(member):
            if not graph.open_blockers(task, self._tasks.get):
                yield task

    def _pending(self, member: str) -> Iterator[Task]:
        yield from (t for t in self.owned() if t.owner == member and t.state is State.PENDING)
        for index in range(self._first, len(self._free)):
            if _is_free(task := self._tasks[self._free[index]]):
                yield task
            elif index == self._first:
                self._first = index + 1


def _is_free(task: Task) -> bool:
    return task.state is State.PENDING and task.owner is None and not task.hidden


def _is_owned(task: Task) -> bool:
    is_assigned = task.state is State.PENDING and task.owner is not None
    return (is_assigned or task.state in CLAIMED) and not task.hidden
