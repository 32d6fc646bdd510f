"""Where mail for `NAME`, `NAME@TEAM` or an alias goes, and under which name it arrives."""

import os
from contextlib import suppress

from crewpost.errors import BadInput, NotFound
from crewpost.team import membership, settings
from crewpost.team.liveness import sessions
from crewpost.team.member import Member
from crewpost.team.team import Team


def locate(address: str, team: str | None = None) -> tuple[Team, str]:
    """`team` outranks the address's own. A member outranks an alias of the same name."""
    name, _, own = address.strip().partition("@")
    if not own and (alias := settings.aliases().get(name.lower())):
        with suppress(NotFound):
            found = Team.open(team)
            return found, membership.resolve(name, found.roster)
        name, _, own = alias.value.partition("@")
    found = Team.open(team or own)
    try:
        return found, membership.resolve(name, found.roster)
    except NotFound:
        if found.has_mailbox(name):  # it can be read, though not written to
            return found, name
        raise


def sender_in(team: Team, stated: str | None, home: str | None = None) -> tuple[Member, bool]:
    """Who sends, and whether a reply can reach it. One from another team signs `NAME@TEAM`."""
    name = team.identity(stated).value
    home = home or settings.get("core.default_team").value
    if home != team.name and (home or sessions.id_here() or os.environ.get("CLAUDECODE")):
        with suppress(NotFound, BadInput):
            own = Team.open(home)
            if (
                own.name != team.name
                and (theirs := own.identity(stated).value) in own.roster.members
            ):
                name = theirs
                return Member(team, f"{name}@{own.name}"), True
    try:
        return Member(team, membership.resolve(name, team.roster)), True
    except NotFound:
        # Claude Code takes mail from anyone, and a script or a CI job need not join to send some.
        return Member(team, membership.check_new_name(name)), False
