"""An HTTP server on loopback that keeps the requests which it gets."""

import json
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: object


class Answer(NamedTuple):
    status: int
    body: object = None
    """A JSON value, or bytes, or a function that yields bytes."""
    headers: tuple | dict = ()


HANG_UP = Answer(0)


class LoopbackServer:
    """`answer` takes a request and returns an answer. If it raises, so does leaving the block."""

    def __init__(self, answer):
        self.requests = []
        self._errors = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                url = urlsplit(self.path)
                content = self.rfile.read(int(self.headers["content-length"] or 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                query, body = dict(parse_qsl(url.query)), json.loads(content or "null")
                outer.requests.append(Request(self.command, url.path, query, headers, body))
                try:
                    reply = answer(outer.requests[-1])
                except Exception:  # noqa: BLE001
                    outer._errors.append(traceback.format_exc())
                    reply = Answer(418)
                if reply is not HANG_UP:
                    _send(self, reply)

            do_GET = do_POST = do_PATCH = serve  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self._errors, self._errors[0]


def _send(handler, answer):
    if callable(answer.body):
        chunks = answer.body()
    else:
        chunks = [answer.body if type(answer.body) is bytes else json.dumps(answer.body).encode()]
    handler.send_response(answer.status)
    for name, value in dict(answer.headers).items():
        handler.send_header(name, value)
    try:
        handler.end_headers()
        for chunk in chunks:
            handler.wfile.write(chunk)
    except ConnectionError:
        pass  # The client has had enough.
