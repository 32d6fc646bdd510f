"""What was done to a workspace to make it ready for work, and whether that still holds.

A set-up is run again only if a file that it depends on has changed. Those are the manifests and
lock files, and whatever the set-up read, which the files' access times show.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from crewpost.model.stored import Stored
from crewpost.vcs.repository import SUBMODULE, FileChange

_MANIFEST = re.compile(
    r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|\.(npm|yarn)rc.*"
    r"|pyproject\.toml|setup\.(py|cfg)|(requirements|constraints).*\.(txt|in)|Pipfile|uv\.toml"
    r"|Cargo\.toml|go\.(mod|sum|work)|Gemfile|composer\.json|pom\.xml|.*\.gradle(\.kts)?"
    r"|.*\.lockb?|\.gitmodules"
)
# File times advance in ticks, so a read this soon after the last would leave no trace.
_TICK_NANOSECONDS = 50_000_000


class Preparation(Stored, frozen=True):
    """The files that were copied into a workspace, and the outcome of its set-up."""

    command: str | None = None
    """The set-up that has run."""
    tree: str = ""
    """The tree that was checked out then."""
    made: dict[str, str] = {}
    """The fingerprint of each untracked file or folder that was copied or made."""
    touched: dict[str, str] = {}
    """The digest of each tracked file that the set-up changed."""
    inputs: frozenset[str] | None = None
    """The files and folders that the set-up read. None if the disk does not record that."""
    folders: frozenset[str] = frozenset()
    """The tracked folders that there were."""

    def is_intact(self, root: Path) -> bool:
        return all(fingerprint(root / path) == known for path, known in self.made.items())

    def explains_change(self, root: Path, path: str) -> bool:
        """Whether a tracked file that differs from its commit is as the set-up left it."""
        return path in self.touched and self.touched[path] == digest(root / path)

    def depends_on(self, change: FileChange) -> bool:
        if self.command is None:
            return False
        if self.inputs is None or is_manifest(change):
            return True
        if change.path in self.inputs or change.path in self.touched:
            return True
        if not (change.is_addition or change.is_deletion):
            return False
        # The set-up would have seen the file come or go if it listed the nearest folder there was.
        parents = map(str, PurePosixPath(change.path).parents)
        return next((parent for parent in parents if parent in self.folders), ".") in self.inputs


def is_manifest(change: FileChange) -> bool:
    is_submodule = SUBMODULE in (change.old_mode, change.new_mode)
    return is_submodule or bool(_MANIFEST.fullmatch(os.path.basename(change.path)))


def fingerprint(path: Path) -> str:
    """Changes when a file does. A folder counts as unchanged for as long as it exists."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    return f"{status.st_size} {status.st_mtime_ns}"


def digest(path: Path) -> str:
    """Changes when a file's content or mode does, but not when it is merely written again."""
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return fingerprint(path)
    with open(path, "rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{path.stat().st_mode & stat.S_IXUSR} {content}"


class ReadWatch:
    """Finds out which of a workspace's files and folders are read from now on."""

    def __init__(self, root: Path, files: Collection[str], probe: Path) -> None:
        """`probe` is a scratch file on the same disk."""
        self._root = root
        nearest = {PurePosixPath(folder) for folder in set(map(os.path.dirname, files))}
        self.folders = frozenset(str(each) for f in nearest for each in (f, *f.parents))
        self._before: dict[str, int] | None = None
        if _records_reads(probe):
            self._before = {path: _arm(root / path) for path in (*files, *self.folders)}

    def read_since(self) -> frozenset[str] | None:
        """None if the disk does not record reads."""
        if self._before is None:
            return None
        return frozenset(
            path for path, seen in self._before.items() if _last_read(self._root / path) != seen
        )


def _records_reads(probe: Path) -> bool:
    probe.write_bytes(b"probe")
    before = _arm(probe)
    probe.read_bytes()
    return _last_read(probe) != before


def _arm(path: Path) -> int:
    """Returns the access time, which the next read is now sure to change.

    Most disks record a read only while the access time is not later than the last write.
    """
    status = path.lstat()
    if status.st_atime_ns <= min(status.st_mtime_ns, time.time_ns() - _TICK_NANOSECONDS):
        return status.st_atime_ns
    os.utime(path, ns=(0, status.st_mtime_ns), follow_symlinks=False)
    return 0


def _last_read(path: Path) -> int | None:
    try:
        return path.lstat().st_atime_ns
    except OSError:
        return None
