"""The team's state in a few lines, for a model that has lost its context."""

from collections.abc import Sequence

from crewpost.model import graph
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import brief
from crewpost.team import overview
from crewpost.team import status as team_status
from crewpost.team.services import TeamServices


def of(team: TeamServices, name: str) -> str:
    status = team_status.of(team)
    board = team.tasks.by_id(max_age=60)
    unfinished = [task for task in board.values() if graph.is_unfinished(task)]
    roster = team.roster
    unread = status["unread"]
    run = team.hosts.latest_run()
    goal = run.goal if run else None
    sections = {
        "Goal": [brief(goal, 300)] if goal else [],
        "Notes, newest first": [brief(note.text, 200) for note in reversed(team.notes.all())],
        "Members": [_member_line(member, unread) for member in status["members"]],
        f"Open tasks ({status['tasks']['completed']} completed)": [
            f"{brief(task.label, 50)} ({overview.situation(task, board, roster)})"
            for task in unfinished
        ],
        "Open requests": [
            f"{request['id']} from {request['from']}: {brief(request['subject'], 50)}"
            for request in status["requests"]
        ],
    }
    lines = [f"You are {name} in the team {team.name}. Unread mail: {unread.get(name, 0)}."]
    for (title, rows), most in zip(sections.items(), (1, 10, 20, 10, 4), strict=True):
        if rows:
            lines += [f"{title}:", *_some(rows, most)]
    return "\n".join(lines)


def _member_line(member: Record, unread: dict[str, int]) -> str:
    name = member["name"]
    parts = [f"{name}: {member['state']}", *(f"on #{task_id}" for task_id in member["tasks"][:3])]
    if unread.get(name):
        parts.append(f"{unread[name]} unread")
    return ", ".join(parts)


def _some(rows: Sequence[str], most: int) -> list[str]:
    lines = [f"- {row}" for row in rows[:most]]
    if len(rows) > most:
        lines.append(f"- {len(rows) - most} more")
    return lines
