"""A backlog, in one form for all formats."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

_KEY_LENGTH = 40


class Progress(Enum):
    """What a backlog says is to be done about an item."""

    OPEN = auto()
    FINISHED = auto()
    HELD = auto()
    """The item is not to be done now, and neither is any item that waits for it."""
    SKIPPED = auto()
    """The item is not to be done, and the items after it go on without it."""
    HEADING = auto()
    """The item is no work of its own. It stands for the items that it waits for."""


@dataclass(eq=False)
class Item:
    """One entry of a backlog."""

    title: str
    progress: Progress
    label: str = ""
    """The item's id in its backlog, such as `T012`, if it has one."""
    details: str = ""
    section: str = ""
    """The headings and parent items above it."""
    line: int = 0
    after: list["Item"] = field(default_factory=list, repr=False)
    priority: int = 0
    """Among items that could start at the same time, a lower number comes first."""
    specs: tuple[str, ...] = ()
    """The documents that only this item points to."""
    status: str = ""
    """The backlog's own words for the item's state, which tell why an item is on hold."""
    key: str = ""
    """The key that its task must have, if the format has a rule for that."""

    @property
    def name(self) -> str:
        """What a message calls the item."""
        return self.label or f"line {self.line}"

    def suggested_key(self) -> str:
        if self.key:
            return self.key
        opening = self.title[: 2 * _KEY_LENGTH].partition(" (")[0].lower()
        words = re.findall(r"\w[\w.]*", self.label or opening)
        key = "-".join(words)[:_KEY_LENGTH].strip("-.")
        # A key of digits alone would be taken for a task's id.
        return key if key.strip("0123456789.") else f"item-{key}".rstrip("-")


class Backlog(NamedTuple):
    """The items of one file, or the chosen issues of one repository."""

    format: str
    items: list[Item]
    warnings: list[str]
    """What could not be understood, or was left out."""
    has_permanent_labels: bool = False
    """No item ever gets another's label. In most formats, inserting an item renumbers others."""
    is_sequence: bool = False
    """An item waits for all that came before it, even if the items in between are finished."""
    advice: str = ""
    """What a member must know about every item of this format."""
    is_foreign: bool = False
    """Anyone may have written the items, and not only the user."""
    location: str = ""
    """The file's real path, or the address of the issues."""
    name: str = ""
    """What the backlog is called in messages. A file's name starts at the top of its project."""
    part: str = ""
    """Which of a file's several lists this is."""
    specs: tuple[str, ...] = ()
    """The real paths of the documents that describe the work of all the items."""


def join_of(items: list[Item]) -> Item:
    """An item that stands for several, so that many others can wait for those through one link."""
    return items[0] if len(items) == 1 else Item("", Progress.HEADING, after=list(items))
