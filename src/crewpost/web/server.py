"""Serves the page."""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from crewpost.web import assets
from crewpost.web.address import Address
from crewpost.web.guard import Guard

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
LOOK_SECONDS = 0.04
_HEARTBEAT_SECONDS = 2.0
_LAST_REFRESH_SECONDS = 5.0
_ENDING = "ending"
"""Sent in place of a revision, and known to live.js."""

RevisionReader = Callable[[HTTPConnection], str]
"""Returns a text that changes whenever the pages of the request's team may have."""


class Server:
    """The routes of a site, behind the guard, with the page's assets and its news of changes."""

    def __init__(self, routes: Sequence[BaseRoute], revision: RevisionReader, address: Address):
        self._revision = revision
        self.open_pages = 0
        self._is_ending = False
        shared = [Route("/static/{token}/{name}", _asset), WebSocketRoute("/revisions", self._tell)]
        application = Starlette(routes=[*shared, *routes])
        # A redirect would name the host that the proxy sees, and not the user's.
        application.router.redirect_slashes = False
        config = uvicorn.Config(
            Guard(application, address),
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=1_024,
            log_level="error",
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self, listener: socket.socket) -> None:
        """Returns once the server is stopped, or after a signal."""
        # A response is written in two parts, and the second must not wait for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.run([listener])

    def stop_after_a_last_refresh(self) -> None:
        """Each open page fetches itself once more, and then closes its WebSocket."""
        self._is_ending = True
        deadline = time.monotonic() + _LAST_REFRESH_SECONDS
        while self.open_pages and time.monotonic() < deadline:
            time.sleep(LOOK_SECONDS)
        self._server.should_exit = True

    async def _tell(self, page: WebSocket) -> None:
        """A WebSocket takes none of the six connections that a browser allows for each host."""
        await page.accept()
        closed = asyncio.create_task(page.receive())
        told, told_at = "", time.monotonic()
        self.open_pages += 1
        try:
            while not closed.done():
                revision = await asyncio.to_thread(self._revision, page)
                if self._is_ending:
                    revision = _ENDING
                if revision != told or time.monotonic() - told_at > _HEARTBEAT_SECONDS:
                    told, told_at = revision, time.monotonic()
                    await page.send_text(revision)
                await asyncio.wait([closed], timeout=LOOK_SECONDS)
        except (WebSocketDisconnect, RuntimeError):
            pass  # The page was closed while it was being told.
        finally:
            self.open_pages -= 1
            closed.cancel()


def _asset(request: Request) -> Response:
    path = assets.FILES.get(request.path_params["name"])
    if path is None:
        return Response(status_code=404)
    # Each server has a new token, and so its assets have new addresses.
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return FileResponse(path, headers=headers, media_type=_MEDIA_TYPES[path.suffix])
