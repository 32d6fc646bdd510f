"""Reads git's unified diff into files, hunks and numbered lines. It does no I/O."""

import codecs
import re
from enum import StrEnum

from msgspec import Struct

_FILE_START = "diff --git "
_HUNK_HEADER = re.compile(r"@@ -(\d{1,15})(?:,\d+)? \+(\d{1,15})(?:,\d+)? @@")


class LineKind(StrEnum):
    """What a diff does with a line."""

    CONTEXT = "context"
    ADDED = "added"
    REMOVED = "removed"


class Line(Struct, gc=False):
    """One line of a hunk. It has no number in the file that lacks it."""

    kind: LineKind
    old_number: int | None
    new_number: int | None
    text: str
    """Without the diff's sign and the line feed. A carriage return stays."""
    lacks_newline: bool = False


class Hunk(Struct):
    """A run of changed lines, with the lines around them."""

    header: str
    lines: list[Line] = []


class FileStatus(StrEnum):
    """What a diff does with a file."""

    MODIFIED = "modified"
    ADDED = "added"
    DELETED = "deleted"
    RENAMED = "renamed"


class FileDiff(Struct):
    """The changes to one file. A file that becomes a link is deleted and then added."""

    path: str
    old_path: str
    status: FileStatus = FileStatus.MODIFIED
    old_mode: str | None = None
    new_mode: str | None = None
    """The modes are given only for a file that is new or deleted, or whose mode changes."""
    is_binary: bool = False
    hunks: list[Hunk] = []


def parse(diff: str) -> list[FileDiff]:
    files: list[FileDiff] = []
    old_number = new_number = 0
    # Only a line feed ends a line. A form feed or a carriage return is part of the text.
    for line in diff.split("\n"):
        if line.startswith(_FILE_START):
            path = _path_in_start(line.removeprefix(_FILE_START))
            files.append(FileDiff(path, path))
        elif not files:
            continue
        elif line.startswith("@@") and (numbers := _HUNK_HEADER.match(line)):
            old_number, new_number = int(numbers[1]), int(numbers[2])
            files[-1].hunks.append(Hunk(line))
        elif not files[-1].hunks:
            _read_header(files[-1], line)
        else:
            lines, sign, text = files[-1].hunks[-1].lines, line[:1], line[1:]
            if sign == "+":
                lines.append(Line(LineKind.ADDED, None, new_number, text))
                new_number += 1
            elif sign == "-":
                lines.append(Line(LineKind.REMOVED, old_number, None, text))
                old_number += 1
            elif sign == " ":
                lines.append(Line(LineKind.CONTEXT, old_number, new_number, text))
                old_number += 1
                new_number += 1
            elif sign == "\\" and lines:
                lines[-1].lacks_newline = True
    return files


def _read_header(file: FileDiff, line: str) -> None:
    last_word = line.rpartition(" ")[2]
    if line.startswith("new file mode "):
        file.status, file.new_mode = FileStatus.ADDED, last_word
    elif line.startswith("deleted file mode "):
        file.status, file.old_mode = FileStatus.DELETED, last_word
    elif line.startswith("old mode "):
        file.old_mode = last_word
    elif line.startswith("new mode "):
        file.new_mode = last_word
    elif line.startswith("rename from "):
        file.status, file.old_path = FileStatus.RENAMED, _unquote(line.removeprefix("rename from "))
    elif line.startswith("rename to "):
        file.path = _unquote(line.removeprefix("rename to "))
    elif line.startswith(("Binary files ", "GIT binary patch")):
        file.is_binary = True


def _path_in_start(both_paths: str) -> str:
    """A path may hold spaces, but the two are equally long unless later lines name both."""
    return _unquote(both_paths[: len(both_paths) // 2]).removeprefix("a/")


def _unquote(path: str) -> str:
    """git writes a path that has unusual characters as a C string."""
    if not (path.startswith('"') and path.endswith('"')):
        return path
    one_char_per_byte = codecs.decode(path[1:-1].encode(), "unicode_escape", "replace")
    return one_char_per_byte.encode("latin-1", "replace").decode(errors="replace")
