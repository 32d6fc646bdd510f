"""Where Claude Code's files and crewpost's own are kept."""

import os
import sys


def claude_folder(environment: "dict[str, str] | None" = None) -> str:
    """Claude Code's folder for this process, or for a process with that environment."""
    variables = os.environ if environment is None else environment
    return _resolve(variables.get("CLAUDE_CONFIG_DIR") or f"{variables.get('HOME') or '~'}/.claude")


def state_folder() -> str:
    # Importing platformdirs for this would add a third to the time of a one-shot command.
    if sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return _resolve(os.environ.get("CREWPOST_HOME") or f"{base}/crewpost")


def _resolve(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
