"""Well-known files that tools make for themselves. They are never a task's work."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate
from pathlib import Path, PurePosixPath

NAMES = (
    *("__pycache__", "*.pyc", "*.egg-info", ".venv", ".tox", ".nox", ".hypothesis", ".coverage"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints"),
    *("node_modules", ".eslintcache", ".parcel-cache", ".turbo", ".next", ".nyc_output"),
    *(".cache", ".gradle", ".DS_Store"),
)
_NAME = re.compile("|".join(map(translate, NAMES)))
# Claude Code writes this file. Elsewhere, a file of that name is the project's own.
OF_CLAUDE_CODE = ".claude/settings.local.json"
# opencode installs a library of its own into a project's settings folder.
_OF_OPENCODE = re.compile(r"(^|/)\.opencode/(\.gitignore|package(-lock)?\.json|bun\.lock)$")
# A virtual environment, or a folder such as Cargo's `target`, has one of these at its top.
_TAGS = ("pyvenv.cfg", "CACHEDIR.TAG")


def has_cache_name(path: str) -> bool:
    if f"/{path}".endswith(f"/{OF_CLAUDE_CODE}") or _OF_OPENCODE.search(path):
        return True
    return any(_NAME.match(part) for part in path.split("/"))


def is_tagged(folder: Path) -> bool:
    return any(os.path.lexists(folder / tag) for tag in _TAGS)


def tagged_folders(files: Iterable[str]) -> set[str]:
    """The folders that say they are caches, by a tag among these files."""
    tags = (path for path in map(PurePosixPath, files) if path.name in _TAGS)
    return {str(tag.parent) for tag in tags} - {"."}
