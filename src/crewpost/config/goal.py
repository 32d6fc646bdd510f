"""A team for a goal, with no team file."""

import os

from crewpost.config import agents, team_file
from crewpost.model import jsontext, names, stamps
from crewpost.model.jsontext import Record


def team_for(goal: str, lead: str | None, overrides: Record) -> team_file.TeamFile:
    """Its name comes from the goal and the folder, so the same command carries on."""
    folder = os.path.realpath(os.getcwd())
    lead = lead or agents.installed(folder)[0]
    name = f"goal-{stamps.derived_id(jsontext.encode([folder, goal]))[:6]}"
    raw = {"name": name, "goal": goal, "members": {names.LEAD: {"backend": lead}}}
    return team_file.read(team_file.overlay(raw, overrides), folder)
