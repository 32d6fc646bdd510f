"""A member's files, with the changes of one call made in memory only."""

import os
from typing import NamedTuple

from crewpost.sandbox.needs import Confinement
from crewpost.team.team import Team

_LARGEST_BYTES = 4 << 20


class Unforeseeable(Exception):
    """What the call would do cannot be worked out. The message says why."""


class FileEdit(NamedTuple):
    """One file before and after a call. None stands for a file that is not there."""

    path: str
    old: str | None
    new: str | None


class DraftFiles:
    """Reads the files in and around a member's folder, and remembers what a call would write."""

    def __init__(self, folder: str | None, *, is_sandboxed: bool = False) -> None:
        """`folder` is None if the member's files are on another machine."""
        self._folder = os.path.realpath(folder) if folder else None
        self._is_sandboxed = is_sandboxed
        self._before: dict[str, str | None] = {}
        self._after: dict[str, str | None] = {}

    @classmethod
    def of_member(cls, team: Team, name: str) -> "DraftFiles":
        activity = team.presence.activity(name)
        if activity and team.presence.is_supervised(name):
            is_sandboxed = activity.confinement == Confinement.SANDBOX.value
            is_here = activity.host == team.hosts.here
            return cls(activity.folder if is_here else None, is_sandboxed=is_sandboxed)
        folder = team.roster.members.get(name, {}).get("cwd")
        return cls(folder if isinstance(folder, str) else None)

    def read(self, path: str) -> str | None:
        return self._after[self._load(path)]

    def write(self, path: str, text: str | None) -> None:
        self._after[self._load(path)] = text

    def edits(self) -> list[FileEdit]:
        inside = os.path.join(self._folder or "", "")
        return [
            FileEdit(path.removeprefix(inside), old, self._after[path])
            for path, old in self._before.items()
        ]

    def _load(self, stated: str) -> str:
        """Returns the file that is really written, which a link may put somewhere else."""
        if not self._folder:
            raise Unforeseeable("The member's files are not on this machine.")
        try:
            path = os.path.realpath(os.path.join(self._folder, os.path.expanduser(stated)))
            if self._is_sandboxed and not path.startswith(os.path.join(self._folder, "")):
                raise Unforeseeable(f"{stated} is one of the sandbox's own files.")
            if path not in self._before:
                self._before[path] = self._after[path] = _text_of(path)
        except (OSError, ValueError) as error:
            raise Unforeseeable(f"{stated} is not a text file that can be read.") from error
        return path


def _text_of(path: str) -> str | None:
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_BYTES:
        raise Unforeseeable(f"{path} exists, and is very large or not an ordinary file.")
    with open(path, encoding="utf-8", newline="") as file:
        return file.read()
