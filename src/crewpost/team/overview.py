"""The board and the roster in sentences, as a model reads them."""

from crewpost.model import graph
from crewpost.model.graph import Tasks
from crewpost.model.plaintext import brief, excerpt, listed
from crewpost.model.roster import Roster
from crewpost.model.task import State, Task
from crewpost.team import status
from crewpost.team.services import TeamServices

_MOST_LISTED = 200
_TEXT_LENGTH = 20_000


def of_members(team: TeamServices) -> str:
    lines = []
    for member in status.of(team)["members"]:
        line = f"{member['name']}: {member['state']}"
        if member["role"] not in (None, member["name"]):
            line += f", with the role {member['role']}"
        if member["tasks"]:
            line += f", on task {listed(member['tasks'])}"
        lines.append(line)
    return "\n".join(lines)


def of_board(team: TeamServices) -> str:
    """One line for each task, with the completed tasks last."""
    board, roster = team.tasks.by_id(), team.roster
    tasks = sorted((t for t in board.values() if not t.hidden), key=lambda task: task.completed)
    lines = [
        f"{brief(task.label, 200)} ({situation(task, board, roster)})"
        for task in tasks[:_MOST_LISTED]
    ]
    if len(tasks) > _MOST_LISTED:
        lines.append(f"There are {len(tasks) - _MOST_LISTED:,} more tasks.")
    return "\n".join(lines) or "The board has no tasks."


def of_task(team: TeamServices, task_id: str) -> str:
    task = team.tasks.get(task_id)
    sections = {
        "Description": task.description,
        "Paths": ", ".join(task.paths),
        "Result": task.result,
        "Why the last attempt failed": task.error,
        "Remarks": "\n".join(task.work.remarks) if task.work else None,
    }
    head = f"{brief(task.label, 200)} ({situation(task, team.tasks.by_id(), team.roster)})"
    parts = [f"{name}:\n{excerpt(text, _TEXT_LENGTH)}" for name, text in sections.items() if text]
    return "\n\n".join([head, *parts])


def situation(task: Task, board: Tasks, roster: Roster) -> str:
    """Where the task stands, and what or whom it waits for."""
    details = [graph.standing(task, board.get)]
    if task.member:
        details.append(f"owner {task.member}")
    if not graph.is_unfinished(task):
        return "; ".join(details)
    blockers = graph.open_blockers(task, board.get)
    if blockers:
        details.append(f"after {listed([f'#{blocker}' for blocker in blockers])}")
    if task.group and task.state is State.PENDING:
        details.append(f"for {_with_presence(task.group, roster)}")
    if task.reviewer:
        details.append(f"to be reviewed by {_with_presence(task.reviewer, roster)}")
    return "; ".join(details)


def _with_presence(name: str, roster: Roster) -> str:
    return name if roster.members_called(name) else f"{name}, who is not in the team"
