"""What a run achieved."""

from typing import NamedTuple

from crewpost.config.team_file import is_goal_key
from crewpost.model import envelope, graph, usage
from crewpost.model.envelope import Message
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.task import State, Task
from crewpost.runtime.run import Run
from crewpost.runtime.task_sync import goal_task
from crewpost.team.permissions import denials

_OUTCOMES = {
    State.MERGED: "completed",
    State.DONE: "completed",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


class Summary(NamedTuple):
    """What `crewpost run --json` prints."""

    team: str
    ok: bool
    tasks: list[Record]
    members: list[Record]
    unread: dict[str, int]
    stopped: str | None
    """Why the run ended before its board was finished."""
    seconds: float
    report: str | None
    """The lead's report, if the team had a goal."""
    git: Record | None
    denied: list[Record]
    """What this run denied, each with the rules that would allow it."""

    def to_json(self) -> Record:
        return self._asdict()


def of(
    run: Run, names: list[str], stopped: str | None, seconds: float, git: Record | None
) -> Summary:
    """`names` are the run's members."""
    team = run.team
    board = team.tasks.by_id()
    goal = goal_task(team, run.file)
    keys = {spec.key for spec in run.file.tasks} | ({goal.key} if goal else set())
    wiped = [
        task for task in team.tasks.wiped() if task.completed and (task.source or task.key in keys)
    ]
    shown = sorted((*wiped, *board.values()), key=lambda task: int(task.id))
    tasks = [_describe(run, task, board, stopped) for task in shown if not task.hidden]

    activities = team.presence.activities()
    members = [
        {
            "name": name,
            "state": activities[name].state.value,
            "detail": activities[name].detail,
            "cause": activities[name].cause,
            "usage": usage.as_json(activities[name].usage),
        }
        for name in names
        if name in activities
    ]
    used = team.attempts.usage_by_task() if team.spending.total() else {}
    flaky = team.attempts.flaky_checks(after=run.first_seq)
    for task in tasks:
        task["usage"] = usage.as_json(used.get(task["id"]))
        if command := flaky.get(task["id"]):
            task["remarks"].append(f"The check `{command}` is flaky: it failed, and then passed.")

    unread = {}
    for name, messages in team.mail.unread().items():
        if count := sum(not _repeats_an_outcome(message) for message in messages or ()):
            unread[name] = count
    ok = all(task["outcome"] in ("completed", "cancelled") for task in tasks)
    report = goal.result if goal else None
    denied = [denial._asdict() for denial in denials.since(team.history, run.first_seq)]
    seconds = round(seconds, 3)
    return Summary(team.name, ok, tasks, members, unread, stopped, seconds, report, git, denied)


def _repeats_an_outcome(message: Message) -> bool:
    notice = message.payload if message.kind == envelope.IDLE_NOTICE else None
    return bool(notice and notice.fields.get("completed_task_id"))


def _describe(run: Run, task: Task, board: Tasks, stopped: str | None) -> Record:
    outcome = _OUTCOMES.get(task.state, "blocked")
    reason = task.error if task.failed else None
    if outcome == "blocked":
        reason = _why_blocked(run, task, board, stopped)
    return {
        "id": task.id,
        "key": task.key,
        "subject": task.subject,
        "outcome": outcome,
        "result": task.result,
        "attempts": task.attempts,
        "member": task.author,
        "reviewer": task.work.reviewed_by if task.work else None,
        "commit": task.work.merged_as if task.work else None,
        "unchanged": _changed_nothing(task),
        "remarks": list(task.work.remarks) if task.work else [],
        "reason": reason,
    }


def _changed_nothing(task: Task) -> bool:
    """A lead's goal is reached by the tasks of others, and a shared folder shows no changes."""
    has_commit = task.work is not None and task.work.merged_as is not None
    return task.state is State.MERGED and not has_commit and not is_goal_key(task.key)


def _why_blocked(run: Run, task: Task, board: Tasks, stopped: str | None) -> str:
    def named(ids: list[str]) -> str:
        return ", ".join(board[each].key or f"#{each}" for each in ids)

    if cancelled := graph.cancelled_blockers(task, board.get):
        return f"It can never start, since it waits for the cancelled {named(cancelled)}."
    if blockers := graph.open_blockers(task, board.get):
        return f"It waits for {named(blockers)}."
    if task.needs_worktree and not run.project:
        return 'It has begun work, a reviewer or candidates, so it needs workspace = "worktree".'
    if task.state is State.QUEUED:
        return "Its work waits in the merge queue."
    if task.state is State.REVIEW:
        return f"Its work waits for a review by {task.reviewer}."
    return "The run stopped first." if stopped else "No running member could take it."
