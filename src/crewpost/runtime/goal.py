"""A team for a goal, with no team file."""

import os

from crewpost import backends
from crewpost.errors import BadInput
from crewpost.protocol import jsontext, names, stamps
from crewpost.protocol.jsontext import Record
from crewpost.runtime import teamfile


def team_for(goal: str, lead: str | None, overrides: Record) -> teamfile.TeamFile:
    """Its name comes from the goal and the folder, so the same command carries on."""
    folder = os.path.realpath(os.getcwd())
    lead = lead or first_agent(folder)
    name = f"goal-{stamps.derived_id(jsontext.encode([folder, goal]))[:6]}"
    raw = {"name": name, "goal": goal, "members": {names.LEAD: {"backend": lead}}}
    return teamfile.read(teamfile.overlay(raw, overrides), folder)


def first_agent(folder: str) -> str:
    installed = backends.installed_agents(folder)
    if not installed:
        raise BadInput("None of claude, codex and gemini is on PATH.", "Install one, and log in.")
    return installed[0]
