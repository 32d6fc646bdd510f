"""A long-lived program that speaks JSON, one value a line."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from crewpost.backends.base import Crashed, Host
from crewpost.backends.transport.child import Child
from crewpost.model import jsontext, limits
from crewpost.model.events.members import EventUnknown, LineIgnored
from crewpost.model.jsontext import Record


def note_unknown(host: Host, kind: str, noted: set[str]) -> None:
    """Log, once, a kind of event that a newer program has and we do not know."""
    if kind not in noted:
        noted.add(kind)
        host.record(EventUnknown(kind=str(kind)[:100]))


class JsonLines:
    """Starts the program, and passes messages to and from it.

    `on_message` must not block. `on_end` is called once, unless `stop` ended the program.
    """

    def __init__(
        self, host: Host, on_message: Callable[[Record], None], on_end: Callable[[Crashed], None]
    ) -> None:
        self._host = host
        self._on_message = on_message
        self._on_end = on_end
        self._child = Child(host, self._receive, host.sandbox)
        self._line = bytearray()
        self._watcher: asyncio.Task[None] | None = None
        self._ended = False

    async def start(
        self, command: Sequence[str], folder: str, environment: Mapping[str, str]
    ) -> None:
        await self._child.start(command, folder, environment)
        self._watcher = asyncio.create_task(self._watch(command[0]))

    def send(self, message: Record) -> None:
        self._child.write(jsontext.encode(message) + b"\n")

    async def stop(self) -> None:
        self._ended = True
        if self._watcher:
            self._watcher.cancel()
        await self._child.end()

    async def _watch(self, program: str) -> None:
        status = await self._child.wait()
        self._end(f"{program} {self._child.obituary(status)}")

    def _end(self, reason: str) -> None:
        if not self._ended:
            self._ended = True
            self._on_end(Crashed(reason))

    def _receive(self, data: bytes) -> None:
        *whole, rest = data.split(b"\n")
        for piece in whole:
            line = bytes(self._line) + piece
            self._line.clear()
            if line.strip() and not self._ended:
                self._dispatch(line)
        self._line += rest
        if len(self._line) > limits.LINE_BYTES:
            self._line.clear()
            self._end("The program wrote a line longer than the limit of 64 MiB.")

    def _dispatch(self, line: bytes) -> None:
        try:
            self._on_message(jsontext.decode(line))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            # A newer program may write a line that is not JSON, or that has an unknown shape.
            text = line[:300].decode(errors="replace")
            self._host.record(LineIgnored(line=text, reason=repr(error)))
