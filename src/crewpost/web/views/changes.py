"""Diffs. A page gets every line at once, and the colours of those lines that come into view."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from crewpost.errors import BadInput, CrewpostError
from crewpost.model.attempt import Attempt
from crewpost.model.jsontext import Record
from crewpost.model.task import Task
from crewpost.report.changes import Changes, Diff
from crewpost.report.commits import CommitRange
from crewpost.report.patch import FileDiff
from crewpost.team.team import Team
from crewpost.web import markup
from crewpost.web.diffs import ShownFile, lay_out
from crewpost.web.rendering import View
from crewpost.web.syntax import ColoredFile
from crewpost.web.views.visit import Visit

_MOST_UNCHANGED_LINES = 2_000
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


class Comparison(NamedTuple):
    """The change of a task, of one of its candidates, or of the whole team."""

    commits: CommitRange | None
    files: list[ShownFile]
    notes: Sequence[str]
    task: str | None = None
    candidate: Record | None = None

    @property
    def anchor(self) -> str:
        return f"candidate-{self.candidate['number']}" if self.candidate else "diff"


def version_of(task: Task, attempts: Sequence[Attempt]) -> str:
    """Changes whenever the task's diffs may have."""
    works = [(work.commit, work.merged_as) for work in [task.work] if work]
    parts = works, task.to_json()["candidates"], [each.commit for each in attempts if each.commit]
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def of_task(visit: Visit, task: Task) -> list[Comparison]:
    candidates = task.to_json()["candidates"]
    chosen = task.entries[task.chosen - 1].work if task.chosen else None
    is_reworked = bool(chosen and task.work and chosen.attempt != task.work.attempt)
    shown = [None, *candidates] if is_reworked or not candidates else candidates
    return [_compare(visit, task.id, candidate) for candidate in shown]


def of_team(visit: Visit) -> Comparison:
    return _compare(visit, None, None)


def fragment(visit: Visit) -> View:
    """A task's diffs, or with `file` the lines of one file that was too long to show unasked."""
    task = visit.team.tasks.get(visit.text("task")) if visit.text("task") else None
    if not visit.text("file"):
        comparisons = of_task(visit, task) if task else [of_team(visit)]
        return View("parts/changes", {"comparisons": comparisons})
    diff = _diff(visit.team, task.id if task else None, visit.number("candidate"))
    wanted: list[FileDiff] = [file for file in diff.files() if file.path == visit.text("file")]
    return View("parts/file", {"files": lay_out(wanted, in_full=True), "commits": diff.commits})


def unchanged_lines(visit: Visit) -> View:
    """The lines between two hunks, or after the last."""
    first = max(visit.number("first"), 1)
    last = min(visit.number("last", first + _MOST_UNCHANGED_LINES), first + _MOST_UNCHANGED_LINES)
    lines = _file(visit, visit.text("commit"), visit.text("path")).lines(first, last)
    is_cut = len(lines) > _MOST_UNCHANGED_LINES
    return View(
        "parts/lines", {"lines": lines, "shift": visit.number("old") - first, "is_cut": is_cut}
    )


def colors(visit: Visit) -> dict[str, str]:
    """Some lines of a file as HTML, by their numbers."""
    file = _file(visit, visit.text("commit"), visit.text("path"))
    lines = file.lines(max(visit.number("first"), 1), visit.number("last"))
    return {str(number): markup.reveal(html) for number, html in lines.items()}


def _compare(visit: Visit, task_id: str | None, candidate: Record | None) -> Comparison:
    try:
        diff = _diff(visit.team, task_id, candidate["number"] if candidate else 0)
    except CrewpostError as error:
        return Comparison(None, [], [str(error)], task_id, candidate)
    return Comparison(diff.commits, lay_out(diff.files()), diff.notes, task_id, candidate)


def _diff(team: Team, task_id: str | None, candidate: int) -> Diff:
    changes = Changes.open(team)
    return changes.of_task(task_id, candidate=candidate) if task_id else changes.of_team()


def _file(visit: Visit, commit: str, path: str) -> ColoredFile:
    if not _COMMIT.fullmatch(commit):
        raise BadInput(f"{commit[:80]!r} is not the id of a commit.", "Reload the page.")
    return _stored_file(visit.team, commit, path)


@lru_cache(maxsize=32)
def _stored_file(team: Team, commit: str, path: str) -> ColoredFile:
    # The whole file is coloured, since a hunk may begin inside a comment or a string.
    return ColoredFile(path, Changes.open(team).file_at(commit, path))
