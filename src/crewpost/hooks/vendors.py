"""Where each CLI keeps its hooks, and what it calls their events."""

import os
from typing import NamedTuple

from crewpost.system import folders


class Vendor(NamedTuple):
    """One agent CLI's settings file, and the events on which crewpost has hooks there."""

    file: str
    events: tuple[str, ...]
    turn_end: str
    timeout: int
    """A hook's time limit, in the vendor's own unit."""
    note: str = ""


def all_vendors() -> dict[str, Vendor]:
    codex = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    gemini = os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    usual = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd")
    return {
        "claude": Vendor(f"{folders.claude_folder()}/settings.json", usual, "Stop", 20),
        "codex": Vendor(
            f"{codex}/hooks.json", usual, "Stop", 20, "Codex will ask you once to trust them."
        ),
        "gemini": Vendor(
            f"{gemini}/.gemini/settings.json",
            ("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"),
            "AfterAgent",
            20_000,
        ),
    }
