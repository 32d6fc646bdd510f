"""Bringing the board in line with a team file's tasks."""

from crewpost.config.team_file import GOAL, TeamFile, is_goal_key
from crewpost.model import names
from crewpost.model.task import COMPLETED, DELETED, Task
from crewpost.runtime.notices import listed, tell
from crewpost.team.tasks.board import NewTask
from crewpost.team.team import Team


def sync_tasks(team: Team, file: TeamFile) -> None:
    existing, wanted = _keyed_tasks(team), file.tasks
    if file.goal:
        goal, *others = wanted
        key = _goal_key(goal, existing)
        wanted = [goal._replace(key=key), *others]
        # The team's other goals are in no file, and stay as they are.
        existing = {k: task for k, task in existing.items() if k == key or not is_goal_key(k)}
    board = team.tasks.by_id(max_age=60)
    ids = {key: task.id for key, task in existing.items() if task.id in board}
    new = [
        spec._replace(
            after=[ids[key] for key in spec.after_keys if key in ids],
            after_keys=[key for key in spec.after_keys if key not in existing],
        )
        for spec in wanted
        if spec.key not in existing
    ]
    if new:
        added = team.tasks.add_many(new, by=names.SYSTEM)
        ids |= {str(task.key): task.id for task in added}
        if existing:
            tell(team, f"New in the team file: {listed([str(task.key) for task in added])}.")
    renewed = {spec.key for spec in new}
    changed = [
        (existing[spec.key], spec)
        for spec in wanted
        if spec.key in existing
        and (spec.definition != existing[spec.key].definition or renewed & set(spec.after_keys))
    ]
    _apply_changes(team, changed, ids)
    keys = {spec.key for spec in wanted}
    dropped = [t for t in existing.values() if t.key not in keys and t.status != COMPLETED]
    for task in dropped:
        team.tasks.delete(task, by=names.SYSTEM)
    if dropped:
        tell(team, f"Gone from the team file, so deleted: {listed([str(t.key) for t in dropped])}.")


def goal_task(team: Team, file: TeamFile) -> Task | None:
    """The lead's task for this file's goal, among those for the team's earlier goals."""
    if not file.goal:
        return None
    existing = _keyed_tasks(team)
    return existing.get(_goal_key(file.tasks[0], existing))


def _goal_key(goal: NewTask, existing: dict[str, Task]) -> str:
    """That of the same goal; or of an unfinished goal, which this one replaces; or a new one."""
    goals = {key: task for key, task in existing.items() if is_goal_key(key)}
    for key, task in goals.items():
        if task.definition == goal.definition:
            return key
    for key, task in goals.items():
        if task.status != COMPLETED:
            return key
    key, number = GOAL, 1
    while key in goals:
        number += 1
        key = f"{GOAL}:{number}"
    return key


def _keyed_tasks(team: Team) -> dict[str, Task]:
    """The team file's tasks by key, with completed ones that Claude Code has since wiped."""
    board = team.tasks.by_id()
    wiped = [task for task in team.tasks.wiped() if task.status == COMPLETED]
    return {t.key: t for t in (*wiped, *board.values()) if t.key and t.status != DELETED}


def _apply_changes(team: Team, changed: list[tuple[Task, NewTask]], ids: dict[str, str]) -> None:
    if kept := [str(task.key) for task, _ in changed if task.status == COMPLETED]:
        tell(team, f"Changed in the team file but completed, so not run again: {listed(kept)}.")
    unfinished = [(task, spec) for task, spec in changed if task.status != COMPLETED]
    # Old dependencies go first, or reversing one would look like a cycle.
    for task, _ in unfinished:
        team.tasks.edit(task, after=[], definition=None, by=names.SYSTEM)
    for task, spec in unfinished:
        if task.failed:
            team.tasks.retry(task, by=names.SYSTEM)
        fields = spec._asdict() | {"after": [ids[key] for key in spec.after_keys if key in ids]}
        del fields["after_keys"]
        team.tasks.edit(task, by=names.SYSTEM, **fields)
    if unfinished:
        keys = listed([str(task.key) for task, _ in unfinished])
        tell(team, f"Changed in the team file, so updated: {keys}.")
