"""A Python function as a member. Each turn calls it in a process of its own."""

import os
import re
import subprocess
import sys

from crewpost.backends.base import Settings
from crewpost.backends.command import CommandBackend
from crewpost.errors import BadInput

_CALLER = os.path.join(os.path.dirname(__file__), "python_caller.py")
_IMPORT_SECONDS = 120


class PythonBackend(CommandBackend):
    accepts = frozenset({"function", "prompt"})

    @classmethod
    def check(cls, settings: Settings) -> None:
        try:
            trial = subprocess.run(
                [*cls.command_of(settings), "--check"],
                cwd=settings.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_IMPORT_SECONDS,
                text=True,
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            cause = f"importing it took over {_IMPORT_SECONDS} s"
        else:
            if trial.returncode == 0:
                return
            cause = trial.stderr.strip().rpartition("\n")[2]
        raise BadInput(
            f"The function {settings.function!r} cannot be loaded: {cause}.",
            "Its module must be in the team file's folder, or installed beside crewpost.",
        )

    @classmethod
    def command_of(cls, settings: Settings) -> list[str]:
        if not re.fullmatch(r"[\w.]+:[\w.]+", settings.function or ""):
            raise BadInput("It names no function.", 'Write it like function = "module:name".')
        return [sys.executable, "-P", _CALLER, settings.folder, str(settings.function)]
