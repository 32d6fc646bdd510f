"""The addresses of the teams' pages, and what answers at each."""

import asyncio
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress

from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from crewpost.errors import BadInput, CrewpostError, NotFound, StoreError
from crewpost.model import jsontext, limits
from crewpost.model.plaintext import safe
from crewpost.team.team import Team
from crewpost.web import actions, rendering
from crewpost.web.address import Address, Links
from crewpost.web.live.teams import LiveTeams
from crewpost.web.operations import Operations
from crewpost.web.rendering import View
from crewpost.web.server import LOOK_SECONDS
from crewpost.web.views import (
    board,
    changes,
    graph,
    mail,
    members,
    needs,
    overview,
    report,
    requests,
    task,
    timeline,
    transcript,
)
from crewpost.web.views.visit import Visit

_LONGEST_FORM = 7 * limits.MESSAGE_BYTES
"""Each byte of the longest message may come as a JSON escape."""
_SURVEY_PATIENCE = 0.03
"""How many seconds a page that is being opened waits for a new survey of its team."""

Viewer = Callable[[Visit], View]

_PAGES: dict[str, Viewer] = {
    "/": overview.page,
    "/tasks": board.page,
    "/tasks/{task}": task.page,
    "/members": members.page,
    "/members/{member:path}": members.one,
    "/mail": mail.page,
    "/requests": requests.page,
    "/report": report.page,
}
_FRAGMENTS: dict[str, Viewer] = {
    "/parts/graph": graph.fragment,
    "/parts/timeline": timeline.fragment,
    "/parts/changes": changes.fragment,
    "/parts/lines": changes.unchanged_lines,
    "/parts/check": task.check_output,
    "/parts/steps": transcript.fragment,
    "/parts/call": transcript.call,
    "/parts/mail": mail.fragment,
    "/parts/message": mail.whole_text,
    "/parts/report": report.fragment,
}


class TeamSite:
    """The pages of all the teams in the store. `team` in an address says which is meant."""

    def __init__(self, address: Address, default_team: str | None) -> None:
        self._address = address
        self._teams = LiveTeams(default_team)
        self._operations: defaultdict[str, Operations] = defaultdict(Operations)
        self._revisions: dict[str | None, tuple[float, str]] = {}
        threading.Thread(target=self._get_ready, daemon=True).start()

    def routes(self) -> list[BaseRoute]:
        return [
            *(Route(path, self._page(viewer)) for path, viewer in _PAGES.items()),
            *(Route(path, self._fragment(viewer)) for path, viewer in _FRAGMENTS.items()),
            Route("/colors", self._colors),
            Route("/actions", self._act, methods=["POST"]),
        ]

    def revision(self, request: HTTPConnection) -> str:
        """However many pages show a team, the store is asked only as often as for one."""
        name = request.query_params.get("team")
        read_at, revision = self._revisions.get(name, (0.0, ""))
        if time.monotonic() - read_at >= LOOK_SECONDS:
            self._revisions[name] = time.monotonic(), revision
            revision = self._read_revision(name)
            self._revisions[name] = time.monotonic(), revision
        return revision

    def wait_for_operations(self) -> None:
        for operations in list(self._operations.values()):
            operations.wait()

    def catch_up(self, team: str) -> None:
        """Reads the whole team now, however long that takes."""
        with suppress(CrewpostError):
            self._teams.get(team).catch_up(patience=math.inf)

    def _get_ready(self) -> None:
        """Does what the first page would wait for, while the user is still opening the link."""
        rendering.load_templates()
        with suppress(CrewpostError):
            self._teams.get(None)

    def _read_revision(self, team: str | None) -> str:
        try:
            live = self._teams.get(team)
            live.watch()
            operations = self._operations[live.team.name]
            return f"{id(live)}.{live.revision}.{operations.revision}.{len(self._teams.names())}"
        except CrewpostError as error:
            return ascii(str(error))

    def _visit(self, request: Request) -> Visit:
        live = self._teams.get(request.query_params.get("team"))
        links = Links(self._address, live.team.name)
        return Visit(request, live, links, self._operations[live.team.name])

    def _page(self, viewer: Viewer) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            try:
                visit = self._visit(request)
                visit.live.catch_up(patience=0 if visit.is_refresh else _SURVEY_PATIENCE)
                try:
                    view = viewer(visit)
                except (NotFound, BadInput) as error:
                    view = View("pages/missing", {"problem": str(error)}, 404)
                frame = {"needs": needs.of(visit), "teams": self._teams.names()}
                return rendering.respond(request, view, **visit.shared_facts(), **frame)
            except CrewpostError as error:
                return self._without_a_team(request, error)

        return respond

    def _fragment(self, viewer: Viewer) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            try:
                visit = self._visit(request)
                return rendering.respond(request, viewer(visit), **visit.shared_facts())
            except CrewpostError as error:
                return _refusal(error)

        return respond

    def _colors(self, request: Request) -> Response:
        try:
            return _json(changes.colors(self._visit(request)))
        except CrewpostError as error:
            return _refusal(error)

    async def _act(self, request: Request) -> Response:
        def perform(action: actions.Action) -> str:
            with closing(Team.open_board(request.query_params.get("team"))) as team:
                return action.perform(team, self._operations[team.name])

        try:
            told = await asyncio.to_thread(perform, actions.decode(await _body_of(request)))
        except CrewpostError as error:
            return _refusal(error)
        return _json({"told": safe(told)})

    def _without_a_team(self, request: Request, error: CrewpostError) -> Response:
        if isinstance(error, StoreError) and rendering.is_refresh(request):
            return _refusal(error)  # The page keeps what it shows, and says that it is stale.
        try:
            teams = self._teams.names()
        except StoreError:
            teams = []
        asked_for = request.query_params.get("team")
        is_a_choice = isinstance(error, BadInput) and not asked_for
        facts = {"problem": None if is_a_choice else str(error), "teams": teams}
        return rendering.respond(
            request, View("pages/teams", facts), link=Links(self._address, asked_for)
        )


async def _body_of(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > _LONGEST_FORM:
            raise BadInput("The text is over the limit of 1 MiB.", "Shorten it.")
    return bytes(body)


def _json(value: object) -> Response:
    return Response(jsontext.encode(value), media_type="application/json")


def _refusal(error: CrewpostError) -> Response:
    text = safe(str(error)).encode(errors="backslashreplace")
    return PlainTextResponse(text, 503 if isinstance(error, StoreError) else 400)
