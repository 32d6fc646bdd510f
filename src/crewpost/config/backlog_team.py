"""A team for a backlog, with no team file."""

import re
from collections import Counter
from itertools import cycle, islice
from pathlib import PurePosixPath

from crewpost.config import goal, team_file
from crewpost.config.agents import Lineup
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput
from crewpost.model import jsontext, limits, stamps
from crewpost.model.jsontext import Record
from crewpost.vcs import repository

USUAL_WORKERS = 4

# These parts of a backlog's path are the same in every project.
_USUAL_WORDS = frozenset({"specs", ".kiro", "tasks", "tasks.md", "tasks.json", "issues.jsonl"})
_DIGEST_LENGTH = 6


def team_name(folder: str, backlog: str) -> str:
    """Such as `shop-001-export` for `specs/001-export/tasks.md` in the project `shop`."""
    parts = [part for part in PurePosixPath(backlog).parts if part not in _USUAL_WORDS] or ["tasks"]
    words = " ".join([repository.top_of(folder).name, *parts]).removesuffix(".md")
    name = "-".join(re.findall(r"[a-z0-9]+", words.lower()))
    if words.isascii() and len(name) <= limits.NAME_LENGTH:
        return name
    # Letters have been dropped, so another backlog could come to the same name.
    digest = stamps.derived_id(jsontext.encode(words))[:_DIGEST_LENGTH]
    return f"{name[: limits.NAME_LENGTH - _DIGEST_LENGTH - 1]}-{digest}".strip("-")


def team_for(name: str, folder: str, lineup: Lineup, width: int, overrides: Record) -> TeamFile:
    """`width` is how many of the backlog's items can be worked on at once."""
    is_shared = overrides.get("workspace") == "shared"
    if not (is_shared or repository.has_commit(folder)):
        raise BadInput(
            f"A backlog is done in worktrees, and {folder} is in no git repository with a commit.",
            "Run the command in your project, or add `--workspace shared` to have one member "
            "change this folder itself.",
        )
    count = 1 if is_shared else _count_workers(lineup, width, overrides["limits"].get("members"))
    numbers: Counter[str] = Counter()
    members = {}
    for choice in islice(cycle(lineup.workers), count):
        numbers[choice.agent] += 1
        members[f"{choice.agent}-{numbers[choice.agent]}"] = choice.member_table()
    raw: Record = {"name": name, "members": members | lineup.reviewer_tables()}
    if not is_shared:
        # An edit changes only the member's own copy of the project.
        raw |= {"workspace": "worktree", "policy": {"allow": ["edit"]}}
    return goal.with_lineup(team_file.read(team_file.overlay(raw, overrides), folder), lineup)


def _count_workers(lineup: Lineup, width: int, most_members: int | None) -> int:
    """Every agent gets a member, so that the others go on while one is at its usage limit."""
    wanted = max(width, len(lineup.workers))
    if most_members is None:
        return min(wanted, max(USUAL_WORKERS, len(lineup.workers)))
    room = most_members - 1 if lineup.reviewer else most_members
    if room < 1:
        raise BadInput(
            f"--max-members {most_members} leaves no member to do the tasks.", "Raise that limit."
        )
    return min(wanted, room)
