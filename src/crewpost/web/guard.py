"""A click on the page can let a command run, so every request must prove where it comes from."""

import hmac
from urllib.parse import unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from crewpost.web import assets
from crewpost.web.address import Address

_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' 'sha256-{assets.INLINE_SCRIPT_DIGEST}'; "
        "style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Lets a request through only with the token, and from one of the page's own origins.

    The token is never put in a cookie. A browser would send that cookie to every port of the host,
    and so also to a server that an agent has started.
    """

    def __init__(self, application: ASGIApp, address: Address) -> None:
        self._application = application
        self._address = address
        self._hosts = {origin.partition("://")[2] for origin in address.origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        # Some proxies take their prefix off the path, and some leave it on.
        path, prefix = scope["path"], unquote(self._address.prefix)
        if prefix and f"{path}/".startswith(f"{prefix}/"):
            scope = {**scope, "path": path.removeprefix(prefix) or "/"}
        handler = self._refusal(HTTPConnection(scope)) or self._application
        await handler(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> ASGIApp | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if host not in self._hosts or origin not in (None, *self._address.origins):
            status = 403
            text = "The page is not served at this address. Name a proxy's address with --url."
        elif not hmac.compare_digest(_token_in(request).encode(), self._address.token.encode()):
            status, text = 401, "Open the link that crewpost printed."
        else:
            return None
        if request.scope["type"] == "websocket":
            return WebSocketClose()
        return PlainTextResponse(text, status)


def _token_in(request: HTTPConnection) -> str:
    path: str = request.scope["path"]
    if path.startswith("/static/"):
        return path.split("/")[2]
    return request.query_params.get("token", "")
