"""Which member of which team an agent session is."""

import os
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import CrewpostError
from crewpost.model.roster import Roster
from crewpost.system import processes
from crewpost.system.processes import Seen
from crewpost.team import settings
from crewpost.team.liveness import sessions
from crewpost.team.liveness.sessions import Session
from crewpost.team.team import Team

_SHELLS = ("sh", "bash", "dash", "zsh", "fish")


class Binding(NamedTuple):
    team: Team
    name: str
    session: Session


def agent_process() -> Seen:
    """The CLI that runs this hook."""
    _, *ancestors = processes.lineage()
    return next(a for a in ancestors if os.path.basename(a.arguments[0]) not in _SHELLS)


def is_headless(agent: Seen) -> bool:
    return bool({"-p", "--print"} & set(agent.arguments))


def find(session_id: str, agent: Seen) -> Binding | None:
    assert agent.process
    session = Session(agent.process, session_id)
    if named := sessions.named_by(agent.arguments):
        team = Team.open(named[0])
        polls = not (is_headless(agent) or team.hosts.here)
        return _take(team, named[1], session._replace(polls=polls), agent)
    # A name that was given to the session counts for more than the team it makes for itself.
    # Never a name from a settings file, which every session in the folder would take for its own.
    if stated := settings.from_environment("core.identity"):
        with suppress(CrewpostError):
            team = Team.open()
            if binding := _take(team, team.member(stated.value).name, session, agent):
                return binding
    for name in Team.names():
        with suppress(CrewpostError):
            team = Team.open(name)
            if _leads(team, roster := team.roster, session):
                return _take(team, roster.lead, session._replace(polls=roster.lead_polls), agent)
            team.close()
    return None


def _leads(team: Team, roster: Roster, session: Session) -> bool:
    if not roster.made_by_claude_code:
        return False
    lead = team.presence.sessions.of(roster.lead, roster)
    return roster.lead_session == session.id or bool(lead and lead.process == session.process)


def _take(team: Team, name: str, session: Session, agent: Seen) -> Binding | None:
    """Not if another live process is that member: it may have handed down its environment."""
    holder = team.presence.sessions.of(name, team.roster)
    if holder and holder.process == session.process:
        # One Codex daemon serves every Codex session, all with the environment of the first.
        if "app-server" in agent.arguments and holder.id != session.id and not holder.ended:
            return None
        return Binding(team, name, session._replace(ours=holder.ours))
    taken = (holder and holder.alive) or team.presence.is_supervised(name)
    return None if taken else Binding(team, name, session)
