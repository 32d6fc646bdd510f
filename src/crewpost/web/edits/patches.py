"""Carries out a patch in the format of Codex's `apply_patch`, which has no line numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from crewpost.web.edits.files import DraftFiles, Unforeseeable

_FILE_HEADER = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.*\S)[ \t]*\n", re.MULTILINE)
_MOVE = "*** Move to: "
_END_OF_FILE = "*** End of File"
# Codex looks for the very lines first, and then for lines that differ only in blanks.
_SPELLINGS: tuple[Callable[[str], str], ...] = str, str.rstrip, str.strip


@dataclass
class _Chunk:
    """Lines to be replaced, somewhere after the line `anchor`."""

    anchor: str = ""
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    is_at_the_end: bool = False


def apply(patch: str, files: DraftFiles) -> None:
    opening, _, rest = patch.partition("*** Begin Patch\n")
    body, end, closing = rest.rpartition("*** End Patch")
    before, *parts = _FILE_HEADER.split(body)
    # The patch may come inside a shell's here-document, and nothing else may come with it.
    wrapping = re.fullmatch(r"(apply_patch <<'(\w+)' \2)?", " ".join((opening + closing).split()))
    if not (end and parts and wrapping) or before.strip():
        raise Unforeseeable("The patch cannot be read.")
    for verb, path, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        lines = text.split("\n")[:-1]
        if verb == "Add":
            files.write(path, "".join(f"{line[1:]}\n" for line in lines if line[:1] == "+"))
        elif verb == "Delete":
            files.write(path, None)
        else:
            _update(files, path, lines)


def _update(files: DraftFiles, path: str, lines: list[str]) -> None:
    text, target = files.read(path), path
    if text is None:
        raise Unforeseeable(f"The patch changes {path}, which does not exist.")
    if lines and lines[0].startswith(_MOVE):
        target = lines.pop(0).removeprefix(_MOVE).strip()
    old = text.removesuffix("\n").split("\n") if text else []
    replacements, position = [], 0
    for chunk in _chunks(lines):
        if chunk.anchor:
            position = _find([chunk.anchor], old, position, path) + 1
        if not chunk.old:
            replacements.append((len(old), 0, chunk.new))
            continue
        start = max(len(old) - len(chunk.old), 0) if chunk.is_at_the_end else position
        found = _find(chunk.old, old, start, path)
        replacements.append((found, len(chunk.old), chunk.new))
        position = found + len(chunk.old)
    replacements.sort(key=lambda replacement: replacement[0])
    for start, length, new in reversed(replacements):
        old[start : start + length] = new
    files.write(path, None)
    files.write(target, "".join(f"{line}\n" for line in old))


def _chunks(lines: list[str]) -> list[_Chunk]:
    chunks = [_Chunk()]
    for line in lines:
        sign, text = line[:1] or " ", line[1:]
        if line.startswith("@@"):
            chunks.append(_Chunk(line[3:]))
        elif line == _END_OF_FILE:
            chunks[-1].is_at_the_end = True
        elif sign not in " +-":
            raise Unforeseeable("The patch cannot be read.")
        else:
            if sign != "+":
                chunks[-1].old.append(text)
            if sign != "-":
                chunks[-1].new.append(text)
    return [chunk for chunk in chunks if chunk.anchor or chunk.old or chunk.new]


def _find(wanted: list[str], lines: list[str], start: int, path: str) -> int:
    for spelled in _SPELLINGS:
        pattern, searched = list(map(spelled, wanted)), list(map(spelled, lines))
        for index in range(start, len(lines) - len(wanted) + 1):
            if searched[index] == pattern[0] and searched[index : index + len(wanted)] == pattern:
                return index
    raise Unforeseeable(f"The lines that the patch replaces are not in {path}.")
