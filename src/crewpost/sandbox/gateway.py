"""The one socket that a sandbox shares with the run.

Through it come the sandbox's listening sockets, and the `crewpost` commands that a member runs.
Anything inside may connect to it, so nothing that arrives is trusted.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from crewpost.model import jsontext, limits
from crewpost.model.network import Destination
from crewpost.sandbox import client, init, network, proxy
from crewpost.sandbox.network import Network, Refused, Stream
from crewpost.sandbox.variables import PROXY_PORT

SOCKET = "gateway"

RunCommand = Callable[[Sequence[str], Sequence[int]], Awaitable[int]]
"""Runs `crewpost` with these arguments and standard streams, and returns its status."""

_Address = tuple[str, int]
_PROXY_ADDRESS = ("127.0.0.1", PROXY_PORT)
_MOST_LISTENERS = 64
_MOST_CONNECTIONS = 512
_LONGEST_COMMAND = 8 * limits.MIB
_RETRY_SECONDS = 0.1


class Gateway:
    """Serves one sandbox from outside, on the run's event loop."""

    def __init__(
        self, way_out: Network, ports: Sequence[Destination], run_command: RunCommand | None
    ) -> None:
        """`ports` are on the user's loopback, and appear on the sandbox's loopback too."""
        self._way_out = way_out
        self._run_command = run_command
        self._ports = {_inner_address(port): port for port in ports[: _MOST_LISTENERS - 1]}
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def addresses(self) -> str:
        """Where the sandbox's first process is to listen."""
        return ",".join(f"{host}:{port}" for host, port in (_PROXY_ADDRESS, *self._ports))

    def open(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / SOCKET).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        # The path of a socket holds only 107 bytes.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            listener.bind(f"/proc/self/fd/{descriptor}/{SOCKET}")
        finally:
            os.close(descriptor)
        listener.listen()
        self._start(listener, self._accept(listener, self._serve_visitor))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, owned: socket.socket, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """The socket is closed when the work ends, however it ends."""
        owned.setblocking(False)
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: owned.close())
        return task

    async def _accept(
        self,
        listener: socket.socket,
        serve: Callable[[socket.socket], Coroutine[None, None, None]],
    ) -> None:
        while True:
            await _readable(listener)
            try:
                connection, _ = listener.accept()
            except OSError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if len(self._tasks) < _MOST_CONNECTIONS:
                self._start(connection, serve(connection))
            else:
                connection.close()

    async def _serve_visitor(self, connection: socket.socket) -> None:
        with suppress(OSError, ValueError), ExitStack() as received:
            await _readable(connection)
            kind, descriptors, _, _ = socket.recv_fds(connection, 1, _MOST_LISTENERS)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
                received.callback(os.close, descriptor)
            if kind == init.LISTENERS:
                await self._serve_listeners(connection, descriptors)
            elif kind == client.COMMAND:
                await self._serve_command(connection, descriptors)

    async def _serve_listeners(self, connection: socket.socket, descriptors: list[int]) -> None:
        accepting = []
        try:
            for descriptor in descriptors[: _MOST_CONNECTIONS - len(self._tasks)]:
                listener = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
                accepting.append(self._start(listener, self._accept(listener, self._serve_port)))
            await _readable(connection)
        finally:
            for task in accepting:
                task.cancel()

    async def _serve_port(self, connection: socket.socket) -> None:
        with suppress(OSError, Refused):
            address = connection.getsockname()
            inside = Stream(*await asyncio.open_connection(sock=connection.dup()))
            with closing(inside.writer):
                if address == _PROXY_ADDRESS:
                    await proxy.serve(inside, self._way_out)
                elif address in self._ports:
                    outside = await self._way_out.connect(self._ports[address], is_tunnel=True)
                    with closing(outside.writer):
                        await network.splice(inside, outside)

    async def _serve_command(self, connection: socket.socket, streams: list[int]) -> None:
        if self._run_command is None or len(streams) != 3:
            return
        reader, writer = await asyncio.open_connection(
            sock=connection.dup(), limit=_LONGEST_COMMAND
        )
        with closing(writer):
            arguments = _arguments(await reader.readline())
            running = asyncio.ensure_future(self._run_command(arguments, streams))
            leaving = asyncio.ensure_future(reader.read(1))
            try:
                await asyncio.wait([running, leaving], return_when=asyncio.FIRST_COMPLETED)
                if running.done():
                    writer.write(bytes([running.result() % 256]))
            finally:
                running.cancel()
                leaving.cancel()
                await asyncio.gather(running, leaving, return_exceptions=True)


def _arguments(line: bytes) -> list[str]:
    try:
        return msgspec.convert(jsontext.decode(line), list[str])
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _inner_address(port: Destination) -> _Address:
    return (port.host if port.host.startswith("127.") else "127.0.0.1", port.port)


async def _readable(watched: socket.socket) -> None:
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(watched, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        loop.remove_reader(watched)
