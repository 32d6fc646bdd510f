"""A team for a goal, with no team file."""

from crewpost.config import roles, team_file
from crewpost.config.agents import Lineup
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput
from crewpost.model import jsontext, names, stamps
from crewpost.model.jsontext import Record


def team_name(goal: str, folder: str) -> str:
    """The name comes from the goal and the folder, so the same command carries on."""
    return f"goal-{stamps.derived_id(jsontext.encode([folder, goal]))[:6]}"


def team_for(goal: str, folder: str, lineup: Lineup, overrides: Record) -> TeamFile:
    members = {names.LEAD: lineup.lead.member_table()} | lineup.reviewer_tables()
    raw = {"name": team_name(goal, folder), "goal": goal, "members": members}
    return with_lineup(team_file.read(team_file.overlay(raw, overrides), folder), lineup)


def with_lineup(file: TeamFile, lineup: Lineup) -> TeamFile:
    """Records the choices that no key of a team file can state."""
    if lineup.reviewer and file.defaults.workspace != "worktree":
        raise BadInput(
            "A reviewer needs worktrees, and this team would share one folder.",
            "Run in a git repository and without `--workspace shared`, or leave out --reviewer.",
        )
    reviewer = roles.REVIEWER if lineup.reviewer else None
    return file._replace(defaults=file.defaults._replace(reviewer=reviewer, agents=lineup.workers))
