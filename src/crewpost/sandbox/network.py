"""Connections out of a sandbox: who may make one, and the way to its host."""

import asyncio
import base64
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import psutil

from crewpost.model import network
from crewpost.model.network import Destination, HostPattern

Permit = Callable[[Destination], Awaitable[str | None]]
"""Returns why a connection is refused, or None if it is allowed. It may wait for the user."""

_CONNECT_SECONDS = 30
_CHUNK_BYTES = 256 * 1024


class Refused(Exception):
    """A connection is not allowed. The message says what the member can do instead."""


class Stream(NamedTuple):
    """Both directions of a connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class UsersProxy(NamedTuple):
    """The proxy through which the user's own programs reach a host."""

    address: Destination
    uses_tls: bool
    headers: list[tuple[bytes, bytes]]


class Network:
    """The ways out of one sandbox."""

    def __init__(
        self,
        permit: Permit,
        variables: Mapping[str, str],
        always_allowed: Sequence[Destination] = (),
    ) -> None:
        """`variables` are those outside the sandbox, which may name the user's proxy."""
        self.always_allowed = always_allowed
        self._permit = permit
        self._variables = variables

    async def connect(self, destination: Destination, *, is_tunnel: bool) -> Stream:
        """Raises Refused or OSError. Unless it is a tunnel, the stream may lead to `proxy_for`."""
        # Even looking a name up would tell its owner something, so permission comes first.
        await self._require_permission(destination)
        proxy = self.proxy_for(destination, is_tunnel=is_tunnel)
        if proxy is None:
            return await self._connect_directly(destination)
        async with asyncio.timeout(_CONNECT_SECONDS):
            host, port, _ = proxy.address
            stream = Stream(*await asyncio.open_connection(host, port, ssl=proxy.uses_tls or None))
            try:
                if is_tunnel:
                    await _open_tunnel(stream, destination, proxy)
            except BaseException:
                stream.writer.close()
                raise
        return stream

    def proxy_for(self, destination: Destination, *, is_tunnel: bool) -> UsersProxy | None:
        scheme = "https" if is_tunnel else "http"
        url = self._variable(f"{scheme}_proxy") or self._variable("all_proxy")
        if not url or destination.is_local or self._bypasses_proxy(destination):
            return None
        # The user's proxy may run on this machine, and would take `127.1` for that.
        if any(map(_is_this_machine, _numeric_addresses(destination.host))):
            return None
        url = url if "://" in url else f"http://{url}"
        address = Destination.from_url(url)
        if address is None or not url.startswith("http"):
            raise OSError("the user's proxy is not an HTTP proxy")
        parts, headers = urlsplit(url), []
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode())))
        return UsersProxy(address, parts.scheme == "https", headers)

    async def _require_permission(self, destination: Destination) -> None:
        if any(map(destination.is_same, self.always_allowed)):
            return
        refusal = await self._permit(destination)
        if refusal:
            raise Refused(refusal)

    async def _connect_directly(self, destination: Destination) -> Stream:
        host, port, _ = destination
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        # Anyone can point a name at the user's machine, and a rule with `*` must not lead there.
        if not destination.is_local and any(map(_is_this_machine, addresses)):
            await self._require_permission(destination._replace(is_local=True))
        for address in addresses[:-1]:
            with suppress(OSError):
                return await _open(address, port, _CONNECT_SECONDS / len(addresses))
        return await _open(addresses[-1], port, _CONNECT_SECONDS)

    def _bypasses_proxy(self, destination: Destination) -> bool:
        host, port, _ = destination
        for entry in self._variable("no_proxy").replace(",", " ").split():
            pattern = HostPattern.parse(entry.removeprefix("*.").lstrip("."))
            below = pattern._replace(host=f"*.{pattern.host}")
            if pattern.covers(host, port) or below.covers(host, port):
                return True
        return False

    def _variable(self, name: str) -> str:
        return self._variables.get(name) or self._variables.get(name.upper(), "")


async def splice(inside: Stream, outside: Stream) -> None:
    """Passes bytes both ways until both sides have finished, or one has failed."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(copy(inside.reader, outside.writer))
            group.create_task(copy(outside.reader, inside.writer))
    except* OSError:
        pass


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()


def _numeric_addresses(host: str) -> list[str]:
    """Empty unless the host is an address, in any of its spellings. No name is looked up."""
    try:
        found = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
    except (OSError, UnicodeError):
        return []
    return [str(entry[4][0]) for entry in found]


def _is_this_machine(address: str) -> bool:
    """A server that listens on every interface is reached by each interface's address too."""
    interfaces = psutil.net_if_addrs().values()
    own = [entry.address for entries in interfaces for entry in entries]
    return network.is_local(address) or address.removeprefix("::ffff:") in own


async def _open(address: str, port: int, seconds: float) -> Stream:
    async with asyncio.timeout(seconds):
        return Stream(*await asyncio.open_connection(address, port))


async def _open_tunnel(stream: Stream, destination: Destination, proxy: UsersProxy) -> None:
    authority = destination.authority.encode()
    lines = [b"CONNECT %s HTTP/1.1" % authority, b"Host: " + authority]
    lines += [b": ".join(header) for header in proxy.headers]
    stream.writer.write(b"\r\n".join(lines) + b"\r\n\r\n")
    try:
        answer = await stream.reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        raise OSError("the user's proxy gave no answer") from None
    status = answer.partition(b"\r\n")[0].partition(b" ")[2].decode(errors="replace")
    if not status.startswith("2"):
        raise OSError(f"the user's proxy answered {status}")
