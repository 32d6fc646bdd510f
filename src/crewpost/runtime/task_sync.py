"""Bringing the board in line with a team file's tasks."""

from typing import Any

from crewpost.config.team_file import GOAL, TeamFile, is_goal_key
from crewpost.model import graph, names
from crewpost.model.plaintext import listed
from crewpost.model.task import State, Task
from crewpost.team.tasks.new_tasks import NewTask, takes_team_reviewer
from crewpost.team.team import Team


def sync_tasks(team: Team, file: TeamFile) -> None:
    """Tasks that were imported from a backlog, or added by hand, are left as they are."""
    _recognize_by_words(team, file.tasks)
    existing, wanted = _keyed_tasks(team), file.tasks
    if file.goal:
        goal, *others = wanted
        goal_key = _goal_key(goal, existing)
        wanted = [goal._replace(key=goal_key), *others]
        if goal_key in existing and existing[goal_key].state is State.CANCELLED:
            team.history.announce(
                f"This goal was cancelled. To reopen it, run `crewpost tasks retry {goal_key}`."
            )
    keys = {spec.key for spec in wanted}
    dropped = [
        task for key, task in existing.items() if key not in keys and _is_droppable(task, file)
    ]

    ids, added_keys = _add_new(team, wanted, existing)
    changed = [
        (existing[spec.key], spec)
        for spec in wanted
        if spec.key in existing
        and (spec.definition != existing[spec.key].definition or added_keys & set(spec.after_keys))
    ]
    _apply_changes(team, changed, ids)
    # A team that is described on the command line says nothing about a team file's tasks.
    if file.path and dropped:
        for task in dropped:
            team.tasks.delete(task, by=names.SYSTEM)
        gone = listed([str(task.key) for task in dropped])
        team.history.announce(f"Gone from the team file, so deleted: {gone}.")
    if file.defaults.reviewer:
        _put_under_review(team, file.defaults.reviewer)


def goal_task(team: Team, file: TeamFile) -> Task | None:
    """The lead's task for this file's goal, among those for the team's earlier goals."""
    if not file.goal:
        return None
    existing = _keyed_tasks(team)
    return existing.get(_goal_key(file.tasks[0], existing))


def _is_droppable(task: Task, file: TeamFile) -> bool:
    """The team's other goals are in no file, and nor is a fix that a pull request asked for."""
    is_other_goal = file.goal is not None and is_goal_key(task.key)
    return task.definition is not None and not (task.completed or is_other_goal)


def _add_new(
    team: Team, wanted: list[NewTask], existing: dict[str, Task]
) -> tuple[dict[str, str], set[str]]:
    """Returns the id of every task on the board by its key, and the keys of the added tasks."""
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
    if not new:
        return ids, set()
    added = {str(task.key): task.id for task in team.tasks.add_many(new, by=names.SYSTEM)}
    if existing and not all(map(is_goal_key, added)):
        team.history.announce(f"New in the team file: {listed(list(added))}.")
    return ids | added, set(added)


def _put_under_review(team: Team, reviewer: str) -> None:
    """The team's reviewer also gets the tasks that were added before the team had one."""
    roster = team.roster
    for task in team.tasks.all():
        is_open = task.state in (State.PENDING, State.FAILED, State.CANCELLED)
        if is_open and takes_team_reviewer(task, reviewer, roster):
            team.tasks.edit(task, reviewer=reviewer, by=names.SYSTEM)


def _goal_key(goal: NewTask, existing: dict[str, Task]) -> str:
    """That of the same goal; or of an unfinished goal, which this one replaces; or a new one.

    A cancelled goal is not replaced, since no run would take it up.
    """
    goals = {key: task for key, task in existing.items() if is_goal_key(key)}
    for key, task in goals.items():
        if task.definition == goal.definition:
            return key
    for key, task in goals.items():
        if graph.is_unfinished(task):
            return key
    key, number = GOAL, 1
    while key in goals:
        number += 1
        key = f"{GOAL}:{number}"
    return key


def _recognize_by_words(team: Team, wanted: list[NewTask]) -> None:
    """Gives the tasks their keys back after the loss of the ledger, so that none runs twice."""
    strangers: dict[str, list[Task]] = {}
    for task in team.tasks.unknown_to_the_ledger():
        strangers.setdefault(task.subject, []).append(task)
    known = _keyed_tasks(team) if strangers else {}
    for spec in wanted:
        alike = strangers.get(spec.subject)
        if alike and spec.key not in known:
            task = next((t for t in alike if t.description == spec.description), alike[0])
            alike.remove(task)
            team.tasks.edit(task, by=names.SYSTEM, **_settings_of(spec))


def _settings_of(spec: NewTask) -> dict[str, Any]:
    """All that the team file says of a task, apart from its blockers."""
    fields = spec._asdict()
    del fields["after"], fields["after_keys"]
    return fields


def _keyed_tasks(team: Team) -> dict[str, Task]:
    """The team file's tasks by key, with completed ones that Claude Code has since wiped."""
    board = team.tasks.by_id()
    wiped = [task for task in team.tasks.wiped() if task.completed]
    tasks = [task for task in (*wiped, *board.values()) if task.state is not State.DELETED]
    return {task.key: task for task in tasks if task.key and task.source is None}


def _apply_changes(team: Team, changed: list[tuple[Task, NewTask]], ids: dict[str, str]) -> None:
    kept = [str(task.key) for task, _ in changed if task.completed]
    if kept:
        team.history.announce(
            f"Changed in the team file but completed, so not run again: {listed(kept)}."
        )
    unfinished = [(task, spec) for task, spec in changed if not task.completed]
    # Old dependencies go first, or reversing one would look like a cycle.
    for task, _ in unfinished:
        team.tasks.edit(task, after=[], definition=None, by=names.SYSTEM)
    for task, spec in unfinished:
        if task.failed:
            team.tasks.retry(task, by=names.SYSTEM)
        after = [ids[key] for key in spec.after_keys if key in ids]
        team.tasks.edit(task, after=after, by=names.SYSTEM, **_settings_of(spec))
    if unfinished:
        keys = listed([str(task.key) for task, _ in unfinished])
        team.history.announce(f"Changed in the team file, so updated: {keys}.")
