"""Where a connection leads, and the host patterns of `net:` rules."""

import ipaddress
import re
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

_LOCALHOST = ("localhost", "127.0.0.1", "::1")
_HOST_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}")
_WITH_PORT = re.compile(r"(?:\[(?P<address>[^\]]*:[^\]]*)\]|(?P<name>[^:]*)):(?P<port>\d+)")
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


class Destination(NamedTuple):
    """The host and port that a connection is for."""

    host: str
    port: int
    is_local: bool
    """The host is the user's machine, or is reachable from that machine alone."""

    @classmethod
    def of(cls, host: str, port: int) -> "Destination":
        return cls(host, port, is_local(host))

    @classmethod
    def from_url(cls, url: str) -> "Destination | None":
        """None if the URL names no valid host and port."""
        try:
            parts = urlsplit(url.strip())
            port = _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port
        except ValueError:
            return None
        host = (parts.hostname or "").rstrip(".")
        if not port or not (_HOST_NAME.fullmatch(host) or _address(host)):
            return None
        return cls.of(host, port)

    @property
    def label(self) -> str:
        """What a request names: a whole host, but only one port of the user's machine."""
        return self.authority if self.is_local else self.host

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"

    def is_same(self, other: "Destination") -> bool:
        return self.port == other.port and _canonical(self.host) == _canonical(other.host)


class HostPattern(NamedTuple):
    """What follows `net:` in a rule."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        match = _WITH_PORT.fullmatch(text.lower())
        if match is None:
            return cls(text.lower(), None)
        return cls(match["address"] or match["name"], int(match["port"]))

    @property
    def has_wildcard(self) -> bool:
        return any(character in self.host for character in "*?[")

    @property
    def local_port(self) -> Destination | None:
        """The one port of the user's machine that the pattern names, if it names one."""
        if self.port is None or not is_loopback(self.host):
            return None
        return Destination.of(self.host, self.port)

    def covers(self, host: str, port: int | None) -> bool:
        if self.port not in (None, port):
            return False
        host = host.lower().rstrip(".")
        return fnmatchcase(host, self.host) or _canonical(host) == _canonical(self.host)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def is_local(host: str) -> bool:
    """Link-local addresses count, since a cloud machine gets its credentials from one."""
    address = _address(host)
    if address is None:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified or address.is_link_local


def _canonical(host: str) -> str:
    return "localhost" if host in _LOCALHOST else host


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    if "%" in host:
        return None
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address
