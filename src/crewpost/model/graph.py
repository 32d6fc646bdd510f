"""Questions about the dependencies between tasks."""

from collections.abc import Callable, Iterable, Mapping

from crewpost.errors import BadInput
from crewpost.model import paths, work
from crewpost.model.task import COMPLETED, DELETED, IN_PROGRESS, PENDING, Task

Tasks = Mapping[str, Task]
Lookup = Callable[[str], Task | None]


def open_blockers(task: Task, lookup: Lookup) -> list[str]:
    """A blocker that is completed, deleted or gone holds nothing up."""
    return [
        blocker.id
        for blocker in map(lookup, task.blocked_by)
        if blocker and blocker.status not in (COMPLETED, DELETED)
    ]


def startable(tasks: Tasks) -> Iterable[Task]:
    """Pending tasks that wait for nothing, assigned ones included."""
    return (
        task
        for task in tasks.values()
        if task.status == PENDING
        and not (task.blocked_by and open_blockers(task, tasks.get))
        and not (task.failed or task.hidden)
    )


def ready(tasks: Tasks) -> list[Task]:
    return [task for task in startable(tasks) if task.owner is None]


def state(task: Task, lookup: Lookup) -> str:
    """One word for people: running, completed, failed, blocked, assigned or ready."""
    if task.status != PENDING:
        return task.status.replace("in_progress", "running")
    if task.failed:
        return "failed"
    if open_blockers(task, lookup):
        return "blocked"
    return "assigned" if task.owner else "ready"


def in_order(blockers: Mapping[str, Iterable[str]]) -> list[str]:
    """The nodes, each after its blockers. Refuses a cycle."""
    import graphlib

    try:
        order = list(graphlib.TopologicalSorter(blockers).static_order())
    except graphlib.CycleError as error:
        raise _cycle(error.args[1][::-1]) from None
    return [node for node in order if node in blockers]


def refuse_cycle(task_id: str, new_blockers: Iterable[str], lookup: Lookup) -> None:
    """Refuse blockers that themselves wait, however indirectly, for the task."""
    reached_from = dict.fromkeys(new_blockers, task_id)
    frontier = list(reached_from)
    while frontier and task_id not in reached_from:
        task = lookup(current := frontier.pop())
        for blocker in task.blocked_by if task else ():
            if blocker not in reached_from:
                reached_from[blocker] = current
                frontier.append(blocker)
    if task_id in reached_from:
        path = [task_id, reached_from[task_id]]
        while path[-1] != task_id:
            path.append(reached_from[path[-1]])
        raise _cycle(path[::-1])


def obstacle(task: Task, tasks: Tasks) -> Task | None:
    """A begun task that names some of the same files."""
    if not task.paths or _is_begun(task):
        return None
    begun = (other for other in tasks.values() if other.paths and _is_begun(other))
    return next((other for other in begun if paths.overlap(task.paths, other.paths)), None)


def _is_begun(task: Task) -> bool:
    handed_in = task.status == PENDING and task.work and task.work.stage != work.OPEN
    return not task.hidden and bool(task.status == IN_PROGRESS or (handed_in and not task.failed))


def critical_path(tasks: Tasks) -> list[Task]:
    """The longest chain of unfinished tasks, first to last."""
    left = {
        task.id: task for task in tasks.values() if task.status != COMPLETED and not task.hidden
    }
    length: dict[str, int] = {}
    previous: dict[str, str] = {}
    for task_id in in_order({task.id: task.blocked_by for task in left.values()}):
        length[task_id] = 1
        if blockers := [blocker for blocker in left[task_id].blocked_by if blocker in left]:
            previous[task_id] = max(blockers, key=length.__getitem__)
            length[task_id] += length[previous[task_id]]
    path = []
    last = max(left, key=length.__getitem__, default=None)
    while last is not None:
        path.append(left[last])
        last = previous.get(last)
    return path[::-1]


def _cycle(path: list[str]) -> BadInput:
    shown = path if len(path) <= 12 else [*path[:6], "...", *path[-5:]]
    return BadInput(
        f"These tasks would wait for each other in a cycle: {' after '.join(shown)}.",
        "Remove one of those dependencies.",
    )
