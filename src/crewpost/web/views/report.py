"""The page of the team's report, from which its branch is landed."""

from crewpost.report import building
from crewpost.report.changes import Changes
from crewpost.web.rendering import View
from crewpost.web.views.visit import Visit

_MOST_TASKS = 500


def page(visit: Visit) -> View:
    live = visit.live
    needs_rebuilding = live.board.revision, live.survey.status["running"], live.branch
    return View("pages/report", {"branch": live.branch, "version": ascii(needs_rebuilding)})


def fragment(visit: Visit) -> View:
    report = building.build(visit.team, Changes.find(visit.team))
    begun = [task for task in report.tasks if task.attempts or task.result or task.reason]
    return View("parts/report", {"report": report, "tasks": begun[-_MOST_TASKS:]})
