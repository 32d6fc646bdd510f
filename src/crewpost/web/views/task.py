"""The page of one task."""

from collections import defaultdict
from typing import NamedTuple

from crewpost.errors import NotFound
from crewpost.model import contest, lifecycle, usage
from crewpost.model.attempt import Attempt
from crewpost.model.events import tasks as events
from crewpost.model.events.base import LogEntry
from crewpost.model.events.catalog import as_sentence
from crewpost.model.events.permissions import PermissionDenied
from crewpost.model.lifecycle import Move
from crewpost.model.task import HANDED_IN, State, Task
from crewpost.web.rendering import View
from crewpost.web.views import board, changes, requests
from crewpost.web.views.visit import Visit

_MOST_RELATED = 30
_BY_THE_USER = events.TaskRetried, events.TaskAccepted, events.TaskCancelled, events.TaskEdited


class AttemptEntry(NamedTuple):
    """An attempt or a review, with what judged it and what it was denied."""

    attempt: Attempt
    checks: list[events.TaskChecked]
    denials: list[LogEntry]

    @property
    def at(self) -> float:
        return self.attempt.started


class EventEntry(NamedTuple):
    """Something that was done to the task between its attempts."""

    seq: int
    at: float
    sentence: str


def page(visit: Visit) -> View:
    team, live = visit.team, visit.live
    task = team.tasks.get(visit.text("task"))
    attempts = team.attempts.of(task.id)
    with live.mutex:
        index, survey = live.board, live.survey
        row = board.row_of(task, index, survey)
        blockers = [index.tasks[each] for each in task.blocked_by if each in index.tasks]
        related = {
            title: ([board.row_of(t, index, survey) for t in tasks[:_MOST_RELATED]], len(tasks))
            for title, tasks in (("After", blockers), ("Before", index.dependants(task.id)))
        }
    claimants = {part.claimant for part in contest.parts(task)}
    has_changes = any(attempt.base for attempt in attempts) or task.work or task.entries
    facts = {
        "task": task,
        "row": row,
        "related": related,
        "history": _history(attempts, team.transcripts.milestones(task.id)),
        "unreported_result": None if any(each.report for each in attempts) else task.result,
        "used": usage.as_json(usage.total(attempt.usage for attempt in attempts)),
        "cards": requests.cards(visit, [r for r in survey.requests if r.asker in claimants]),
        "check": task.check or (survey.run.check if survey.run else None),
        "may": _possible_actions(task),
        "created_at": team.roster.created_at,
        "log_position": live.revision,
        "changes_version": changes.version_of(task, attempts) if has_changes else None,
        # A page that is being refreshed has the diff already, and fetches it if it is outdated.
        "comparisons": changes.of_task(visit, task)
        if has_changes and not visit.is_refresh
        else None,
    }
    return View("pages/task", facts)


def check_output(visit: Visit) -> View:
    run = visit.team.attempts.check(visit.text("id"))
    if run is None:
        raise NotFound("The output of this check is no longer kept.")
    return View("parts/check", {"run": run})


def _possible_actions(task: Task) -> dict[str, bool]:
    has_work = task.work is not None and task.work.commit is not None
    is_accepted = task.state is State.QUEUED and bool(task.work and task.work.accepted_by)
    return {
        "retry": lifecycle.allows(task, Move.RETRY),
        "cancel": lifecycle.allows(task, Move.CANCEL),
        "accept": lifecycle.allows(task, Move.ACCEPT) and has_work and not is_accepted,
        "send_back": task.state in (*HANDED_IN, State.MERGED, State.FAILED, State.CANCELLED),
    }


def _history(attempts: list[Attempt], entries: list[LogEntry]) -> list[AttemptEntry | EventEntry]:
    checks: defaultdict[int, list[events.TaskChecked]] = defaultdict(list)
    denials: defaultdict[int, list[LogEntry]] = defaultdict(list)
    latest_claims: dict[str, int] = {}
    history: list[AttemptEntry | EventEntry] = []
    for entry in entries:
        if claimed := entry.read(events.TaskClaimed):
            latest_claims[entry.actor] = claimed.fence
        elif checked := entry.read(events.TaskChecked):
            checks[checked.attempt].append(checked)
        elif entry.is_a(PermissionDenied):
            attempt = latest_claims.get(entry.actor) or max(latest_claims.values(), default=0)
            denials[attempt].append(entry)
        elif entry.is_a(*_BY_THE_USER):
            history.append(EventEntry(entry.seq, entry.at, as_sentence(entry.to_json())))
    history += [AttemptEntry(each, checks[each.number], denials[each.number]) for each in attempts]
    return sorted(history, key=lambda entry: entry.at)
