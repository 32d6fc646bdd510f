"""Which member of which team an agent session is."""

import os
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import CrewpostError
from crewpost.model.roster import Roster
from crewpost.system import processes
from crewpost.system.processes import ProcessInfo
from crewpost.team import settings
from crewpost.team.liveness import sessions
from crewpost.team.liveness.sessions import Session
from crewpost.team.team import Team

_SHELLS = ("sh", "bash", "dash", "zsh", "fish")


class Binding(NamedTuple):
    """An agent session, with the team and the member that it is."""

    team: Team
    name: str
    session: Session


def agent_process() -> ProcessInfo:
    """The CLI that runs this hook."""
    _, *ancestors = processes.lineage()
    return next(a for a in ancestors if os.path.basename(a.arguments[0]) not in _SHELLS)


def is_headless(agent: ProcessInfo) -> bool:
    return bool({"-p", "--print"} & set(agent.arguments))


def find(session_id: str, agent: ProcessInfo) -> Binding | None:
    assert agent.process
    session = Session(agent.process, session_id)
    named = sessions.named_by(agent.arguments)
    if named:
        team_name, member = named
        team = Team.open(team_name)
        polls = not (is_headless(agent) or team.hosts.here)
        return _bind(team, member, session.replace(polls=polls), agent)
    # A name that was given to the session counts for more than the team that it makes for itself.
    # A settings file's name does not count, since every session in that folder would find it.
    stated = settings.from_environment("core.identity")
    if stated:
        with suppress(CrewpostError):
            team = Team.open()
            if binding := _bind(team, team.member(stated.value).name, session, agent):
                return binding
    for name in Team.names():
        with suppress(CrewpostError):
            team = Team.open(name)
            roster = team.roster
            if _leads(team, roster, session):
                return _bind(team, roster.lead, session.replace(polls=roster.lead_polls), agent)
            team.close()
    return None


def _leads(team: Team, roster: Roster, session: Session) -> bool:
    if not roster.made_by_claude_code:
        return False
    lead = team.presence.sessions.of(roster.lead, roster)
    return roster.lead_session == session.id or bool(lead and lead.process == session.process)


def _bind(team: Team, name: str, session: Session, agent: ProcessInfo) -> Binding | None:
    """None if another live process is that member, and has only handed down its environment."""
    current = team.presence.sessions.of(name, team.roster)
    if current and current.process == session.process:
        # One Codex daemon serves every Codex session, all with the environment of the first.
        if "app-server" in agent.arguments and current.id != session.id and not current.ended:
            return None
        return Binding(team, name, session.replace(ours=current.ours))
    is_taken = (current and current.alive) or team.presence.is_supervised(name)
    return None if is_taken else Binding(team, name, session)
