"""Requests as the page shows them. Whoever answers a request sees all of it."""

from typing import NamedTuple

from crewpost.team.permissions.answers import NETWORK, PLAN
from crewpost.team.permissions.requests import Request
from crewpost.web.diffs import ShownFile
from crewpost.web.edits import preview
from crewpost.web.edits.files import DraftFiles
from crewpost.web.live.team import LiveTeam
from crewpost.web.rendering import View
from crewpost.web.views import grants
from crewpost.web.views.transcript import in_words
from crewpost.web.views.visit import Visit

_MOST_IN_HISTORY = 200


class Card(NamedTuple):
    """An open request, taken apart."""

    request: Request
    wants: str
    """Completes "ada wants to ..."."""
    plan: str | None = None
    command: str | None = None
    host: str | None = None
    files: list[ShownFile] = []
    fields: dict[str, str] = {}
    """Whatever else the request holds."""
    warning: str | None = None
    grants: list[str] = []
    """What "always" would allow. Each completes "From now on ada may ..."."""
    needs_signature: bool = False
    """Only the Claude Code that spawned the member can answer."""


def cards(visit: Visit, requests: list[Request]) -> list[Card]:
    presence, roster = visit.team.presence, visit.team.roster
    return [
        _card(visit, each)._replace(needs_signature=presence.wants_signature(each.asker, roster))
        for each in requests
    ]


def latest_ended(live: LiveTeam) -> list[Request]:
    """Also those of which it is known only that they are open no longer."""
    with live.mutex:
        ended = {each.id: each for each in (*live.lost_requests, *live.survey.ended_requests)}
    still_open = {request.id for request in live.survey.requests}
    shown = (request for request in ended.values() if request.id not in still_open)
    return sorted(shown, key=lambda request: request.opened, reverse=True)


def page(visit: Visit) -> View:
    stored = visit.team.requests.latest_ended(_MOST_IN_HISTORY)
    ended = {request.id: request for request in (*latest_ended(visit.live), *stored)}
    facts = {
        "cards": cards(visit, visit.live.survey.requests),
        "ended": sorted(ended.values(), key=lambda request: request.opened, reverse=True),
        "is_cut": len(stored) == _MOST_IN_HISTORY,
    }
    return View("pages/requests", facts)


def _card(visit: Visit, request: Request) -> Card:
    asked = request.payload.fields
    if request.kind == PLAN:
        return Card(request, "have its plan approved", plan=asked["plan_content"])
    if request.kind == NETWORK:
        wanted = in_words({"for": asked["wanted"]}) if asked.get("wanted") else {}
        return Card(
            request, "reach a host", host=str(asked["host_pattern"].get("host")), fields=wanted
        )

    tool, given = asked["tool_name"], asked.get("input")
    always = grants.describe(
        asked.get("permission_suggestions"),
        given.get("command") if isinstance(given, dict) else None,
        is_supervised=visit.team.presence.is_supervised(request.asker),
    )
    card = Card(request, f"call {tool}", grants=always)
    if not isinstance(given, dict):
        return card._replace(fields=in_words({"input": given}))
    if edit := preview.of_call(tool, given, DraftFiles.of_member(visit.team, request.asker)):
        wants = "change files" if len(edit.files) > 1 else "change a file"
        rest = in_words(edit.rest)
        return card._replace(wants=wants, files=edit.files, fields=rest, warning=edit.warning)
    if tool == "Bash" and isinstance(given.get("command"), str):
        rest = in_words({name: value for name, value in given.items() if name != "command"})
        return card._replace(wants="run a command", command=given["command"], fields=rest)
    return card._replace(fields=in_words(given))
