"""Resumes a team after its lead's session has ended, and removes its dead members."""

import os
import uuid
from typing import NamedTuple

from crewpost.errors import Conflict
from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.events.teams import TeamResumed
from crewpost.model.roster import Roster
from crewpost.store.selection import backend_from_environment
from crewpost.team import choosing, membership
from crewpost.team.liveness import sessions
from crewpost.team.mail.mailbox import Draft
from crewpost.team.team import Team


class Resumed(NamedTuple):
    """What resuming a team has done."""

    team: str
    restored: bool
    """The team's folder was gone, and came back from the ledger."""
    session: str | None
    reset: list[str]
    told: list[str]
    inside_session: bool
    lead_may_run: bool
    """Nothing shows that the earlier session has ended."""


def resumable() -> list[Roster]:
    """The teams that Claude Code removed as it exited, newest first."""
    return choosing.resumable(backend_from_environment())


def resume(
    name: str | None, *, session: str | None = None, text: str | None = None, force: bool = False
) -> Resumed:
    backend = backend_from_environment()
    name = choosing.team_name(name, backend)
    restored = backend.restore(name)
    team = Team.open(name, backend=backend)
    team.presence.require_authority(names.HUMAN, "resume a team")
    roster = team.roster
    team.presence.sessions.discover(roster)
    lead = team.presence.sessions.of(roster.lead, roster)
    inside = team.presence.sessions.member_here(roster) == roster.lead
    if lead and lead.alive and not (inside or force):
        raise Conflict(
            f"The lead of {team.name} is running, in process {lead.process.pid}.",
            "End that session first, or add --force.",
        )
    session = session or sessions.id_here()
    if not session and roster.made_by_claude_code:
        session = str(uuid.uuid4())
    lead_may_run = roster.made_by_claude_code and not (lead or restored or inside)
    stale = _record_stale_teammates(team, roster)

    def rebind(current: Roster) -> tuple[Roster, list[Event]]:
        for member in stale:
            current = current.with_fields(member, isActive=False)
        record = current.record | ({"leadSessionId": session} if session else {})
        if not inside:
            record.pop("leadProcess", None)
        resumed = TeamResumed(actor=names.HUMAN, session=session, reset=stale)
        return Roster(record, current.team), [resumed]

    roster = team.store.roster.update(rebind)
    if not (lead and lead.alive):
        team.presence.sessions.forget(roster.lead)
    others = [
        m for m in roster.members if m != roster.lead and not team.presence.is_gone(m, roster)
    ]
    notice = text or "The lead has a new session, and may have lost its context."
    team.mail.send(roster.lead if text else names.SYSTEM, [Draft(m, notice) for m in others])
    is_in_a_session = bool(sessions.id_here() or os.environ.get("CLAUDECODE"))
    return Resumed(team.name, restored, session, stale, others, is_in_a_session, lead_may_run)


def _record_stale_teammates(team: Team, roster: Roster) -> list[str]:
    """Returns Claude Code's teammates that are not known to run, and records those that died."""
    stale = []
    for name in roster.members:
        session = team.presence.sessions.of(name, roster)
        if name != roster.lead and roster.is_native(name) and not (session and session.alive):
            stale.append(name)
            if session:
                team.presence.sessions.record(name, session.replace(ended=True))
    return stale


def clean_up(
    team: Team, only: str | None = None, *, force: bool = False, dry_run: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Removes the members that are known to be dead. Returns those, and why each other is kept.

    With `force`, the member named `only` is also removed if its state is not known.
    """
    team.presence.require_authority(names.HUMAN, "remove members")
    roster = team.roster
    team.presence.sessions.discover(roster)
    wanted = [membership.resolve(only, roster)] if only else list(roster.members)
    running = team.presence.running(roster)
    removed, kept = [], {}
    for name in wanted:
        may_be_forced = force and bool(only) and name not in running
        is_forced = may_be_forced and not team.presence.is_listening(name)
        if roster.leads(name):
            kept[name] = "the lead"
        elif is_forced or team.presence.is_gone(name, roster):
            removed.append(name)
        else:
            kept[name] = team.presence.state(name, roster)
    if not dry_run:
        for name in removed:
            team.shutdowns.clear_up(name)
            team.store.inboxes.remove(name)
    return removed, kept
