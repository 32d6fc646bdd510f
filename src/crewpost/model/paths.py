"""The `paths` of tasks: which files they name, and whether two tasks may name the same."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from crewpost.errors import BadInput

_WILD = re.compile(r"[*?\[{].*[*?\]}]|[*?\[{]", re.DOTALL)


def check(path: str) -> str:
    plain = posixpath.normpath(path.strip().replace("\\", "/"))
    if not path.strip() or plain.startswith(("/", "../")) or plain == "..":
        raise BadInput(
            f"{path!r} is not inside the workspace.", "Write it like src/api or docs/*.md."
        )
    return plain


def overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    others = [_ends(path) for path in theirs]
    return any(_meet(_ends(path), other) for path in ours for other in others)


def _ends(path: str) -> tuple[str, str]:
    """How everything that it covers begins, and ends. A plain path may be a folder."""
    head, *wild = _WILD.split(path.casefold())
    if not wild:
        return "" if head == "." else f"{head}/", ""
    return head, wild[0] if "." in wild[0] else ""


def _meet(one: tuple[str, str], other: tuple[str, str]) -> bool:
    begin = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return begin and (one[1].endswith(other[1]) or other[1].endswith(one[1]))


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether one of the patterns names this file, or a folder that holds it."""
    file = path.casefold()
    for pattern in patterns:
        plain = pattern.casefold()
        glob = plain.replace("**/", "*")
        if plain in (".", file) or file.startswith(f"{plain}/"):
            return True
        if fnmatchcase(file, glob) or fnmatchcase(file, f"{glob}/*"):
            return True
    return False


def literal_part(pattern: str) -> str:
    """The pattern's leading folders that hold no wildcard, or all of it if it has none."""
    head, *rest = _WILD.split(pattern)
    return posixpath.dirname(head) if rest else pattern
