"""A backend turns one kind of program into a member that takes turns."""

import pkgutil
from contextlib import suppress

from crewpost.backends.base import Backend, Settings
from crewpost.errors import BadInput, choices

BUILT_IN = {
    "claude": "crewpost.backends.claude:ClaudeBackend",
    "acp": "crewpost.backends.acp:AcpBackend",
    "codex": "crewpost.backends.codex:CodexBackend",
    "gemini": "crewpost.backends.gemini:GeminiBackend",
    "command": "crewpost.backends.command:CommandBackend",
    "python": "crewpost.backends.python:PythonBackend",
}


TESTED_VERSIONS = {"claude": ("2.1.37", "2.1.358"), "codex": ("0.177.4",), "gemini": ("0.72.0",)}


def find(name: str) -> type[Backend]:
    """A built-in backend, or one from a package's `crewpost.backends` entry point."""
    known = BUILT_IN if name.strip().lower() in BUILT_IN else BUILT_IN | _plugged_in()
    target = known.get(name.strip().lower())
    if target is None:
        raise BadInput(f"There is no backend {name!r}.", choices(name, known, "backends"))
    try:
        backend = pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise BadInput(f"The backend {name!r} does not load: {error}.", "Reinstall it.") from error
    if not (isinstance(backend, type) and issubclass(backend, Backend)):
        raise BadInput(f"{target} is not a Backend.", "Fix the package's entry point.")
    return backend


def installed_agents(folder: str) -> list[str]:
    """The agent CLIs that are on PATH."""
    found = []
    for name in TESTED_VERSIONS:
        with suppress(BadInput):
            find(name).check(Settings(folder))
            found.append(name)
    return found


def _plugged_in() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name.lower(): entry.value for entry in entry_points(group="crewpost.backends")}
