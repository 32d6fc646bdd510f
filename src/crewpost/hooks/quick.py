"""`crewpost hook VENDOR EVENT`. It runs after every tool call, so it imports next to nothing.

A session's bookmark lists the files that could hold news for it, each as last seen. While none
has changed there is nothing to do.
"""

import os
import sys
import time

from crewpost.system import folders

WAIT = "wait"
"""Not a vendor's event: stay until there is mail, and wake the session."""

_ALWAYS = ("SessionStart", "SessionEnd", WAIT)
# File times advance in ticks, so a file written this recently may change again unnoticed.
_SETTLE_NANOSECONDS = 25_000_000


def main(vendor: str, event: str) -> int:
    given = sys.stdin.buffer.read()
    if os.environ.get("CREWPOST_RUN"):
        return 0  # its run brings it its mail
    try:
        stated = given.partition(b'"session_id"')[2][:200].split(b'"')[1]
        bookmark = f"{folders.state_folder()}/sessions/{stated.hex()}"
        if event in _ALWAYS or not is_current(bookmark):
            from crewpost.hooks import session

            return session.handle(vendor, event, given, bookmark)
    except Exception as error:  # noqa: BLE001  (no fault of ours may hold the agent up)
        print(f"crewpost: The hook failed: {error!r}", file=sys.stderr)
    return 0


def look(paths: "list[str]") -> bytes:
    """A bookmark's content."""
    return b"\0".join(os.fsencode(f"{path}\0{_signature(path)}") for path in paths)


def is_current(bookmark: str) -> bool:
    try:
        with open(bookmark, "rb") as file:
            seen = file.read()
    except FileNotFoundError:
        return False
    return is_unchanged(seen)


def is_unchanged(seen: bytes) -> bool:
    return seen == look([os.fsdecode(path) for path in seen.split(b"\0")[::2]])


def _signature(path: str) -> str:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return "absent"
    if (now := time.time_ns()) - status.st_ctime_ns < _SETTLE_NANOSECONDS:
        return str(now)
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
