"""Lays a parsed diff out for the page: which lines it shows, and what lies between them."""

from typing import NamedTuple

from crewpost.report.patch import FileDiff, FileStatus, Hunk, Line, LineKind

_ROOM = 10_000
"""How many lines a diff shows unasked. Further files are fetched when the user unfolds them."""
_LONGEST_FILE = 50_000
_BLOCK = 50
"""A browser lays out and colours a diff in blocks of so many lines, as they come into view."""
_CONTEXT = 3


class Gap(NamedTuple):
    """The unchanged lines that a diff leaves out."""

    first: int
    last: int | None
    """None stands for the file's end. Both numbers are those of the new file."""
    old_first: int


class Section(NamedTuple):
    """A hunk in blocks, and the gap before it."""

    gap: Gap | None
    heading: str
    """The function that the hunk is in, as git guesses it."""
    blocks: list[list[Line]]


class ShownFile(NamedTuple):
    """One file of a diff."""

    diff: FileDiff
    added: int
    removed: int
    sections: list[Section]
    rest: Gap | None
    is_deferred: bool
    """The file's lines are not in `sections`, since there is no room for them."""


def lay_out(files: list[FileDiff], *, in_full: bool = False) -> list[ShownFile]:
    shown, room = [], _LONGEST_FILE if in_full else _ROOM
    for file in files:
        kinds = [line.kind for hunk in file.hunks for line in hunk.lines]
        counts = kinds.count(LineKind.ADDED), kinds.count(LineKind.REMOVED)
        if len(kinds) > room:
            shown.append(ShownFile(file, *counts, [], None, is_deferred=True))
        else:
            room -= len(kinds)
            shown.append(ShownFile(file, *counts, *_sections(file), is_deferred=False))
    return shown


def _sections(file: FileDiff) -> tuple[list[Section], Gap | None]:
    sections = []
    next_old = next_new = 1
    for hunk in file.hunks:
        first = next((line.new_number for line in hunk.lines if line.new_number), next_new)
        gap = Gap(next_new, first - 1, next_old) if first > next_new else None
        blocks = [hunk.lines[at : at + _BLOCK] for at in range(0, len(hunk.lines), _BLOCK)]
        sections.append(Section(gap, hunk.header.rpartition("@@")[2].strip(), blocks))
        next_old = max(line.old_number or 0 for line in hunk.lines) + 1 if hunk.lines else next_old
        next_new = max(line.new_number or 0 for line in hunk.lines) + 1 if hunk.lines else next_new
    is_changed_in_part = file.status in (FileStatus.MODIFIED, FileStatus.RENAMED)
    may_go_on = is_changed_in_part and bool(file.hunks) and _ends_in_context(file.hunks[-1])
    return sections, Gap(next_new, None, next_old) if may_go_on else None


def _ends_in_context(hunk: Hunk) -> bool:
    return [line.kind for line in hunk.lines[-_CONTEXT:]] == [LineKind.CONTEXT] * _CONTEXT
