"""The patch format of OpenAI's models, which several agents offer as the tool `apply_patch`."""

import re

_PATCHED_PATH = re.compile(
    r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):[ \t]*(.*\S)", re.MULTILINE
)


def paths_in(patch: str) -> list[str]:
    """The files that the patch adds, changes, moves or deletes."""
    return _PATCHED_PATH.findall(patch)
