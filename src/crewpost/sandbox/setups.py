"""How much a set-up may reach, which depends on whose words it runs."""

import glob
import json
import posixpath
import re
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from crewpost.vcs.repository import Repository
from crewpost.workspace import command_scripts
from crewpost.workspace.preparation import is_manifest
from crewpost.workspace.protection import Protection

_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_IN_THE_PROJECT = re.compile(r"""\$\{?CREWPOST_PROJECT\}?"?/"?([^\s"';&|()<>]+)""")


class Reach(NamedTuple):
    """What one run of a set-up gets."""

    is_users_own: bool
    """No task has changed what the set-up installs or runs, so it has the whole network."""
    readable: list[Path]
    """What the set-up sees of the user's checkout."""


def reach_of(setup: str, repository: Repository, users_commit: str, head: str, tree: str) -> Reach:
    """`tree` is what is checked out, and builds on the commit `head`. This call blocks."""
    base = repository.merge_base(users_commit, head)
    changes = repository.changes(base, tree)
    commands = [setup, *_install_scripts(repository, base)]
    scripts = Protection((), commands, repository.prefix, ())
    if any(map(is_manifest, changes)) or any(scripts.objections(repository, base, tree, changes)):
        return Reach(False, _named_paths(setup, repository, base))
    return Reach(True, [repository.root, repository.git_folder])


def _install_scripts(repository: Repository, commit: str) -> list[str]:
    manifest = repository.read_file(commit, posixpath.join(repository.prefix, "package.json"))
    try:
        scripts = json.loads((manifest or "").removeprefix("\ufeff"))["scripts"]
        return [str(scripts[name]) for name in _INSTALL_SCRIPTS if name in scripts]
    except (ValueError, LookupError, TypeError):
        return []


def _named_paths(setup: str, repository: Repository, commit: str) -> list[Path]:
    """The paths that the set-up, or the user's version of its script, takes from the project."""
    read = cache(partial(repository.read_file, commit))
    scripts = command_scripts.run_by(setup, repository.prefix, read)
    texts = [setup, *(script.commands(read) for script in scripts)]
    folder = repository.root / repository.prefix
    return [
        folder / name
        for text in texts
        for pattern in _IN_THE_PROJECT.findall(text)
        for name in glob.glob(pattern, root_dir=folder)
    ]
