"""A team for a goal, with no team file."""

import os

from crewpost import backends
from crewpost.config import team_file
from crewpost.errors import BadInput
from crewpost.model import jsontext, names, stamps
from crewpost.model.jsontext import Record


def team_for(goal: str, lead: str | None, overrides: Record) -> team_file.TeamFile:
    """Its name comes from the goal and the folder, so the same command carries on."""
    folder = os.path.realpath(os.getcwd())
    lead = lead or first_agent(folder)
    name = f"goal-{stamps.derived_id(jsontext.encode([folder, goal]))[:6]}"
    raw = {"name": name, "goal": goal, "members": {names.LEAD: {"backend": lead}}}
    return team_file.read(team_file.overlay(raw, overrides), folder)


def first_agent(folder: str) -> str:
    installed = backends.installed_agents(folder)
    if not installed:
        raise BadInput("None of claude, codex and gemini is on PATH.", "Install one, and log in.")
    return installed[0]
