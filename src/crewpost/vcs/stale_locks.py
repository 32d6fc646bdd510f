"""Removes the locks that git leaves on a team's refs when it is killed, as by a power cut."""

import time
from pathlib import Path

from crewpost.vcs.repository import Repository

_PATIENCE_SECONDS = 3.0
"""A living git holds the lock of a ref for some milliseconds."""
_LOOK_SECONDS = 0.05


def remove(repository: Repository, team: str) -> None:
    """Only for the holder of the team's run lock. This call blocks."""
    folder = repository.common_folder
    own = _times_written(
        *folder.glob(f"refs/heads/crewpost/{team}.*lock"),
        *folder.glob(f"refs/crewpost/{team}/**/*.lock"),
        *folder.glob(f"refs/crewpost-remote/crewpost*/{team}.*lock"),
    )
    if not own:
        return
    # To delete a ref, git locks the ref and then the file of all packed refs.
    packed = _times_written(folder / "packed-refs.new", folder / "packed-refs.lock")
    locks = {
        path: written for path, written in packed.items() if written >= min(own.values())
    } | own

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while locks and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        locks = {
            path: written
            for path, written in _times_written(*locks).items()
            if written == locks[path]
        }
    if own.keys() & locks.keys():
        for path in locks:
            path.unlink(missing_ok=True)


def _times_written(*paths: Path) -> dict[Path, int]:
    """Leaves out the files that do not exist."""
    found = {}
    for path in paths:
        try:
            found[path] = path.stat().st_mtime_ns
        except FileNotFoundError:
            continue
    return found
