"""Agent sessions that a user started, and no run supervises."""

import os
from itertools import pairwise

from crewpost.model.events.members import SessionEnded, SessionStarted
from crewpost.model.records import SessionRecord
from crewpost.model.roster import Roster
from crewpost.store.contract import Store
from crewpost.system import folders, processes


class Session(SessionRecord, frozen=True):
    """An agent's process that acts as a member outside any run, as this host sees it."""

    elsewhere: bool = False
    """The session is on another host, and so counts as alive until it says that it has ended."""

    @property
    def alive(self) -> bool:
        return not self.ended and (self.elsewhere or self.process.alive)

    @property
    def is_above(self) -> bool:
        """Whether this process descends from the session."""
        return any(ancestor.process == self.process for ancestor in processes.lineage())


def id_here() -> str | None:
    """The Claude Code session that this process belongs to."""
    return os.environ.get("CLAUDE_CODE_SESSION_ID") or os.environ.get("CLAUDE_SESSION_ID")


def named_by(arguments: list[str]) -> tuple[str, str] | None:
    """The team and member in a Claude Code's command line."""
    flags = dict(pairwise(arguments))
    team, name = flags.get("--team-name"), flags.get("--agent-name")
    return (team, name) if team and name else None


class Sessions:
    """Records and finds the sessions of one team's members."""

    def __init__(self, store: Store) -> None:
        self._ledger = store.ledger
        self._host = store.host

    def recorded(self, name: str) -> Session | None:
        record = self._ledger.records.get(SessionRecord, name)
        if record is None:
            return None
        return Session(**vars(record), elsewhere=record.host != self._host)

    def forget(self, name: str) -> None:
        self._ledger.records.drop(SessionRecord, name)

    def of(self, name: str, roster: Roster) -> Session | None:
        """What a hook recorded, or else what Claude Code wrote of its lead."""
        recorded = self.recorded(name)
        if recorded and recorded.since < roster.joined(name) and not recorded.alive:
            recorded = None
        runs_in_lead = roster.members.get(name, {}).get("backendType") == "in-process"
        if (recorded and recorded.alive) or not (name == roster.lead or runs_in_lead):
            return recorded
        process = processes.from_claude_code(roster.record.get("leadProcess"))
        if process and not (recorded and recorded.process == process):
            return Session(process, polls=True)
        if recorded:
            return recorded
        lead = self.recorded(roster.lead)
        return lead.replace(id=None, ours=False, polls=True) if lead else None

    def is_alive(self, name: str, roster: Roster) -> bool:
        session = self.of(name, roster)
        return session is not None and session.alive

    def record(self, name: str, session: Session) -> None:
        before = self.recorded(name)
        if before and before.replace(since=0, host="") == session.replace(since=0, host=""):
            return
        fields = {field: getattr(session, field) for field in SessionRecord.json_names}
        record = SessionRecord(**fields).replace(since=self._ledger.now(), host=self._host)
        kind = SessionEnded if session.ended else SessionStarted
        with self._ledger.transaction():
            self._ledger.records.put(record, name)
            self._ledger.record(kind(actor=name, pid=session.process.pid))

    def record_if_dead(self, name: str) -> None:
        """Records a session's death, so that later acts in its name are not taken for its own."""
        session = self.recorded(name)
        if session and not session.alive:
            self.record(name, session.replace(ended=True))

    def discover(self, roster: Roster, among: list[str] | None = None) -> None:
        """Records the Claude Code teammates that run now, whether or not they have hooks."""
        native = filter(roster.is_native, among or roster.members)
        if all(self.is_alive(name, roster) for name in native):
            return
        for found in processes.with_argument("--team-name"):
            team, name = named_by(found.arguments) or ("", "")
            shares_folder = folders.claude_folder(found.environment) == folders.claude_folder()
            if found.process and shares_folder and team == roster.team:
                known = self.recorded(name)
                if known is None or not known.alive:
                    self.record(name, Session(found.process, polls=True))

    def member_here(self, roster: Roster) -> str | None:
        """The member whose Claude Code session this process belongs to."""
        session_id = id_here()
        if session_id:
            for name, record in self._ledger.records.all(SessionRecord).items():
                if record.id == session_id:
                    return name
        if os.environ.get("CLAUDECODE"):
            lead = self.of(roster.lead, roster)
            for ancestor in processes.lineage():
                team, name = named_by(ancestor.arguments) or ("", "")
                if team == roster.team:
                    return name
                if lead and lead.process == ancestor.process:
                    return roster.lead
        return roster.lead if session_id and session_id == roster.lead_session else None
