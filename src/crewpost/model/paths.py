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
            f"{path!r} is not inside the workspace.", "Write a path like src/api or docs/*.md."
        )
    return plain


def overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Whether a path of each may name the same file."""
    others = [_prefix_and_suffix(path) for path in theirs]
    for prefix, suffix in map(_prefix_and_suffix, ours):
        for other_prefix, other_suffix in others:
            prefixes_agree = prefix.startswith(other_prefix) or other_prefix.startswith(prefix)
            suffixes_agree = suffix.endswith(other_suffix) or other_suffix.endswith(suffix)
            if prefixes_agree and suffixes_agree:
                return True
    return False


def _prefix_and_suffix(path: str) -> tuple[str, str]:
    """How every file that the path covers begins and ends. A plain path may be a folder."""
    head, *after_wildcards = _WILD.split(path.casefold())
    if after_wildcards:
        tail = after_wildcards[0]
        return head, (tail if "." in tail else "")
    return ("" if head == "." else f"{head}/"), ""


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
