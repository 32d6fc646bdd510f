"""Where the page is served, and the secret that opens it."""

import errno
import os
import socket
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from crewpost.errors import BadInput, Conflict

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    """The page's place on this machine, and its place behind the user's tunnel or proxy."""

    port: int
    token: str
    public_origin: str | None = None
    """The scheme and the host that a browser sees, as in `https://crew.example.com`."""
    prefix: str = ""
    """The path under which the proxy serves the page, as in `/crew`."""

    @classmethod
    def new(cls, port: int, public_url: str | None) -> "Address":
        token = os.urandom(24).hex()
        return cls(port, token, *_split(public_url)) if public_url else cls(port, token)

    @property
    def origins(self) -> list[str]:
        """The origins under which a browser may open the page. The first is for the link."""
        local = [f"http://{host}:{self.port}" for host in ("127.0.0.1", "localhost")]
        return [self.public_origin, *local] if self.public_origin else local

    @property
    def link(self) -> str:
        return f"{self.origins[0]}{self.prefix}/?token={self.token}"


class Links:
    """Builds the addresses of one team's pages. Each address carries the token."""

    def __init__(self, address: Address, team: str | None) -> None:
        self._address = address
        self._team = team

    def __call__(self, *path: object, **query: object) -> str:
        """A parameter that is None or empty is left out."""
        segments = "/".join(_quoted(str(segment)) for segment in path)
        given = {"team": self._team, **query, "token": self._address.token}
        stated = {name: value for name, value in given.items() if value not in (None, "")}
        return f"{self._address.prefix}/{segments}?{urlencode(stated, errors='replace')}"

    def asset(self, name: str) -> str:
        """The token is in the path, so that it also reaches the modules that a script imports."""
        return f"{self._address.prefix}/static/{self._address.token}/{name}"


def listen(port: int) -> socket.socket:
    """Port 0 stands for any that is free."""
    if not 0 <= port < 65_536:
        raise BadInput(f"There is no port {port}.", "Give a number up to 65535, or leave it out.")
    remedy = "Choose another port, or leave it out to get a free one."
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Conflict(f"Another program is using port {port}.", remedy) from None
        if error.errno == errno.EACCES:
            raise BadInput(f"You may not listen on port {port}.", remedy) from None
        raise


def _quoted(segment: str) -> str:
    return quote(segment, safe="", errors="replace")


def _split(url: str) -> tuple[str, str]:
    """The origin as a browser writes it, and the path."""
    refusal = BadInput(
        f"{url[:200]!r} cannot be the page's address.",
        "Give the address that your browser opens, such as https://crew.example.com.",
    )
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise refusal from None
    has_extras = parts.username or parts.query or parts.fragment or "//" in parts.path
    if parts.scheme not in _DEFAULT_PORTS or not host or has_extras:
        raise refusal
    if ":" in host:
        host = f"[{host}]"
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        host = f"{host}:{port}"
    return f"{parts.scheme}://{host}", quote(parts.path.rstrip("/"), safe="/%")
