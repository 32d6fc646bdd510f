"""The first page: what needs the user, and then how the team stands."""

from typing import NamedTuple

from crewpost.model.figures import counted
from crewpost.web.live.survey import Survey
from crewpost.web.rendering import View, dollars
from crewpost.web.views import board, members, requests
from crewpost.web.views.visit import Visit

_MOST_IN_A_COLUMN = 6
_MOST_MEMBERS = 12
_MOST_IN_THE_QUEUE = 8


class Cap(NamedTuple):
    """One of the team's caps, and the share of it that is used."""

    words: str
    share: float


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
            "caps": _caps(survey),
            "ended": requests.latest_ended(live),
        }
    return View("pages/overview", facts | {"cards": requests.cards(visit, survey.requests)})


def _caps(survey: Survey) -> list[Cap]:
    limits, used = survey.run.limits if survey.run else {}, survey.status["usage"] or {}
    caps = []
    if cost := limits.get("cost"):
        caps.append(Cap(dollars(cost), (used.get("cost_usd") or 0) / cost))
    if tokens := limits.get("tokens"):
        used_tokens = used.get("input_tokens", 0) + used.get("output_tokens", 0)
        caps.append(Cap(counted(tokens, "token"), used_tokens / tokens))
    if turns := limits.get("turns"):
        caps.append(Cap(counted(turns, "turn"), used.get("turns", 0) / turns))
    return caps
