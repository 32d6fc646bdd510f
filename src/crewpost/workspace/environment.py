"""The variables under which a command sees its workspace's code, and not the user's checkout."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from crewpost.workspace.python_environment import PythonEnvironment, find_python_environment
from crewpost.workspace.python_installation import Installation
from crewpost.workspace.user_files import UserFiles

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


class Redirection(NamedTuple):
    """What points the user's environment at one workspace."""

    # These go over the user's variables, for every command in the workspace.
    variables: dict[str, str]
    # These paths were made in the workspace, and are relative to it. They are never committed.
    made: list[str]


class UserEnvironment:
    """Looks once per run at the user's variables and interpreter."""

    def __init__(self, checkout: Path, variables: Mapping[str, str]) -> None:
        self._variables = dict(variables)
        self._files = UserFiles(checkout, self._variables)
        self._lock = threading.Lock()
        self._has_looked = False
        self._python: PythonEnvironment | None = None

    @property
    def python_installations(self) -> list[Installation]:
        """Known once a workspace has been redirected."""
        return self._python.installations if self._python else []

    def redirect(self, workspace: Path, scratch: Path, *, has_setup: bool) -> Redirection:
        """Prepare a workspace whose files are checked out, and drop what was installed for it.

        `scratch` is a folder of this workspace's own, outside it. Every call with the same
        arguments gives the same variables. This blocks, and several threads may call it.
        """
        workspace, scratch = workspace.resolve(), scratch.resolve()
        with self._lock:
            if not self._has_looked:
                self._python = find_python_environment(self._files, self._variables, workspace)
                self._has_looked = True

        variables = dict(self._variables)
        for name in _SEARCH_PATHS:
            if name in variables:
                variables[name] = self._redirect_search_path(variables[name], workspace)
        made: list[str] = []
        if self._python is not None:
            paths = self._python.prepare(workspace, scratch, has_setup=has_setup)
            made = [str(path.relative_to(workspace)) for path in paths]
            variables = self._python.redirect_variables(variables, workspace, scratch)
        changed = {
            name: value for name, value in variables.items() if value != self._variables.get(name)
        }
        return Redirection(changed, made)

    def _redirect_search_path(self, search_path: str, workspace: Path) -> str:
        entries = []
        for entry in search_path.split(os.pathsep):
            relative = self._files.relative(entry)
            if relative is not None:
                entries.append(str(workspace / relative))
            # A folder such as node_modules/.bin is in the workspace only once a command makes it.
            if relative is None or not self._files.is_tracked(relative):
                entries.append(entry)
        return os.pathsep.join(entries)
