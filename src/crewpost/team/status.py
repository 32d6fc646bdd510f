"""A team at a glance. Looking changes no team file."""

from collections import Counter

from crewpost.model import contest, graph, stamps, usage
from crewpost.model.causes import Cause
from crewpost.model.jsontext import Record
from crewpost.model.records import MemberState
from crewpost.model.roster import Roster
from crewpost.model.task import State, Status
from crewpost.team.permissions.requests import Request
from crewpost.team.services import TeamServices

_COUNTED = (Status.PENDING, Status.IN_PROGRESS, Status.COMPLETED)


def of(team: TeamServices) -> Record:
    team.presence.sessions.discover(team.roster)
    roster, tasks, requests = team.roster, team.tasks.by_id(), team.requests.open()
    shown = [task for task in tasks.values() if not task.hidden]
    counts = Counter(task.status for task in shown if task.state is not State.CANCELLED)
    working: dict[str, list[str]] = {}
    for task in contest.all_parts(shown):
        if task.claimant:
            working.setdefault(task.claimant, []).append(task.id)
    pending = [task for task in shown if task.state is State.PENDING]
    blockers = {task.id: graph.open_blockers(task, tasks.get) for task in pending}
    unread = team.mail.unread()
    missing_roster = team.store.missing_roster()
    return {
        "team": roster.team,
        "members": [
            _member(team, name, roster, working.get(name, []), requests)
            for name in sorted(roster.members)
        ],
        "former_members": [
            {"name": name, "usage": usage.as_json(activity.usage)}
            for name, activity in sorted(team.presence.activities().items())
            if name not in roster.members
        ],
        # The caps are held against this total, so it includes members who have left.
        "usage": usage.as_json(team.spending.total()),
        "unread": {name: len(mail) for name, mail in unread.items() if mail is not None},
        "unreadable_inboxes": [name for name, mail in unread.items() if mail is None],
        "tasks": {status.value: counts[status] for status in _COUNTED},
        "ready": [task.id for task in graph.ready(tasks)],
        "blocked": {task_id: found for task_id, found in blockers.items() if found},
        "failed": [task.id for task in shown if task.failed],
        "cancelled": [task.id for task in shown if task.state is State.CANCELLED],
        "in_review": [task.id for task in shown if task.state in (State.REVIEW, State.REVIEWING)],
        "queue": team.merge_queue.status(tasks),
        "unreadable": [task.id for task in shown if task.state is State.UNREADABLE],
        "damaged": team.store.damaged(),
        "warning": f"{missing_roster.text} {missing_roster.remedy}" if missing_roster else None,
        "requests": [request.to_json() for request in requests],
        "running": bool(team.hosts.running()),
        "last_run": last_run_outcome(team),
    }


def last_run_outcome(team: TeamServices) -> Record | None:
    """How the latest run ended. None while a run is going on, or if there has been none."""
    run = team.hosts.latest_run()
    if run is None or team.hosts.running():
        return None
    cause, reason = run.stop_cause, run.stop_reason
    if not run.ended:
        cause, reason = Cause.KILLED, "The run was killed, or its machine went down."
    return {"started": stamps.iso(run.at), "cause": cause, "reason": reason}


def _member(
    team: TeamServices, name: str, roster: Roster, tasks: list[str], requests: list[Request]
) -> Record:
    state, activity = team.presence.state(name, roster), team.presence.activity(name)
    since = activity.since if activity and activity.state == state else None
    detail = activity.detail if activity else None
    live = (MemberState.IDLE, MemberState.BUSY, MemberState.STARTING)
    stall = team.presence.stall(activity) if activity and state in live else None
    asked = [] if stall else [request for request in requests if request.asker == name]
    if stall:
        state, detail = MemberState.STALLED, stall
    elif asked:
        state, since = MemberState.WAITING, asked[0].opened
    elif state == MemberState.UNKNOWN and team.presence.is_listening(name):
        run = team.hosts.latest_run()
        is_in_run = run is not None and name in run.members
        state = MemberState.STARTING if is_in_run and team.hosts.running() else MemberState.IDLE
    current = activity if activity and activity.state == state else None
    return {
        "name": name,
        "state": state.value,
        "since": stamps.iso(since) if since else None,
        "role": roster.role(name),
        "color": roster.color(name),
        "model": roster.members[name].get("model"),
        "host": activity.host if activity and activity.host else None,
        "confinement": activity.confinement if activity else None,
        "tasks": tasks,
        "requests": [request.id for request in asked],
        "detail": detail,
        "cause": current.cause if current else None,
        "until": stamps.iso(current.until) if current and current.until else None,
        "usage": usage.as_json(activity.usage) if activity else None,
    }
