"""Keeps a check that hangs from holding up the other tasks.

A check's first run on a tree is cut off early if it seems to hang. That blames nobody, since the
check may only be slow. The entry lets the others pass, and then gets the whole time limit.
"""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost.model.task import Task
from crewpost.runtime.merge.entries import EntryKey, key_of

# A check that takes this many times as long as it ever has seems to hang.
_HANG_FACTOR = 10
_PATIENCE_SECONDS = 300.0


class Patience(NamedTuple):
    """When a run of a check is cut off before its time limit. None stands for never."""

    seconds: float | None = None
    silent_seconds: float | None = None
    """How long the check may go without printing anything."""


class Hangs:
    """Knows how long each check takes, and which entries have seemed to hang."""

    def __init__(self) -> None:
        self._longest_pass: dict[str, float] = {}
        self._hung: set[EntryKey] = set()

    def patience_with(self, command: str) -> Patience:
        if command not in self._longest_pass:
            return Patience(silent_seconds=_PATIENCE_SECONDS)
        return Patience(max(_PATIENCE_SECONDS, round(_HANG_FACTOR * self._longest_pass[command])))

    def note_pass(self, command: str, seconds: float) -> None:
        self._longest_pass[command] = max(seconds, self._longest_pass.get(command, 0))

    def note_hang(self, entry: Task) -> None:
        self._hung.add(key_of(entry))

    def has_hung(self, entry: Task) -> bool:
        return key_of(entry) in self._hung

    def giving_way(self, entries: Sequence[Task]) -> set[str]:
        """The tasks whose entries wait until no other entry does."""
        hung = {entry.id for entry in entries if self.has_hung(entry)}
        # If nothing has passed and two entries seem to hang, the check is probably just slow.
        if len(hung) > 1 and not self._longest_pass:
            return set()
        return hung
