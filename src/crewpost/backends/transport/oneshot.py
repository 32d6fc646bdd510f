"""Running a program once, to its end."""

import asyncio
from collections.abc import Mapping, Sequence

from crewpost.backends.base import Host, TurnFailed
from crewpost.backends.transport.child import Child
from crewpost.model import limits

_SHOWN = 2_000


async def run(
    host: Host, command: Sequence[str], folder: str, environment: Mapping[str, str], given: bytes
) -> str:
    """Its output, less the final newline. Raises TurnFailed unless it exits with status 0."""
    output = bytearray()
    room = asyncio.timeout(None)

    def collect(data: bytes) -> None:
        if len(output) <= limits.LINE_BYTES:
            output.extend(data)
            if len(output) > limits.LINE_BYTES:
                room.reschedule(0)

    child = Child(host, collect)
    try:
        async with room:
            await child.start(command, folder, environment)
            child.write(given, last=True)
            status = await child.wait()
    except TimeoutError:
        await child.end()
        raise TurnFailed("wrote more than the limit of 64 MiB. Have it write a file.") from None
    except BaseException:
        await child.end()
        raise
    text = output.decode(errors="replace")
    text = text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")
    if status:
        shown = f"\nIts output ends: {text[-_SHOWN:]}" if text.strip() else ""
        raise TurnFailed(child.obituary(status) + shown)
    return text
