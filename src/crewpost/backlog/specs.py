"""Finds the documents that describe a backlog's work."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from crewpost.backlog.items import Item
from crewpost.model import limits

_MOST_SPECS = 40
_PROSE = (".md", ".markdown", ".txt", ".rst", ".adoc")
_CONTRACTS = (".yaml", ".yml", ".json", ".proto", ".graphql")
_MENTION = re.compile(r"(?<![\w./%-])[\w./%-]{1,300}\.(?:md|markdown|rst|adoc)\b")

_BESIDE_THE_FILE = {
    "Spec Kit": (
        *("spec.md", "plan.md", "data-model.md", "research.md", "quickstart.md", "contracts/**/*"),
        "../../.specify/memory/constitution.md",
    ),
    "Kiro": (
        *("requirements.md", "bugfix.md", "design.md", "proposal.md", "specs/*/spec.md"),
        "../../steering/*.md",
    ),
    "Task Master": ("../docs/*",),
}


def of_backlog(path: Path, format_name: str, top: Path) -> tuple[str, ...]:
    """The documents that the backlog's tool keeps beside it. `top` is the project's folder."""
    patterns = _BESIDE_THE_FILE.get(format_name, ())
    if format_name == "Task Master" and path.parent.parent.name != ".taskmaster":
        return ()
    found = [each for pattern in patterns for each in sorted(path.parent.glob(pattern))]
    return _usable(found, top, _PROSE + _CONTRACTS)


def of_item(item: Item, path: Path, top: Path) -> tuple[str, ...]:
    """The documents that the item names, from the backlog's folder or from the project's top."""
    names = [*item.specs, *map(unquote, _MENTION.findall(f"{item.title}\n{item.details}"))]
    names = list(dict.fromkeys(names))[:_MOST_SPECS]
    return _usable((folder / name for name in names for folder in (path.parent, top)), top, _PROSE)


def _usable(paths: Iterable[Path], top: Path, suffixes: tuple[str, ...]) -> tuple[str, ...]:
    """Members get copies of these files, so a link must not lead to another kind or place."""
    usable = []
    for path in paths:
        try:
            real = path.resolve(strict=True)
            is_small_file = real.is_file() and real.stat().st_size <= limits.MESSAGE_BYTES
        except (OSError, ValueError, RuntimeError):
            continue
        if is_small_file and real.suffix.lower() in suffixes and real.is_relative_to(top):
            usable.append(str(real))
    return tuple(dict.fromkeys(usable))[:_MOST_SPECS]
