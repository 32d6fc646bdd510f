"""A Python function as a member. Each turn calls it in a process of its own."""

import importlib.util
import os
import re
import subprocess
import sys
from importlib.machinery import PathFinder

from crewpost.backends.base import Launch, Settings
from crewpost.backends.command import CommandBackend
from crewpost.errors import BadInput
from crewpost.sandbox.needs import Confinement

_CALLER = os.path.join(os.path.dirname(__file__), "python_caller.py")
_IMPORT_SECONDS = 120


class PythonBackend(CommandBackend):
    """Calls a function once for each turn, and takes what it returns as the result."""

    accepts = frozenset({"function", "prompt"})

    @classmethod
    def check(cls, settings: Settings) -> None:
        command = cls.command_of(settings)
        fault = (
            _import_fault(command, settings.folder)
            if settings.trusted
            else _missing_module(settings)
        )
        if fault:
            raise BadInput(
                f"The function {settings.function!r} cannot be loaded: {fault}.",
                "Put its module in the team file's folder, or install it beside crewpost.",
            )

    @classmethod
    def command_of(cls, settings: Settings) -> list[str]:
        if not re.fullmatch(r"[\w.]+:[\w.]+", settings.function or ""):
            raise BadInput(
                f"`function` is {settings.function!r}, which names no function.",
                'Write it like function = "module:name".',
            )
        # Without -B, the import would leave a __pycache__ folder in the user's checkout.
        return [sys.executable, "-P", "-B", _CALLER, settings.folder, str(settings.function)]

    async def start(self, launch: Launch) -> None:
        if launch.confinement is Confinement.SANDBOX:
            # The user's folder is not there, so the module comes from the workspace.
            launch = launch._replace(settings=launch.settings._replace(folder=launch.folder))
        await super().start(launch)


def _import_fault(command: list[str], folder: str) -> str | None:
    try:
        trial = subprocess.run(
            [*command, "--check"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_IMPORT_SECONDS,
            text=True,
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        return f"importing its module took over {_IMPORT_SECONDS} s"
    if trial.returncode == 0:
        return None
    return trial.stderr.strip().rpartition("\n")[2] or f"status {trial.returncode}"


def _missing_module(settings: Settings) -> str | None:
    """Looks for the module's file, and imports neither the module nor its packages."""
    module = str(settings.function).partition(":")[0]
    top, *inner = module.split(".")
    spec = PathFinder.find_spec(top, [settings.folder])
    if spec is None and top:
        spec = importlib.util.find_spec(top)
    for name in inner:
        if spec and spec.submodule_search_locations:
            spec = PathFinder.find_spec(name, list(spec.submodule_search_locations))
    return None if spec else f"No module named {module!r}"
