"""Small servers on loopback that stand for the world outside a sandbox."""

import io
import socket
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class WebServer(ThreadingHTTPServer):
    """Serves `pages` by path. As a proxy, it takes every host for itself."""

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = pages
        self.seen = []
        """The method, target, headers and body of each request."""
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def targets(self):
        return [target for _, target, _, _ in self.seen]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.seen.append((self.command, self.path, self.headers, body))
        page = self.server.pages.get(urlsplit(self.path).path)
        page = page(body) if callable(page) else page
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(page or b"")

    do_HEAD = do_POST = do_GET  # noqa: N815

    def do_CONNECT(self):
        """The tunnel leads to this server, which reads the next request from it."""
        self.server.seen.append((self.command, self.path, self.headers, b""))
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def log_message(self, *_):
        pass


def package_index(name):
    """The pages of a Python package index with one wheel, whose module has `VALUE`."""
    wheel, info = io.BytesIO(), f"{name}-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}.py", "VALUE = 'from the index'\n")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    file = f"/{name}-1.0-py3-none-any.whl"
    return {f"/simple/{name}/": f'<a href="{file}">{file[1:]}</a>'.encode(), file: wheel.getvalue()}


class EchoServer:
    """Speaks no HTTP, as a database does not."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection:
                    connection.sendall(connection.recv(1024).upper())
