"""The page's server. A click here can let a command run, so every request proves its origin."""

import asyncio
import base64
import hashlib
import hmac
import os
import socket
import time
from collections.abc import AsyncIterator, Callable
from importlib import resources

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from crewpost.errors import BadInput, CrewpostError
from crewpost.model import jsontext, limits
from crewpost.web.observed import ObservedView
from crewpost.web.teams import Answer, Letter, TeamViews

_LOOK_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15
_SCRIPTS = ("elements", "graph", "timeline", "sections", "main")


def serve(team: str | None, stream: str | None, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted."""
    if not 0 <= port < 65_536:
        raise BadInput(f"There is no port {port}.", "Leave it out.")
    views = ObservedView(stream) if stream else TeamViews(team)
    with socket.create_server(("127.0.0.1", port)) as listener:
        site = Site(views, listener.getsockname()[1])
        announce(site.link)
        config = uvicorn.Config(
            site, lifespan="off", ws="none", log_level="critical", timeout_graceful_shutdown=0
        )
        uvicorn.Server(config).run([listener])


class Site:
    def __init__(self, views: TeamViews | ObservedView, port: int) -> None:
        self._views = views
        self._token = os.urandom(24).hex()
        self._hosts = f"127.0.0.1:{port}", f"localhost:{port}"
        self.link = f"http://{self._hosts[0]}/?token={self._token}"
        routes = [
            Route("/", _page),
            Route("/events", self._events),
            Route("/mail", self._search),
            Route("/{action}", self._act, methods=["POST"]),
        ]
        self._routes = Starlette(routes=routes, exception_handlers={CrewpostError: _refusal})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        host = request.headers.get("host")
        if host not in self._hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            await PlainTextResponse("This page serves only itself.", 403)(scope, receive, send)
        elif not hmac.compare_digest(
            request.query_params.get("token", "").encode(), self._token.encode()
        ):
            await PlainTextResponse("Open the link that `crewpost web` printed.", 401)(
                scope, receive, send
            )
        else:
            await self._routes(scope, receive, send)

    async def _events(self, request: Request) -> Response:
        """Each event is the whole picture, so a page that was away needs no more than the next."""

        def look() -> bytes:
            return jsontext.encode(self._views.picture(request.query_params.get("team")))

        async def pictures() -> AsyncIterator[bytes]:
            yield b"retry: 500\n\n"
            shown, sent_at = b"", 0.0
            while True:
                began = time.monotonic()
                if (picture := await asyncio.to_thread(look)) != shown:
                    shown, sent_at = picture, began
                    yield b"data: %s\n\n" % picture
                elif began - sent_at > _KEEP_ALIVE_SECONDS:
                    sent_at = began
                    yield b":\n\n"
                await asyncio.sleep(max(_LOOK_SECONDS, 2 * (time.monotonic() - began)))

        return StreamingResponse(
            pictures(), 200, {"Cache-Control": "no-store"}, "text/event-stream"
        )

    def _search(self, request: Request) -> Response:
        asked = request.query_params
        return _json(self._views.search(asked.get("team"), asked.get("words", "")))

    async def _act(self, request: Request) -> Response:
        shape = {"answer": Answer, "send": Letter}.get(request.path_params["action"])
        if shape is None or isinstance(self._views, ObservedView):
            return PlainTextResponse("There is no such action.", 404)
        body = b""
        async for piece in request.stream():
            if len(body := body + piece) > 7 * limits.MESSAGE_BYTES:  # each byte as a JSON escape
                raise BadInput("The message is over the limit of 1 MiB.", "Shorten it.")
        try:
            action = msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            raise BadInput(f"{error}.", "Reload the page.") from None
        return _json(await asyncio.to_thread(self._views.act, action))


def _page(_: Request) -> Response:
    files = resources.files("crewpost.web") / "page"
    style = (files / "style.css").read_text("utf-8")
    script = "".join((files / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    page = (
        (files / "index.html")
        .read_text("utf-8")
        .replace("{style}", style)
        .replace("{script}", script)
    )
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(script)}; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    )
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"}
    return HTMLResponse(page, 200, headers | {"Cache-Control": "no-store"})


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _json(value: object, status: int = 200) -> Response:
    return Response(jsontext.encode(value), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400)
