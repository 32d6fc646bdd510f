"""`crewpost hook VENDOR EVENT`. This runs after every tool call, so it imports next to nothing."""

import os
import sys

from crewpost.hooks import bookmarks

WAIT = "wait"
"""This is no vendor's event. Its hook stays until there is mail, and then wakes the session."""

_NEVER_SKIPPED = ("SessionStart", "SessionEnd", WAIT)


def main(vendor: str, event: str) -> int:
    given = sys.stdin.buffer.read()
    if os.environ.get("CREWPOST_RUN"):
        # A member of a run gets its mail from the run.
        return 0
    try:
        bookmark = bookmarks.path_of(_session_id_in(given))
        if event in _NEVER_SKIPPED or not bookmarks.is_current(bookmark):
            from crewpost.hooks import session

            return session.handle(vendor, event, given, bookmark, waits=event == WAIT)
    except Exception as error:  # noqa: BLE001  (No fault of crewpost may hold the agent up.)
        print(f"crewpost: The hook failed: {error!r}", file=sys.stderr)
    return 0


def _session_id_in(given: bytes) -> bytes:
    # Importing `json` would take longer than all the rest of a hook that finds no news.
    _, _, after_key = given.partition(b'"session_id"')
    return after_key[:200].split(b'"')[1]
