"""A task board as the page shows it: all of it counted, and the part that matters listed."""

from collections import Counter
from contextlib import suppress

from crewpost.errors import BadInput
from crewpost.model import graph
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt, safe
from crewpost.model.task import State

_MOST = {"running": 200, "failed": 50, "ready": 50, "blocked": 50, "completed": 50}


def picture(tasks: Tasks) -> Record:
    listed = (task for task in tasks.values() if not (task.hidden or task.state is State.CANCELLED))
    states = {task.id: _column_of(graph.standing(task, tasks.get)) for task in listed}
    left = Counter(_MOST)
    # The first of those to come, and the last of those done.
    done = [task_id for task_id, state in states.items() if state == "completed"]
    shown = []
    for task_id in [*(i for i, state in states.items() if state != "completed"), *reversed(done)]:
        state = states[task_id]
        column = state if state in _MOST else "blocked"
        if left[column]:
            left[column] -= 1
            task = tasks[task_id]
            shown.append(
                {
                    "id": task_id,
                    "subject": safe(excerpt(task.subject, 200)),
                    "state": states[task_id],
                    "owner": task.member,
                    "after": task.blocked_by[:50],
                    "note": safe(excerpt(task.error or task.result or "", 300)),
                }
            )
    path, ids = [], {task["id"] for task in shown}
    with suppress(BadInput):  # Claude Code allows a cycle
        path = [task.id for task in graph.critical_path(tasks)]
    return {
        "counts": Counter(states.values()),
        "tasks": sorted(shown, key=lambda task: (len(task["id"]), task["id"])),
        "critical": [task_id for task_id in path if task_id in ids],
    }


def _column_of(standing: str) -> str:
    return {"assigned": "ready", "in review": "running", "queued": "running"}.get(
        standing, standing
    )
