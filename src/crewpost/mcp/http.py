"""One loopback endpoint for all members. The bearer token says who is calling."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from crewpost.mcp import tools
from crewpost.model import limits
from crewpost.team.toolbox import Toolbox

# This holds a message of the largest size, with each character written as a JSON escape.
_BODY_BYTES = 7 * limits.MESSAGE_BYTES


@asynccontextmanager
async def serve(
    toolboxes: Mapping[str, Toolbox], refused: Callable[[], None]
) -> AsyncIterator[str]:
    """Yields the endpoint's URL. `toolboxes` may change while it serves."""

    def toolbox_of(context: tools.Context) -> Toolbox:
        assert context.request
        toolbox: Toolbox = context.request.scope["toolbox"]
        return toolbox

    protocol = tools.server(toolbox_of)
    application = protocol.streamable_http_app(
        stateless_http=True, json_response=True, max_request_body_size=_BODY_BYTES
    )

    async def authenticate(scope: Scope, receive: Receive, send: Send) -> None:
        token = Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
        if token not in toolboxes:
            refused()
            await PlainTextResponse("This token is unknown.", 401)(scope, receive, send)
        elif scope["method"] != "POST":
            # The server pushes nothing, and an open event stream would hold up the run's end.
            await PlainTextResponse("", 405, {"Allow": "POST"})(scope, receive, send)
        else:
            await application({**scope, "toolbox": toolboxes[token]}, receive, send)

    config = uvicorn.Config(
        authenticate, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1
    )
    server = _Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        async with protocol.session_manager.run():
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield url
            finally:
                server.should_exit = True
                await serving


class _Server(uvicorn.Server):
    """A uvicorn server that leaves signals such as Ctrl-C to the run."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
