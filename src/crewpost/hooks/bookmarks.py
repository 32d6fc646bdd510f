"""A session's bookmark lists the files that could hold news for it, each as it was last seen.

While none of those files has changed, a hook has nothing to do. This module imports next to
nothing, because it is loaded after every tool call.
"""

import os
import time

from crewpost.system import folders

# File times advance in ticks, so a file that was written this recently may change again unnoticed.
_SETTLE_NANOSECONDS = 25_000_000


def path_of(session_id: bytes) -> str:
    return f"{folders.state_folder()}/sessions/{session_id.hex()}"


def describe(paths: "list[str]") -> bytes:
    """The content of a bookmark for these files as they are now."""
    return b"\0".join(os.fsencode(f"{path}\0{_signature(path)}") for path in paths)


def is_unchanged(seen: bytes) -> bool:
    paths = [os.fsdecode(path) for path in seen.split(b"\0")[::2]]
    return seen == describe(paths)


def is_current(bookmark: str) -> bool:
    try:
        with open(bookmark, "rb") as file:
            seen = file.read()
    except FileNotFoundError:
        return False
    return is_unchanged(seen)


def make_folder(bookmark: str) -> None:
    os.makedirs(os.path.dirname(bookmark), 0o700, exist_ok=True)


def save(bookmark: str, seen: bytes) -> None:
    make_folder(bookmark)
    with open(bookmark, "wb") as file:
        file.write(seen)


def _signature(path: str) -> str:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return "absent"
    now = time.time_ns()
    if now - status.st_ctime_ns < _SETTLE_NANOSECONDS:
        # The present time matches no later signature, so the next hook looks again.
        return str(now)
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
