"""A backend turns one kind of program into a member that takes turns."""

import pkgutil

from crewpost.backends.base import Backend
from crewpost.errors import BadInput, choices

_BUILT_IN = {
    "claude": "crewpost.backends.claude:ClaudeBackend",
    "command": "crewpost.backends.command:CommandBackend",
    "python": "crewpost.backends.python:PythonBackend",
}


def find(name: str) -> type[Backend]:
    target = _BUILT_IN.get(name.strip().lower())
    if target is None:
        raise BadInput(f"There is no backend {name!r}.", choices(name, _BUILT_IN, "backends"))
    backend: type[Backend] = pkgutil.resolve_name(target)
    return backend
