"""Tasks in lists: the overview's columns, and the page of all tasks."""

from typing import NamedTuple

from crewpost.model import contest, graph
from crewpost.model.records import MemberState
from crewpost.model.task import Task
from crewpost.web.live.board import NEXT, STANDINGS, UNDER_WAY, BoardIndex
from crewpost.web.live.survey import Survey
from crewpost.web.rendering import View
from crewpost.web.views.visit import Visit

_PAGE_SIZE = 100
_GONE = MemberState.DEAD, MemberState.STOPPED, MemberState.FAILED
_COLUMNS = {
    "Under way": UNDER_WAY,
    "Up next": NEXT,
    "Blocked": ("blocked",),
    "Completed": ("completed",),
}


class Row(NamedTuple):
    """A task as a list shows it."""

    task: Task
    standing: str
    members: list[str]
    """Who is working on the task, or else whose task it is."""
    blockers: list[str]
    """Only those that are still open."""
    is_interrupted: bool
    """The task is claimed, but whoever claimed it no longer runs."""


class Column(NamedTuple):
    """The first tasks of some standings, and how many there are."""

    title: str
    standings: tuple[str, ...]
    total: int
    rows: list[Row]


def row_of(task: Task, index: BoardIndex, survey: Survey | None) -> Row:
    claimants = [part.claimant for part in contest.parts(task) if part.claimant]
    members = claimants or ([task.member] if task.member else [])
    known = survey.members if survey else {}
    is_gone = [name in known and known[name]["state"] in _GONE for name in claimants]
    blockers = graph.open_blockers(task, index.tasks.get) if graph.is_unfinished(task) else []
    return Row(task, index.standing(task), members, blockers, bool(is_gone) and all(is_gone))


def columns(index: BoardIndex, survey: Survey | None, most: int) -> list[Column]:
    counts, found = index.counts(), []
    for title, standings in _COLUMNS.items():
        is_past = standings == ("completed",)
        tasks = index.last("completed", most) if is_past else index.first(standings, most)
        count = sum(counts.get(standing, 0) for standing in standings)
        found.append(Column(title, standings, count, [row_of(t, index, survey) for t in tasks]))
    return found


def page(visit: Visit) -> View:
    live, shown, search = visit.live, visit.text("show"), visit.text("search").strip()
    start = (max(visit.number("page"), 1) - 1) * _PAGE_SIZE
    standings = [each for each in STANDINGS if not shown or each in shown.split(",")]
    with live.mutex:
        counts = live.board.counts()
        if search:
            tasks = [task for task in live.board.all(standings) if _has_all(task, search)]
            total = len(tasks)
        else:
            tasks = live.board.first(standings, start + _PAGE_SIZE)
            total = sum(counts.get(standing, 0) for standing in standings)
        rows = [row_of(task, live.board, live.survey) for task in tasks[start : start + _PAGE_SIZE]]
    facts = {"rows": rows, "start": start, "total": total, "page_number": start // _PAGE_SIZE + 1}
    return View("pages/tasks", facts | {"counts": counts, "shown": shown, "search": search})


def _has_all(task: Task, search: str) -> bool:
    text = f"{task.label} {task.key or ''} {task.author or ''} {task.description}".casefold()
    return all(word in text for word in search.casefold().split())
