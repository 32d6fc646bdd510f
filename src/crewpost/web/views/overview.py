"""The first page: what needs the user, and then how the team stands."""

from crewpost.web.rendering import View
from crewpost.web.views import board, members, requests
from crewpost.web.views.visit import Visit

_MOST_IN_A_COLUMN = 6
_MOST_MEMBERS = 12
_MOST_IN_THE_QUEUE = 8


def page(visit: Visit) -> View:
    live = visit.live
    with live.mutex:
        survey = live.survey
        entries = survey.status["queue"]["entries"][:_MOST_IN_THE_QUEUE]
        facts = {
            "counts": live.board.counts(),
            "columns": board.columns(live.board, survey, _MOST_IN_A_COLUMN),
            "board_revision": live.board.revision,
            "members": members.rows(live, members.most_urgent(survey, _MOST_MEMBERS)),
            "queue": [(entry, live.board.tasks.get(entry["id"])) for entry in entries],
            "branch": live.branch,
            "caps": survey.run.limits if survey.run else {},
            "ended": requests.latest_ended(live),
        }
    return View("overview", facts | {"cards": requests.cards(visit, survey.requests)})
