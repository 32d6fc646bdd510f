"""Where Claude Code's files and crewpost's own are kept."""

import os
import sys


def claude_folder() -> str:
    return _resolve(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def state_folder() -> str:
    # Not platformdirs: importing it would add a third to the time of a one-shot command.
    if sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return _resolve(os.environ.get("CREWPOST_HOME") or f"{base}/crewpost")


def _resolve(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
