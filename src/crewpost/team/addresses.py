"""Where mail for `NAME`, `NAME@TEAM` or an alias goes, and under which name it arrives."""

import os
from contextlib import suppress

from crewpost.errors import BadInput, NotFound
from crewpost.team import membership, settings
from crewpost.team.liveness import sessions
from crewpost.team.member import Member
from crewpost.team.team import Team


def locate(address: str, team_name: str | None = None) -> tuple[Team, str]:
    """`team_name` outranks the address's own team, and a member outranks an alias of its name."""
    name, _, addressed_team = address.strip().partition("@")
    alias = None if addressed_team else settings.aliases().get(name.lower())
    if alias:
        with suppress(NotFound):
            team = Team.open(team_name)
            return team, membership.resolve(name, team.roster)
        name, _, addressed_team = alias.value.partition("@")
    team = Team.open(team_name or addressed_team)
    return team, team.inbox_name(name)


def sender_in(team: Team, stated: str | None, home: str | None = None) -> tuple[Member, bool]:
    """The sender, and whether a reply can reach it. A sender from another team signs `NAME@TEAM`.

    `home` is the name of the sender's own team, if the caller knows it.
    """
    name = team.identity(stated).value
    home = home or settings.get("core.default_team").value
    may_have_own_team = home or sessions.id_here() or os.environ.get("CLAUDECODE")
    if home != team.name and may_have_own_team:
        with suppress(NotFound, BadInput):
            own_team = Team.open(home)
            if own_team.name != team.name:
                name_there = own_team.identity(stated).value
                if name_there in own_team.roster.members:
                    return Member(team, f"{name_there}@{own_team.name}"), True
    try:
        return Member(team, membership.resolve(name, team.roster)), True
    except NotFound:
        # Claude Code takes mail from anyone, and a script or a CI job need not join to send some.
        return Member(team, membership.check_new_name(name)), False
