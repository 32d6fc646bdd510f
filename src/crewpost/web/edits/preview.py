"""An edit request as a diff against the files."""

import difflib
from functools import lru_cache
from typing import NamedTuple

from crewpost.model.jsontext import Record
from crewpost.report.patch import FileDiff, FileStatus, Hunk, Line, LineKind
from crewpost.web.diffs import ShownFile, lay_out
from crewpost.web.edits import calls
from crewpost.web.edits.files import DraftFiles, FileEdit, Unforeseeable

_CONTEXT = 3
_MOST_COMPARED = 4_000_000
"""Past this product of two line counts, lines that occur very often are not matched up."""


class Preview(NamedTuple):
    """The changes of one request, with the rest of the tool's input."""

    files: list[ShownFile]
    rest: Record
    warning: str | None = None


def of_call(tool: str, given: Record, files: DraftFiles) -> Preview | None:
    """None if the call is not an edit."""
    try:
        rest = calls.rehearse(tool, given, files)
    except Unforeseeable as reason:
        return Preview([], given, f"{reason} So this is the request as it came, and not a diff.")
    return None if rest is None else Preview(lay_out(list(map(_compare, files.edits()))), rest)


@lru_cache(maxsize=32)
def _compare(edit: FileEdit) -> FileDiff:
    status = FileStatus.MODIFIED
    if edit.old is None:
        status = FileStatus.ADDED
    elif edit.new is None:
        status = FileStatus.DELETED
    return FileDiff(edit.path, edit.path, status, hunks=_hunks(_lines(edit.old), _lines(edit.new)))


def _lines(text: str | None) -> list[str]:
    *whole, last = (text or "").split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def _hunks(old: list[str], new: list[str]) -> list[Hunk]:
    if old == new:
        return []
    # Most edits are small, so the equal lines at both ends are not given to the slow comparison.
    start = max(_common_length(old, new) - _CONTEXT, 0)
    tail = _common_length(old[start:][::-1], new[start:][::-1])
    end = max(tail - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    is_large = len(old) * len(new) > _MOST_COMPARED
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new, is_large).get_grouped_opcodes(_CONTEXT):
        lines = []
        for tag, old_from, old_to, new_from, new_to in group:
            olds, news = range(old_from, old_to), range(new_from, new_to)
            if tag == "equal":
                pairs = zip(olds, news, strict=True)
                lines += [
                    _line(LineKind.CONTEXT, old[o], start + o + 1, start + n + 1) for o, n in pairs
                ]
            else:
                lines += [_line(LineKind.REMOVED, old[o], start + o + 1, None) for o in olds]
                lines += [_line(LineKind.ADDED, new[n], None, start + n + 1) for n in news]
        hunks.append(Hunk("", lines))
    return hunks


def _common_length(old: list[str], new: list[str]) -> int:
    shorter = min(len(old), len(new))
    return next((index for index in range(shorter) if old[index] != new[index]), shorter)


def _line(kind: LineKind, text: str, old_number: int | None, new_number: int | None) -> Line:
    return Line(kind, old_number, new_number, text.removesuffix("\n"), not text.endswith("\n"))
