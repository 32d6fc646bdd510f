"""The agent CLIs that have backends: where each is, and whether its version will do."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from crewpost.backends import vendor_settings
from crewpost.backends.base import Settings, locate
from crewpost.errors import BadInput
from crewpost.model.finding import Finding

_VERSION = re.compile(r"\d+\.\d+\.\d+")
_ANSWER_SECONDS = 30


class Cli(NamedTuple):
    """One agent CLI, and the versions of it that have been tried."""

    program: str
    title: str
    package: str
    oldest: str
    """The oldest version that passes the conformance suite."""
    tested: str

    def locate(self, settings: Settings) -> list[str]:
        remedy = f"Install {self.title}: `npm install -g {self.package}`."
        return locate(settings.command or [self.program], settings.folder, remedy)

    def check(self, settings: Settings) -> None:
        """Raises BadInput if the program is missing or too old."""
        command = self.locate(settings)
        if settings.command and not settings.trusted:
            return  # Such a command may be the folder's own code.
        version = self.version_of(command)
        if version and self.is_too_old(version):
            raise BadInput(self._too_old(version), self._upgrade)

    def is_too_old(self, version: str) -> bool:
        return _numbers(version) < _numbers(self.oldest)

    def version_of(self, command: list[str]) -> str | None:
        """Asking takes some CLIs over a second, so npm's record is taken if it is new enough.

        An older record may be out of date, since some CLIs update themselves elsewhere.
        """
        for folder in Path(os.path.realpath(command[0])).parents[:2]:
            manifest = vendor_settings.read_or_empty(str(folder / "package.json"))
            found = _VERSION.match(str(manifest.get("version")))
            if manifest.get("name") == self.package and found and not self.is_too_old(found[0]):
                return found[0]
        return _stated_version(*command)

    def examine(self) -> Finding | None:
        path = shutil.which(self.program)
        if path is None:
            text = f"{self.program} is not on PATH."
            return Finding("missing_cli", text, "Install it if you want such members.", False)
        version = self.version_of([path])
        if version and self.is_too_old(version):
            return Finding("untested_cli", self._too_old(version), self._upgrade, False)
        if version == self.tested:
            return None
        text = f"{self.program} {version or 'of no known version'} is untested."
        return Finding("untested_cli", text, f"If it misbehaves, install {self.tested}.", False)

    def _too_old(self, version: str) -> str:
        return f"{self.title} {version} is too old: a member needs {self.oldest} or later."

    @property
    def _upgrade(self) -> str:
        return f"Upgrade {self.title}, as with `npm install -g {self.package}@latest`."


CLAUDE = Cli("claude", "Claude Code", "@anthropic-ai/claude-code", "2.1.315", "2.1.358")
CODEX = Cli("codex", "Codex", "@openai/codex", "0.170.0", "0.177.4")
GEMINI = Cli("gemini", "Gemini CLI", "@google/gemini-cli", "0.72.0", "0.72.0")
OPENCODE = Cli("opencode", "opencode", "opencode-ai", "1.19.5", "1.19.5")
QWEN = Cli("qwen", "Qwen Code", "@qwen-code/qwen-code", "0.35.1", "0.35.1")
COPILOT = Cli("copilot", "Copilot CLI", "@github/copilot", "1.0.102", "1.0.102")

MAIN_CLIS = (CLAUDE, CODEX, GEMINI)
FURTHER_CLIS = (OPENCODE, QWEN, COPILOT)


def examine() -> Iterator[Finding]:
    further = [cli for cli in FURTHER_CLIS if shutil.which(cli.program)]
    for cli in (*MAIN_CLIS, *further):
        finding = cli.examine()
        if finding:
            yield finding


@cache
def _stated_version(*command: str) -> str | None:
    """None if the program does not say. Starting it as a member will then show what is wrong."""
    try:
        answer = subprocess.run(
            [*command, "--version"],
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = _VERSION.search(answer.stdout.decode(errors="replace"))
    return found[0] if found else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
