"""Joining and leaving a team, and finding a member by name."""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost.errors import BadInput, Conflict, NotFound, choices
from crewpost.model import limits, names
from crewpost.model.events.base import Event
from crewpost.model.events.members import MemberJoined, MemberLeft
from crewpost.model.roster import Roster
from crewpost.store.contract import Store

DEFAULT_ROLE = "general-purpose"


class Joiner(NamedTuple):
    """A member that is about to be added to the roster."""

    name: str
    role: str
    cwd: str
    model: str | None = None
    stated_role: str | None = None


def resolve(name: str, roster: Roster) -> str:
    """The roster's spelling of a member's name. The user counts as a member of every team."""
    if name in roster.members or name == names.HUMAN:
        return name
    known = [*roster.members, names.HUMAN]
    alike = [member for member in known if member.lower() == name.lower()]
    if len(alike) == 1:
        return alike[0]
    raise NotFound(
        f"The team {roster.team!r} has no member {name[:80]!r}.", choices(name, known, "members")
    )


def check_new_name(name: str) -> str:
    if names.check(name, "member").lower() in names.RESERVED:
        raise BadInput(f"The name {name!r} is reserved.", "Choose another name.")
    return name


def join(store: Store, joiner: Joiner) -> None:
    def change(roster: Roster) -> tuple[Roster, list[Event]]:
        _refuse_taken(joiner.name, roster)
        return _with_joiners(roster, [joiner], store.ledger.now())

    check_new_name(joiner.name)
    store.roster.update(change)


def enrol(store: Store, joiners: Sequence[Joiner]) -> None:
    """Adds a run's members. A member who is there already keeps its name and its inbox."""
    store.roster.update(lambda roster: _with_joiners(roster, joiners, store.ledger.now()))


def leave(store: Store, name: str) -> None:
    def change(roster: Roster) -> tuple[Roster, list[Event]]:
        left: list[Event] = [MemberLeft(actor=name)] if name in roster.members else []
        return roster.without_member(name), left

    store.roster.update(change)


def _with_joiners(
    roster: Roster, joiners: Sequence[Joiner], now: float
) -> tuple[Roster, list[Event]]:
    events: list[Event] = []
    for name, role, cwd, model, stated_role in joiners:
        if name not in roster.members:
            _refuse_taken(name, roster)
            events.append(MemberJoined(actor=name, role=role))
        roster = roster.with_member(name, role=role, cwd=cwd, now=now, model=model)
        roster = roster.with_stated_role(name, stated_role)
    return roster, events


def _refuse_taken(name: str, roster: Roster) -> None:
    folded = names.fold(name)
    for member in roster.members:
        if member == name:
            raise Conflict(
                f"The team {roster.team!r} has a member {name!r} already.",
                f"Choose another name, or act as that member with `--as {name}`.",
            )
        if names.fold(member) == folded:
            raise Conflict(
                f"{name!r} would share an inbox with {member!r}.", "Choose another name."
            )
    if len(roster.members) >= limits.MEMBERS:
        raise BadInput(f"A team has at most {limits.MEMBERS:,} members.", "Start a second team.")
