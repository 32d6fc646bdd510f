"""Which names teams and members may have, and how a name becomes a file name."""

import re

from crewpost.errors import BadInput
from crewpost.model import limits

LEAD = "team-lead"
HUMAN = "human"
SYSTEM = "crewpost"
RESERVED = frozenset({HUMAN, SYSTEM, "system"})

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def check(name: str, noun: str) -> str:
    """Refuses a new name that could leave its folder or be taken for an option."""
    if not name or len(name) > limits.NAME_LENGTH or name[0] == "-" or _UNSAFE.search(name):
        raise BadInput(
            f"{name[:80]!r} cannot be a {noun} name.",
            f"Use 1 to {limits.NAME_LENGTH} ASCII letters, digits, '-' or '_', "
            "not starting with '-'.",
        )
    return name


def file_stem(name: str) -> str:
    """The stem of a member's inbox file, as Claude Code derives it."""
    # JavaScript sees a character beyond U+FFFF, such as an emoji, as two.
    return _UNSAFE.sub(lambda match: "--" if ord(match[0]) > 0xFFFF else "-", name)


def fold(name: str) -> str:
    """Members whose names fold alike would share a file on a case-blind disk."""
    return file_stem(name).lower()


def fold_team(name: str) -> str:
    """The folder that Claude Code makes for a team: `My Team.v2` becomes `my-team-v2`."""
    return fold(name).replace("_", "-")
