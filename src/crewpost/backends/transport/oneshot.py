"""Running a program once, to its end."""

import asyncio
from collections.abc import Mapping, Sequence

from crewpost.backends.base import Host, TurnFailed
from crewpost.backends.transport.child import Child
from crewpost.model import limits

_SHOWN_LENGTH = 2_000


async def run(
    host: Host, command: Sequence[str], folder: str, environment: Mapping[str, str], given: bytes
) -> str:
    """Returns the output without its final newline. Raises TurnFailed unless the status is 0."""
    output = bytearray()
    size_limit = asyncio.timeout(None)  # It expires when the output grows too long.

    def collect(data: bytes) -> None:
        if len(output) <= limits.LINE_BYTES:
            output.extend(data)
            if len(output) > limits.LINE_BYTES:
                size_limit.reschedule(0)

    child = Child(host, collect, host.sandbox)
    try:
        async with size_limit:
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
        shown = f"\nIts output ends: {text[-_SHOWN_LENGTH:]}" if text.strip() else ""
        raise TurnFailed(child.obituary(status) + shown)
    return text
