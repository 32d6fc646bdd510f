"""Recognises crewpost's hooks in the settings of an agent CLI."""

from pathlib import Path

from crewpost.system import folders

MARK = "-m crewpost hook "
"""Every command of a hook that `crewpost init` installs holds these words."""


def are_in_claude_code() -> bool:
    try:
        return MARK in Path(folders.claude_folder(), "settings.json").read_text(errors="replace")
    except OSError:
        return False
