"""What a run achieved."""

from typing import NamedTuple

from crewpost.model import graph
from crewpost.model.envelope import Message
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.task import COMPLETED, Task
from crewpost.runtime.startup import Run
from crewpost.runtime.task_sync import goal_task


class Summary(NamedTuple):
    team: str
    ok: bool
    tasks: list[Record]
    members: list[Record]
    unread: dict[str, int]
    stopped: str | None
    """Why the run ended before its board did."""
    seconds: float
    report: str | None
    """The lead's, if the team had a goal."""
    git: Record | None

    def to_json(self) -> Record:
        return self._asdict()


def of(run: Run, crew: list[str], stopped: str | None, seconds: float) -> Summary:
    team = run.team
    board = team.tasks.by_id()
    goal = goal_task(team, run.file)
    keys = {spec.key for spec in run.file.tasks}
    if goal:
        keys.add(goal.key)
    wiped = [task for task in team.tasks.wiped() if task.key in keys and task.status == COMPLETED]
    listed = sorted((*wiped, *board.values()), key=lambda task: int(task.id))
    tasks = [_outcome(run, task, board, stopped) for task in listed if not task.hidden]
    activities = team.presence.activities()
    members = [
        {"name": name, "state": activity.state, "detail": activity.detail, "usage": activity.usage}
        for name in crew
        if (activity := activities.get(name))
    ]
    if any(member["usage"] for member in members):
        for task in tasks:
            task["usage"] = team.history.usage_of(task["id"])
    inboxes = team.store.inboxes
    unread = {
        name: count
        for name in inboxes.names()
        if (count := sum(not _repeats_outcome(message) for message in inboxes.peek(name)))
    }
    ok = all(task["outcome"] == "completed" for task in tasks)
    git = run.repository.report(board.values()) if run.repository else None
    report = goal.result if goal else None
    return Summary(team.name, ok, tasks, members, unread, stopped, round(seconds, 3), report, git)


def _repeats_outcome(message: Message) -> bool:
    notice = message.payload if message.kind == "idle_notification" else None
    return bool(notice and notice.fields.get("completed_task_id"))


def _outcome(run: Run, task: Task, board: Tasks, stopped: str | None) -> Record:
    outcome, reason = "blocked", None
    if task.status == COMPLETED:
        outcome = "completed"
    elif task.failed:
        outcome, reason = "failed", task.error
    elif blockers := graph.open_blockers(task, board.get):
        reason = f"It waits for {', '.join(board[b].key or f'#{b}' for b in blockers)}."
    elif task.needs_worktree and not run.repository:
        reason = 'It was begun in a worktree or has a reviewer, so it needs workspace = "worktree".'
    else:
        reason = "The run stopped first." if stopped else "No running member could take it."
    return {
        "id": task.id,
        "key": task.key,
        "subject": task.subject,
        "outcome": outcome,
        "result": task.result,
        "attempts": task.attempts,
        "member": (task.work and task.work.author) or task.holder,
        "commit": task.work.landing if task.work and outcome == "completed" else None,
        "reason": reason,
        "usage": None,
    }
