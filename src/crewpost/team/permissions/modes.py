"""The permission modes, which have Claude Code's names."""

from crewpost.errors import BadInput, choices

MODES = ("plan", "default", "acceptEdits", "dontAsk", "bypassPermissions")


def check_mode(mode: str) -> str:
    """Returns the mode in its proper letter case. Raises BadInput if there is no such mode."""
    for known in MODES:
        if known.lower() == mode.lower():
            return known
    raise BadInput(f"There is no mode {mode[:40]!r}.", choices(mode, MODES, "modes"))
