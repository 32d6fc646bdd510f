"""Questions about the dependencies between tasks."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from crewpost.errors import BadInput
from crewpost.model import paths
from crewpost.model.task import UNDER_WAY, State, Task

Tasks = Mapping[str, Task]
Lookup = Callable[[str], Task | None]

_WORDS = {
    State.WORKING: "running",
    State.COMPETING: "running",
    State.REJECTED: "rejected",
    State.REVIEW: "in review",
    State.REVIEWING: "in review",
    State.QUEUED: "queued",
    State.MERGED: "completed",
    State.DONE: "completed",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


def open_blockers(task: Task, lookup: Lookup) -> list[str]:
    """A blocker that is completed, deleted or gone holds nothing up."""
    return [
        blocker.id
        for blocker in map(lookup, task.blocked_by)
        if blocker and not blocker.completed and blocker.state is not State.DELETED
    ]


def startable(tasks: Tasks) -> Iterator[Task]:
    """The pending tasks that wait for nothing, assigned ones included."""
    for task in tasks.values():
        if task.state is not State.PENDING or task.hidden:
            continue
        if not task.blocked_by or not open_blockers(task, tasks.get):
            yield task


def ready(tasks: Tasks) -> list[Task]:
    return [task for task in startable(tasks) if task.owner is None]


def standing(task: Task, lookup: Lookup) -> str:
    """The task's state in the user's words, which also tell a ready task from a blocked one."""
    if task.state is not State.PENDING:
        return _WORDS.get(task.state, task.status)
    if open_blockers(task, lookup):
        return "blocked"
    return "assigned" if task.owner else "ready"


def dependants(task_id: str, tasks: Tasks, *, completed_too: bool = False) -> list[Task]:
    """The tasks that wait for this one, however indirectly, nearest first."""
    waiting_for: dict[str, list[Task]] = {}
    for task in tasks.values():
        for blocker in task.blocked_by:
            waiting_for.setdefault(blocker, []).append(task)
    found: dict[str, Task] = {}
    frontier = [task_id]
    for current in frontier:
        for task in waiting_for.get(current, ()):
            is_new = task.id not in found and task.id != task_id
            if is_new and (completed_too or not task.completed):
                found[task.id] = task
                frontier.append(task.id)
    return list(found.values())


def cancelled_blockers(task: Task, lookup: Lookup) -> list[str]:
    """A task that has such a blocker can never start."""
    blockers = map(lookup, task.blocked_by)
    return [blocker.id for blocker in blockers if blocker and blocker.state is State.CANCELLED]


def reopened_with(task_id: str, tasks: Tasks) -> list[Task]:
    """The tasks that were cancelled for their blockers, and could start once this task is open."""
    waiting = dependants(task_id, tasks)
    cancelled = [task for task in waiting if task.state is State.CANCELLED and task.cancelled_with]
    reopened = {task_id, *(task.id for task in cancelled)}
    # A task stays cancelled if a blocker does, and so then do the tasks that wait for that task.
    while True:
        stuck = {
            task.id
            for task in cancelled
            if task.id in reopened and not reopened.issuperset(cancelled_blockers(task, tasks.get))
        }
        if not stuck:
            return [task for task in cancelled if task.id in reopened]
        reopened -= stuck


def in_order(blockers: Mapping[str, Iterable[str]]) -> list[str]:
    """The nodes, each after its blockers. Refuses a cycle."""
    import graphlib

    try:
        order = list(graphlib.TopologicalSorter(blockers).static_order())
    except graphlib.CycleError as error:
        raise _cycle(error.args[1][::-1]) from None
    return [node for node in order if node in blockers]


def refuse_cycle(task_id: str, new_blockers: Iterable[str], lookup: Lookup) -> None:
    """Refuses blockers that themselves wait, however indirectly, for the task."""
    reached_from = dict.fromkeys(new_blockers, task_id)
    frontier = list(reached_from)
    while frontier and task_id not in reached_from:
        current = frontier.pop()
        task = lookup(current)
        for blocker in task.blocked_by if task else ():
            if blocker not in reached_from:
                reached_from[blocker] = current
                frontier.append(blocker)
    if task_id in reached_from:
        path = [task_id, reached_from[task_id]]
        while path[-1] != task_id:
            path.append(reached_from[path[-1]])
        raise _cycle(path[::-1])


def under_way(tasks: Tasks) -> list[Task]:
    """The begun tasks that name files, and so keep tasks with the same files waiting."""
    return [task for task in tasks.values() if task.paths and _is_begun(task)]


def overlapping(task: Task, begun: Iterable[Task]) -> Task | None:
    """One of the begun tasks that names some of the same files as this task."""
    if not task.paths or _is_begun(task):
        return None
    # A task's candidates do not wait for each other.
    others = (other for other in begun if other.id != task.id)
    return next((other for other in others if paths.overlap(task.paths, other.paths)), None)


def chain_lengths(tasks: Tasks) -> dict[str, int]:
    """For each unfinished task, the length of the longest chain of tasks that begins with it.

    The tasks of a cycle, which Claude Code allows, count only what waits behind the cycle.
    """
    left = _unfinished(tasks)
    lengths = dict.fromkeys(left, 1)
    waiting = dict.fromkeys(left, 0)
    for task in left.values():
        for blocker in task.blocked_by:
            if blocker in left:
                waiting[blocker] += 1
    settled = [task_id for task_id, count in waiting.items() if count == 0]
    for task_id in settled:
        for blocker in left[task_id].blocked_by:
            if blocker in left:
                lengths[blocker] = max(lengths[blocker], lengths[task_id] + 1)
                waiting[blocker] -= 1
                if waiting[blocker] == 0:
                    settled.append(blocker)
    return lengths


def critical_path(tasks: Tasks) -> list[Task]:
    """The longest chain of unfinished tasks, first to last."""
    left = _unfinished(tasks)
    length: dict[str, int] = {}
    previous: dict[str, str] = {}
    for task_id in in_order({task.id: task.blocked_by for task in left.values()}):
        length[task_id] = 1
        blockers = [blocker for blocker in left[task_id].blocked_by if blocker in left]
        if blockers:
            previous[task_id] = max(blockers, key=length.__getitem__)
            length[task_id] += length[previous[task_id]]
    path = []
    last = max(left, key=length.__getitem__, default=None)
    while last is not None:
        path.append(left[last])
        last = previous.get(last)
    return path[::-1]


def is_unfinished(task: Task) -> bool:
    """Whether the task is still wanted, and not completed."""
    return not (task.completed or task.hidden or task.state is State.CANCELLED)


def _unfinished(tasks: Tasks) -> dict[str, Task]:
    return {task.id: task for task in tasks.values() if is_unfinished(task)}


def _is_begun(task: Task) -> bool:
    # A task that is out to resolve a conflict keeps its files, or it could wait for its own rival.
    is_resolving = task.work is not None and bool(task.work.reserved)
    return not task.hidden and (task.state in UNDER_WAY or is_resolving)


def _cycle(path: list[str]) -> BadInput:
    shown = path if len(path) <= 12 else [*path[:6], "...", *path[-5:]]
    return BadInput(
        f"These tasks would wait for each other in a cycle: {' after '.join(shown)}.",
        "Remove one of those dependencies.",
    )
