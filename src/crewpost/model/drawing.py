"""The task graph as text, Mermaid and DOT. A subject stays text in each."""

from collections.abc import Callable, Iterator

from crewpost.model import graph
from crewpost.model.graph import Tasks
from crewpost.model.task import Task


def as_text(tasks: Tasks) -> str:
    """One line a task, blockers first, with a star on the critical path."""
    critical = {task.id for task in graph.critical_path(tasks)}
    shown = {task.id: task for task in _shown(tasks)}
    lines = []
    for task_id in graph.in_order({task.id: task.blocked_by for task in shown.values()}):
        task = shown[task_id]
        after = ", ".join(f"#{blocker}" for blocker in task.blocked_by if blocker in shown)
        mark = "*" if task_id in critical else " "
        lines.append(f"{mark} {_label(task, tasks)}" + (f" <- {after}" if after else ""))
    return "\n".join(lines)


def as_mermaid(tasks: Tasks) -> str:
    def quote(text: str) -> str:
        return "".join(char if char.isalnum() or char == " " else f"#{ord(char)};" for char in text)

    nodes = [f'  t{task.id}["{quote(_label(task, tasks))}"]' for task in _shown(tasks)]
    edges = [f"  t{first} --> t{then}" for first, then in _edges(tasks)]
    return "\n".join(["flowchart LR", *nodes, *edges])


def as_dot(tasks: Tasks) -> str:
    def quote(text: str) -> str:
        return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    nodes = [f'  t{task.id} [label="{quote(_label(task, tasks))}"];' for task in _shown(tasks)]
    edges = [f"  t{first} -> t{then};" for first, then in _edges(tasks)]
    return "\n".join(["digraph tasks {", "  rankdir=LR; node [shape=box];", *nodes, *edges, "}"])


FORMATS: dict[str, Callable[[Tasks], str]] = {"text": as_text, "mermaid": as_mermaid, "dot": as_dot}


def _shown(tasks: Tasks) -> list[Task]:
    return [task for task in tasks.values() if not task.hidden]


def _edges(tasks: Tasks) -> Iterator[tuple[str, str]]:
    for task in _shown(tasks):
        for blocker in map(tasks.get, task.blocked_by):
            if blocker and not blocker.hidden:
                yield blocker.id, task.id


def _label(task: Task, tasks: Tasks) -> str:
    return " ".join(f"{task.label} ({graph.standing(task, tasks.get)})".split())
