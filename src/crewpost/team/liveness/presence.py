"""Who is running, as far as the evidence shows, and on whose behalf this process acts."""

import os
from contextlib import AbstractContextManager

from crewpost.errors import NotAllowed
from crewpost.model import names, stamps
from crewpost.model.events.members import MemberStateChanged
from crewpost.model.records import Activity, MemberState, SessionRecord
from crewpost.model.roster import OUR_PANE, Roster
from crewpost.store.contract import Store
from crewpost.system import processes
from crewpost.system.processes import Process
from crewpost.team.liveness.hosts import HEARTBEAT_SECONDS, Hosts
from crewpost.team.liveness.sessions import Sessions, named_by

_GONE = (MemberState.STOPPED, MemberState.FAILED, MemberState.DEAD)
_MISSED_HEARTBEATS = 4


def inbox_lock(name: str) -> str:
    return f"inbox-{names.file_stem(name)}"


def _terminal_lock(name: str) -> str:
    return f"terminal-{names.file_stem(name)}"


def run_mark(run_id: str, member: str | None = None) -> str:
    return f"{run_id}/{member}/" if member else f"{run_id}/"


class Presence:
    """What is known of each member's processes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._records = store.ledger.records
        self.sessions = Sessions(store)
        self.hosts = Hosts(store)

    def activity(self, name: str) -> Activity | None:
        return self._records.get(Activity, name)

    def activities(self) -> dict[str, Activity]:
        return self._records.all(Activity)

    def record(self, name: str, activity: Activity, *, announce: bool) -> None:
        with self._store.ledger.transaction(durable=False):
            self._records.put(activity, name)
            if announce:
                event = MemberStateChanged(
                    actor=name,
                    state=activity.state,
                    detail=activity.detail,
                    cause=activity.cause,
                    until=stamps.iso(activity.until) if activity.until else None,
                )
                self._store.ledger.record(event)

    def take_terminal(self, name: str) -> AbstractContextManager[object] | None:
        """Marks the member's conversation as the user's. None if someone else has it."""
        return self._store.locks.take(_terminal_lock(name))

    def is_terminal_taken(self, name: str) -> bool:
        return self._store.locks.is_taken(_terminal_lock(name))

    def state(self, name: str, roster: Roster) -> MemberState:
        activity, recorded = self._records.get_two(Activity, SessionRecord, name)
        may_have_session = recorded or name == roster.lead or roster.is_native(name)
        session = self.sessions.of(name, roster) if may_have_session else None
        # A run's account counts unless the name has since passed to a new member or a session.
        if activity and activity.since >= max(roster.joined(name), session.since if session else 0):
            has_ended = activity.state in (MemberState.STOPPED, MemberState.FAILED)
            if has_ended or self._is_run_alive(activity) or self._is_process_alive(activity):
                return activity.state
            return MemberState.DEAD
        row = roster.members.get(name, {})
        if session and not session.alive:
            return MemberState.STOPPED if session.ended else MemberState.DEAD
        # `isActive` stays in the file long after the team has ended, so it needs a live process to
        # vouch for it. The lead's will do: a teammate of Claude Code 2.1.37 cannot be discovered.
        has_flag = isinstance(row.get("isActive"), bool)
        if has_flag and (session or self.sessions.is_alive(roster.lead, roster)):
            return MemberState.BUSY if row["isActive"] else MemberState.IDLE
        return MemberState.RUNNING if session else MemberState.UNKNOWN

    def stall(self, activity: Activity) -> str | None:
        """Why a member that is alive is getting nowhere, if it is."""
        now = self._store.ledger.now()
        beat = self.hosts.heartbeat(activity.host).at
        if now - max(beat, activity.since) > HEARTBEAT_SECONDS * _MISSED_HEARTBEATS:
            return "Its supervisor is not responding."
        is_local = activity.host == self.hosts.here
        if is_local and activity.process and processes.is_paused(activity.process):
            return "Its process is paused."
        silence = now - max(activity.heard, activity.since)
        if activity.state == MemberState.BUSY and activity.patience and silence > activity.patience:
            return f"It has been silent for {silence:.0f} s."
        return None

    def is_gone(self, name: str, roster: Roster) -> bool:
        """Whether the member is known not to be running. Without a recorded process, it is not."""
        if self.state(name, roster) not in _GONE or self.is_listening(name):
            return False
        # The member may have been started again.
        self.sessions.discover(roster, [name])
        return self.state(name, roster) in _GONE

    def has_lost_its_host(self, name: str) -> bool:
        """Whether the member's host has lost its lease. A frozen run there may still have locks."""
        activity = self.activity(name) if self.hosts.here else None
        if activity is None or activity.host == self.hosts.here:
            return False
        return not self._is_run_alive(activity)

    def running(self, roster: Roster) -> list[str]:
        """The members that are known to have a live process."""
        in_a_run = {
            name for name, activity in self.activities().items() if self._is_process_alive(activity)
        }
        return [
            name
            for name in roster.members
            if name in in_a_run or self.sessions.is_alive(name, roster)
        ]

    def is_listening(self, name: str) -> bool:
        return self._store.locks.is_taken(inbox_lock(name))

    def is_supervised(self, name: str) -> bool:
        activity = self.activity(name)
        if activity is None or activity.state in (MemberState.STOPPED, MemberState.FAILED):
            return False
        return self._is_run_alive(activity)

    def is_claude_code(self, name: str, roster: Roster) -> bool:
        """Whether the member is an interactive Claude Code, which reads its inbox by itself."""
        if roster.is_native(name):
            return True
        session = self.sessions.recorded(name)
        return session is not None and session.polls

    def may_be_running(self, name: str, roster: Roster) -> bool:
        """Claude Code's members count as running until they are known to be gone."""
        if roster.is_native(name):
            return not self.is_gone(name, roster)
        return self.is_listening(name) or self.sessions.is_alive(name, roster)

    def last_life_ended(self, name: str) -> float | None:
        """What was done in the member's name after this time was done by someone else."""
        activity, session = self.activity(name), self.sessions.recorded(name)
        times = [activity.since] if activity else []
        if session and session.ended:
            times.append(session.since)
        return max(times, default=None)

    def wants_signature(self, name: str, roster: Roster) -> bool:
        """A teammate that Claude Code 2.1.358 spawned obeys only what that lead has signed."""
        is_spawned = name != roster.lead and not roster.members.get(name, {}).get(OUR_PANE)
        claim = roster.record.get("leadProcess")
        if not (is_spawned and roster.is_native(name) and isinstance(claim, dict)):
            return False
        # A lead whose process cannot be seen from here, as in a container, may well be running.
        lead = processes.from_claude_code(claim)
        return lead is None or lead.alive

    def marked_member(self, mark: str | None = None) -> str | None:
        """The member of this team's run whose environment this is, or carries `mark`."""
        if mark is None:
            mark = os.environ.get(processes.MARK, "")
        run_id, _, rest = mark.partition("/")
        run = self.hosts.last_run() if run_id else None
        return rest.partition("/")[0] if run and run.id == run_id else None

    def require_authority(self, name: str, action: str) -> None:
        """Only the user and the lead have authority, and no process of a member can borrow it."""
        roster = self._store.roster.read()
        remedy = f"Ask the user or the lead to {action}."
        if teammate := self._teammate_above(roster):
            raise NotAllowed(f"This process belongs to the member {teammate}.", remedy)
        if not roster.leads(name):
            raise NotAllowed(f"{name} may not {action}.", remedy)

    def _is_run_alive(self, activity: Activity) -> bool:
        return self.hosts.is_run_alive(activity.host, activity.supervisor)

    def _is_process_alive(self, activity: Activity) -> bool:
        if activity.process is None:
            return False
        if activity.host == self.hosts.here:
            return activity.process.alive
        return self._is_run_alive(activity)

    def _teammate_above(self, roster: Roster) -> str | None:
        """The teammate from whose process this one descends, whatever it calls itself."""
        run_members = {each.process: name for name, each in self.activities().items()}
        session_members: dict[Process | None, str] = {}
        for name in roster.members:
            session = self.sessions.recorded(name)
            if session and not session.ended:
                session_members[session.process] = name

        for ancestor in processes.lineage():
            # A model that a run has as its lead counts too, since its tools say what it may decide.
            if ancestor.process and ancestor.process in run_members:
                return run_members[ancestor.process]
            if marked := self.marked_member(ancestor.environment.get(processes.MARK, "")):
                return marked
            team, named = named_by(ancestor.arguments) or ("", "")
            member = named if team == roster.team else session_members.get(ancestor.process)
            if member and member != roster.lead:
                return member
        return None
