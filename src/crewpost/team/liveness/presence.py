"""Who is running, as far as the evidence shows, and on whose behalf this process acts."""

import os
from typing import NamedTuple

from crewpost.errors import NotAllowed
from crewpost.model import names
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.model.roster import OUR_PANE, Roster
from crewpost.store.contract import Store
from crewpost.system import processes
from crewpost.system.processes import Process
from crewpost.team.liveness.hosts import HEARTBEAT_SECONDS, Hosts
from crewpost.team.liveness.sessions import Sessions, named_by

STARTING = "starting"
IDLE = "idle"
BUSY = "busy"
WAITING = "waiting"
RESTING = "resting"
STOPPED = "stopped"
FAILED = "failed"
DEAD = "dead"
STALLED = "stalled"
ATTACHED = "attached"
RUNNING = "running"
UNKNOWN = "unknown"

_GONE = (STOPPED, FAILED, DEAD)

_MISSED_HEARTBEATS = 4


class Activity(NamedTuple):
    """A supervisor's account of one of its members."""

    state: str
    since: float
    supervisor: Process
    process: Process | None = None
    detail: str | None = None
    session: str | None = None
    usage: Record | None = None
    heard: float = 0.0
    """When its program last wrote anything."""
    patience: float | None = None
    """How long it may be silent while busy before it counts as stalled."""
    host: str = ""


def inbox_lock(name: str) -> str:
    return f"inbox-{names.file_stem(name)}"


def terminal_lock(name: str) -> str:
    return f"terminal-{names.file_stem(name)}"


def run_mark(run_id: str, member: str | None = None) -> str:
    return f"{run_id}/{member}/" if member else f"{run_id}/"


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.sessions = Sessions(store)
        self.hosts = Hosts(store)

    def activity(self, name: str) -> Activity | None:
        fact = self._store.ledger.fact("member", name)
        return _activity(fact) if fact else None

    def activities(self) -> dict[str, Activity]:
        facts = self._store.ledger.facts("member")
        return {name: _activity(fact) for name, fact in facts.items()}

    def record(self, name: str, activity: Activity, *, announce: bool) -> None:
        with self._store.ledger.transaction(durable=False):
            self._store.ledger.set_fact("member", name, activity._asdict())
            if announce:
                details = {"state": activity.state, "detail": activity.detail}
                self._store.ledger.record(Event("member_state", name, None, details))

    def state(self, name: str, roster: Roster) -> str:
        facts = self._store.ledger.facts_about(name, ("member", "session"))
        activity = _activity(facts["member"]) if "member" in facts else None
        may_have_session = "session" in facts or name == roster.lead or roster.is_native(name)
        session = self.sessions.of(name, roster) if may_have_session else None
        if activity and activity.since >= max(roster.joined(name), session.since if session else 0):
            if activity.state in (STOPPED, FAILED):
                return activity.state
            return activity.state if self._is_kept(activity) or self._runs(activity) else DEAD
        row = roster.members.get(name, {})
        if session and not session.alive:
            return STOPPED if session.ended else DEAD
        # `isActive` stays in the file long after the team has ended, so it needs a live process to
        # vouch for it. The lead's will do: a teammate of Claude Code 2.1.37 cannot be discovered.
        if isinstance(row.get("isActive"), bool) and (session or self._lead_is_alive(roster)):
            return BUSY if row["isActive"] else IDLE
        return RUNNING if session else UNKNOWN

    def stall(self, activity: Activity) -> str | None:
        """Why a member that is alive is getting nowhere, if it is."""
        now = self._store.ledger.now()
        beat = self.hosts.heartbeat(activity.host)["at"]
        if now - max(beat, activity.since) > HEARTBEAT_SECONDS * _MISSED_HEARTBEATS:
            return "Its supervisor is not responding."
        if (
            activity.host == self.hosts.here
            and activity.process
            and processes.is_paused(activity.process)
        ):
            return "Its process is paused."
        silence = now - max(activity.heard, activity.since)
        if activity.state == BUSY and activity.patience and silence > activity.patience:
            return f"It has been silent for {silence:.0f} s."
        return None

    def is_gone(self, name: str, roster: Roster) -> bool:
        """Known not to be running. A member with no recorded process is not known to be."""
        if self.state(name, roster) not in _GONE or self.is_listening(name):
            return False
        self.sessions.discover(roster, [name])  # it may have been started again
        return self.state(name, roster) in _GONE

    def has_lost_its_host(self, name: str) -> bool:
        """Another host's lease has ended. A run that is frozen there may hold its seats still."""
        activity = self.activity(name) if self.hosts.here else None
        return bool(activity and activity.host != self.hosts.here and not self._is_kept(activity))

    def running(self, roster: Roster) -> list[str]:
        """The members that are known to have a live process."""
        ours = {name for name, activity in self.activities().items() if self._runs(activity)}
        return [
            name
            for name in roster.members
            if name in ours or ((session := self.sessions.of(name, roster)) and session.alive)
        ]

    def is_listening(self, name: str) -> bool:
        return self._store.locks.is_taken(inbox_lock(name))

    def is_supervised(self, name: str) -> bool:
        activity = self.activity(name)
        return bool(
            activity and activity.state not in (STOPPED, FAILED) and self._is_kept(activity)
        )

    def is_claude_code(self, name: str, roster: Roster) -> bool:
        return roster.is_native(name) or bool((s := self.sessions.recorded(name)) and s.polls)

    def may_be_running(self, name: str, roster: Roster) -> bool:
        """Claude Code's members count until they are known to be gone."""
        if roster.is_native(name):
            return not self.is_gone(name, roster)
        return self.is_listening(name) or bool((s := self.sessions.of(name, roster)) and s.alive)

    def last_life_ended(self, name: str) -> float | None:
        """What was done in the member's name after this time was done by someone else."""
        activity, session = self.activity(name), self.sessions.recorded(name)
        times = [activity and activity.since, session and session.ended and session.since]
        return max(filter(None, times), default=None)

    def wants_signature(self, name: str, roster: Roster) -> bool:
        """A teammate that Claude Code 2.1.358 spawned obeys only what that lead has signed."""
        theirs = name != roster.lead and not roster.members.get(name, {}).get(OUR_PANE)
        lead = processes.from_claude_code(roster.record.get("leadProcess"))
        return theirs and roster.is_native(name) and bool(lead and lead.alive)

    def marked_member(self, mark: str | None = None) -> str | None:
        """The member of this team's run whose environment this is, or carries `mark`."""
        if mark is None:
            mark = os.environ.get(processes.MARK, "")
        run_id, _, rest = mark.partition("/")
        ours = run_id and run_id == self.hosts.last_run().get("id")
        return rest.partition("/")[0] if ours else None

    def require_authority(self, name: str, deed: str) -> None:
        """Only the person and the lead have it, and no process of a member's can borrow it."""
        roster = self._store.roster.read()
        remedy = "Leave it to the person or the lead."
        if teammate := self._teammate_above(roster):
            raise NotAllowed(f"This process belongs to the member {teammate}.", remedy)
        if not roster.leads(name):
            raise NotAllowed(f"{name} may not {deed}.", remedy)

    def _lead_is_alive(self, roster: Roster) -> bool:
        lead = self.sessions.of(roster.lead, roster)
        return lead is not None and lead.alive

    def _is_kept(self, activity: Activity) -> bool:
        return self.hosts.has(activity.host, activity.supervisor)

    def _runs(self, activity: Activity) -> bool:
        if activity.process is None:
            return False
        return (
            activity.process.alive if activity.host == self.hosts.here else self._is_kept(activity)
        )

    def _teammate_above(self, roster: Roster) -> str | None:
        """The teammate from whose process this one descends, whatever it calls itself."""
        recorded = {a.process: name for name, a in self.activities().items() if a.process}
        sessions: dict[Process | None, str] = {
            session.process: name
            for name in roster.members
            if (session := self.sessions.recorded(name)) and not session.ended
        }
        for ancestor in processes.lineage():
            name = recorded.get(ancestor.process) if ancestor.process else None
            # A model that we run as lead counts too: its tools say what it may decide.
            if name := name or self.marked_member(ancestor.environment.get(processes.MARK, "")):
                return name
            team, name = named_by(ancestor.arguments) or ("", "")
            name = name if team == roster.team else sessions.get(ancestor.process)
            if name and name != roster.lead:
                return name
        return None


def _activity(fact: Record) -> Activity:
    process = fact["process"] and Process(*fact["process"])
    return Activity(**fact)._replace(supervisor=Process(*fact["supervisor"]), process=process)
