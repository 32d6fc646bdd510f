"""The page of all members, and the page of one."""

import re
from typing import NamedTuple

from crewpost.errors import NotFound
from crewpost.model.events.base import LogEntry
from crewpost.model.jsontext import Record
from crewpost.model.records import MemberState
from crewpost.model.task import Task
from crewpost.team.membership import DEFAULT_ROLE
from crewpost.web.live.survey import Survey
from crewpost.web.live.team import LiveTeam
from crewpost.web.rendering import View
from crewpost.web.views import requests, transcript
from crewpost.web.views.visit import Visit

_BY_URGENCY = (
    *(MemberState.WAITING, MemberState.FAILED, MemberState.STALLED, MemberState.DEAD),
    *(MemberState.RESTING, MemberState.BUSY),
)


class Row(NamedTuple):
    """A member as a list shows it."""

    member: Record
    """Its part of the team's status."""
    tasks: list[Task]
    last_step: LogEntry | None

    @property
    def facts(self) -> list[str]:
        """What tells the member from others, beside its name."""
        member = self.member
        role = None if member["role"] in (DEFAULT_ROLE, member["name"]) else member["role"]
        host = f"on {member['host']}" if member["host"] else None
        return [fact for fact in (role, member["model"], host) if fact]


def natural_order(name: str) -> list[tuple[str, int]]:
    """Puts `builder-2` before `builder-10`."""
    parts = re.findall(r"([^0-9]*)([0-9]{0,9})", name.casefold())
    return [(letters, int(digits or 0)) for letters, digits in parts]


def most_urgent(survey: Survey, most: int) -> list[Record]:
    """The members that are most worth a look. They keep their order by name while they work."""

    def urgency(member: Record) -> int:
        state = member["state"]
        return _BY_URGENCY.index(state) if state in _BY_URGENCY else len(_BY_URGENCY)

    return sorted(_by_name(survey.status["members"]), key=urgency)[:most]


def rows(live: LiveTeam, members: list[Record]) -> list[Row]:
    tasks, last_steps = live.board.tasks, live.recent.last_steps
    return [
        Row(
            member,
            [tasks[i] for i in member["tasks"] if i in tasks],
            last_steps.get(member["name"]),
        )
        for member in _by_name(members)
    ]


def page(visit: Visit) -> View:
    live = visit.live
    with live.mutex:
        members = rows(live, live.survey.status["members"])
    return View("pages/members", {"members": members, "timeline_version": live.revision})


def one(visit: Visit) -> View:
    live, name = visit.live, visit.text("member")
    survey = live.survey
    steps = transcript.of_member(visit, name, before=None)
    former = {member["name"]: member for member in survey.status["former_members"]}
    if not (name in survey.members or name in former or steps.items or visit.is_refresh):
        raise NotFound(f"{visit.team.name} has no member {name[:80]!r}.")
    with live.mutex:
        [row] = rows(live, [survey.members[name]]) if name in survey.members else [None]
    facts = {
        "name": name,
        "row": row,
        "used": (survey.members.get(name) or former.get(name) or {}).get("usage"),
        "is_supervised": visit.team.presence.is_supervised(name),
        "steps": steps,
        "cards": requests.cards(visit, [each for each in survey.requests if each.asker == name]),
        "ended": [each for each in requests.latest_ended(live) if each.asker == name],
    }
    return View("pages/member", facts)


def _by_name(members: list[Record]) -> list[Record]:
    return sorted(members, key=lambda member: natural_order(member["name"]))
