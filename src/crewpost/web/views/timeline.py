"""Who worked when: a bar for each of the latest attempts."""

from typing import NamedTuple

from crewpost.model.attempt import Attempt
from crewpost.model.records import MemberState
from crewpost.web.rendering import View
from crewpost.web.views.members import natural_order
from crewpost.web.views.visit import Visit

_GONE = MemberState.DEAD, MemberState.STOPPED, MemberState.FAILED


class Bar(NamedTuple):
    """One attempt. `left` and `width` are percentages of the time that is shown."""

    attempt: Attempt
    label: str
    state: str
    seconds: float
    left: float = 0
    width: float = 0


def fragment(visit: Visit) -> View:
    live, now = visit.live, visit.team.now()
    with live.mutex:
        attempts = [attempt for own in live.recent.attempts.values() for attempt in own]
        labels = {a.task: t.label for a in attempts if (t := live.board.tasks.get(a.task))}
    bars = [_bar(visit, attempt, labels.get(attempt.task), now) for attempt in attempts]
    first = min((bar.attempt.started for bar in bars), default=now)
    last = max((bar.attempt.started + bar.seconds for bar in bars), default=now)
    scale = 100 / max(last - first, 1)
    lanes: dict[str, list[Bar]] = {}
    for bar in sorted(bars, key=lambda bar: natural_order(bar.attempt.member)):
        left, width = (bar.attempt.started - first) * scale, bar.seconds * scale
        placed = bar._replace(left=round(left, 2), width=round(max(width, 0.3), 2))
        lanes.setdefault(bar.attempt.member, []).append(placed)
    return View("parts/timeline", {"lanes": lanes, "first": first, "last": last})


def _bar(visit: Visit, attempt: Attempt, label: str | None, now: float) -> Bar:
    state, end = str(attempt.outcome or "running"), attempt.ended
    if end is None:
        member = visit.live.survey.members.get(attempt.member)
        if member and member["state"] not in _GONE:
            end = now
        else:
            # The attempt lasted until the last sign of life from its member's run.
            host = member["host"] if member else None
            state, end = "interrupted", visit.team.hosts.heartbeat(host or "").at
    return Bar(attempt, label or f"#{attempt.task}", state, max(end - attempt.started, 0))
