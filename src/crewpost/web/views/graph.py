"""The dependencies between tasks, drawn from left to right. Of many, those near the work."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.model import graph
from crewpost.model.graph import Tasks
from crewpost.model.task import State, Task
from crewpost.web.live.board import NEXT, UNDER_WAY, BoardIndex
from crewpost.web.rendering import View
from crewpost.web.views.visit import Visit

_MOST_NODES = 150
_MOST_STARTING_POINTS = 25
_MOST_OF_THE_PATH = 60
_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 200, 30, 240, 42, 4


class Node(NamedTuple):
    """A task's box."""

    task: Task
    standing: str
    x: int
    y: int
    is_critical: bool


class Drawing(NamedTuple):
    """The boxes and the arrows, and what a reader must know to take them rightly."""

    nodes: list[Node]
    edges: list[tuple[str, bool]]
    """Each as an SVG path, and whether it is on the critical path."""
    width: int
    height: int
    focus: str | None
    """The id of the task at which the drawing opens."""
    linked_count: int
    """How many tasks wait for another, or are waited for."""
    critical_path: list[str]
    cycle: str | None


def fragment(visit: Visit) -> View:
    with visit.live.mutex:
        all_tasks, at_work = subjects_of(visit.live.board)
    return View("parts/graph", {"graph": lay_out(all_tasks, at_work)})


def subjects_of(index: BoardIndex) -> tuple[Tasks, list[Task]]:
    """What `lay_out` takes. That is slow for a large board, and so works on copies."""
    return index.tasks.copy(), index.all([*UNDER_WAY, "failed", *NEXT])


def lay_out(all_tasks: Tasks, at_work: list[Task]) -> Drawing:
    tasks = {
        task.id: task
        for task in all_tasks.values()
        if not task.hidden and task.state is not State.CANCELLED
    }
    path, cycle = [], None
    try:
        path = [task.id for task in graph.critical_path(tasks)]
    except BadInput as error:  # Claude Code allows a cycle.
        cycle = str(error)
    neighbours: dict[str, list[str]] = {}
    for task in tasks.values():
        for blocker in task.blocked_by:
            if blocker in tasks:
                neighbours.setdefault(task.id, []).append(blocker)
                neighbours.setdefault(blocker, []).append(task.id)
    if len(path) == 1:
        path = []

    starts = [task.id for task in at_work if task.id in neighbours]
    shown = _near([*starts[:_MOST_STARTING_POINTS], *path[:_MOST_OF_THE_PATH]], neighbours)
    steps = dict(pairwise(path))
    nodes = _place({task_id: tasks[task_id] for task_id in shown}, path, all_tasks)
    edges = [
        (_arrow(nodes[blocker], node), steps.get(blocker) == node.task.id)
        for node in nodes.values()
        for blocker in node.task.blocked_by
        if blocker in nodes
    ]
    return Drawing(
        nodes=list(nodes.values()),
        edges=sorted(edges, key=lambda edge: edge[1]),
        width=max((node.x for node in nodes.values()), default=0) + _WIDTH + _MARGIN,
        height=max((node.y for node in nodes.values()), default=0) + _DOWN,
        focus=next(iter(starts), None),
        linked_count=len(neighbours),
        critical_path=path,
        cycle=cycle,
    )


def _near(start: list[str], neighbours: dict[str, list[str]]) -> list[str]:
    """The starting points, then their neighbours, and so on for as long as there is room."""
    if len(neighbours) <= _MOST_NODES:
        return list(neighbours)
    queue = list(dict.fromkeys(start or list(neighbours)[-1:]))
    found = set(queue)
    for task_id in queue:
        for neighbour in neighbours[task_id]:
            if neighbour not in found and len(found) < _MOST_NODES:
                found.add(neighbour)
                queue.append(neighbour)
    return queue


def _place(tasks: dict[str, Task], path: list[str], all_tasks: Tasks) -> dict[str, Node]:
    """A task stands to the right of its blockers, and as level with them as there is room for."""
    columns: dict[str, int] = {}

    def column_of(task_id: str) -> int:
        if task_id not in columns:
            columns[task_id] = 0  # This cuts a cycle where it is met.
            blockers = [each for each in tasks[task_id].blocked_by if each in tasks]
            columns[task_id] = max((column_of(each) + 1 for each in blockers), default=0)
        return columns[task_id]

    nodes: dict[str, Node] = {}

    def level_of(task: Task) -> tuple[bool, int, int]:
        levels = [nodes[each].y for each in task.blocked_by if each in nodes]
        return task.id not in critical, min(levels, default=0), int(task.id)

    critical, heights = set(path), Counter[int]()
    for column in sorted(set(map(column_of, tasks))):
        for task in sorted((t for t in tasks.values() if columns[t.id] == column), key=level_of):
            x, y = _MARGIN + column * _ACROSS, _MARGIN + heights[column] * _DOWN
            nodes[task.id] = Node(
                task, graph.standing(task, all_tasks.get), x, y, task.id in critical
            )
            heights[column] += 1
    return nodes


def _arrow(blocker: Node, task: Node) -> str:
    x, y, end_y = blocker.x + _WIDTH, blocker.y + _HEIGHT // 2, task.y + _HEIGHT // 2
    bend = _ACROSS - _WIDTH
    if task.x - x <= bend:
        return f"M{x} {y}{_curve(x, y, task.x, end_y)}"
    # A longer line runs between two rows, so that it does not seem to end at a box on its way.
    lane = y + _DOWN // 2
    last_curve = _curve(task.x - bend, lane, task.x, end_y)
    return f"M{x} {y}{_curve(x, y, x + bend, lane)}H{task.x - bend}{last_curve}"


def _curve(x: int, y: int, end_x: int, end_y: int) -> str:
    middle = (x + end_x) // 2
    return f"C{middle} {y} {middle} {end_y} {end_x} {end_y}"
