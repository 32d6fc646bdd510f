"""A backend turns one kind of program into a member that takes turns."""

import pkgutil
import shutil

from crewpost.backends.base import Backend, Settings
from crewpost.errors import BadInput, choices

BUILT_IN = {
    "claude": "crewpost.backends.claude:ClaudeBackend",
    "acp": "crewpost.backends.acp:AcpBackend",
    "codex": "crewpost.backends.codex:CodexBackend",
    "gemini": "crewpost.backends.gemini:GeminiBackend",
    "opencode": "crewpost.backends.opencode:OpencodeBackend",
    "qwen": "crewpost.backends.qwen:QwenBackend",
    "copilot": "crewpost.backends.copilot:CopilotBackend",
    "command": "crewpost.backends.command:CommandBackend",
    "python": "crewpost.backends.python:PythonBackend",
}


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
    """The agent CLIs on PATH that are new enough. If all are too old, BadInput says so.

    A further CLI counts only if no main one is there, since other programs have such names too.
    """
    from crewpost.backends import versions

    too_old = None
    for clis in (versions.MAIN_CLIS, versions.FURTHER_CLIS):
        found = []
        for cli in clis:
            if shutil.which(cli.program):
                try:
                    cli.check(Settings(folder))
                    found.append(cli.program)
                except BadInput as error:
                    too_old = too_old or error
        if found:
            return found
    if too_old:
        raise too_old
    return []


def _plugged_in() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name.lower(): entry.value for entry in entry_points(group="crewpost.backends")}
