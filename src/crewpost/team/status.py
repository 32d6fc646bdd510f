"""A team at a glance. Looking changes no team file."""

from collections import Counter
from typing import TYPE_CHECKING

from crewpost.model import graph, stamps
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.model.task import COMPLETED, IN_PROGRESS, PENDING
from crewpost.team.liveness import presence
from crewpost.team.permissions.requests import Request

if TYPE_CHECKING:
    from crewpost.team.team import Team


_STATUSES = (PENDING, IN_PROGRESS, COMPLETED)


def of(team: "Team") -> Record:
    team.presence.sessions.discover(team.roster)
    roster, tasks, requests = team.roster, team.tasks.by_id(), team.requests.open()
    shown = [task for task in tasks.values() if not task.hidden]
    counts = Counter(task.status for task in shown)
    working: dict[str | None, list[str]] = {}
    for task in shown:
        if task.status == IN_PROGRESS:
            working.setdefault(task.owner, []).append(task.id)
    unread = team.mail.unread()
    missing_roster = team.store.missing_roster()
    return {
        "team": roster.team,
        "members": [
            _member(team, name, roster, working.get(name, []), requests)
            for name in sorted(roster.members)
        ],
        "former_members": [
            {"name": name, "usage": activity.usage}
            for name, activity in sorted(team.presence.activities().items())
            if name not in roster.members
        ],
        # The total that the caps are held against, so it includes members who have left.
        "usage": team.store.ledger.fact("spent"),
        "unread": {name: len(mail) for name, mail in unread.items() if mail is not None},
        "unreadable_inboxes": [name for name, mail in unread.items() if mail is None],
        "tasks": {status: counts[status] for status in _STATUSES},
        "ready": [task.id for task in graph.ready(tasks)],
        "blocked": {
            task.id: blockers
            for task in shown
            if task.status == PENDING and (blockers := graph.open_blockers(task, tasks.get))
        },
        "failed": [task.id for task in shown if task.failed],
        "unreadable": [task.id for task in shown if task.status not in _STATUSES],
        "damaged": team.store.damaged(),
        "warning": f"{missing_roster.text} {missing_roster.remedy}" if missing_roster else None,
        "requests": [request.to_json() for request in requests],
        "running": bool(team.hosts.running()),
    }


def _member(
    team: "Team", name: str, roster: Roster, tasks: list[str], requests: list[Request]
) -> Record:
    state, activity = team.presence.state(name, roster), team.presence.activity(name)
    asked = []
    since = activity.since if activity and activity.state == state else None
    detail = activity and activity.detail
    live = (presence.IDLE, presence.BUSY, presence.STARTING)
    if activity and state in live and (stall := team.presence.stall(activity)):
        state, detail = presence.STALLED, stall
    elif asked := [request for request in requests if request.asker == name]:
        state, since = presence.WAITING, asked[0].opened
    elif state == presence.UNKNOWN and team.presence.is_listening(name):
        hired = name in team.hosts.latest_run().get("members", ())
        state = presence.STARTING if hired and team.hosts.running() else presence.IDLE
    return {
        "name": name,
        "state": state,
        "since": since and stamps.iso(since),
        "role": roster.role(name),
        "color": roster.color(name),
        "model": roster.members[name].get("model"),
        "host": (activity and activity.host) or None,
        "tasks": tasks,
        "requests": [request.id for request in asked],
        "detail": detail,
        "usage": activity and activity.usage,
    }
