"""A team's `config.json`. The record is kept whole, so fields that others wrote survive."""

from functools import cached_property

from crewpost.model import colors, names
from crewpost.model.jsontext import Record

_NATIVE_BACKENDS = ("in-process", "tmux", "iterm2")


OUR_PANE = "crewpostPane"
"""Marks a Claude Code in a tmux pane that crewpost opened, and not the lead."""
_STATED_ROLE = "crewpostRole"
"""A run's member keeps its group's name as its `agentType`, so its role has a field of its own."""


class Roster:
    """The members of a team. A change gives a new roster, and leaves this one as it is."""

    def __init__(self, record: Record, fallback_name: str) -> None:
        self.record = record
        self.team = str(record.get("name") or record.get("teamName") or fallback_name)

    @classmethod
    def new(cls, team: str, *, description: str, cwd: str, now: float) -> "Roster":
        record = {
            "name": team,
            "description": description,
            "createdAt": int(now * 1000),
            "leadAgentId": f"{names.LEAD}@{team}",
            "members": [],
        }
        return cls(record, team).with_member(names.LEAD, role=names.LEAD, cwd=cwd, now=now)

    @cached_property
    def members(self) -> dict[str, Record]:
        return {_name_of(row): row for row in self._rows if _name_of(row)}

    @cached_property
    def lead(self) -> str:
        return str(self.record.get("leadAgentId") or names.LEAD).partition("@")[0]

    @property
    def created_at(self) -> int:
        """Milliseconds since the epoch, or 0 if the record does not say."""
        created = self.record.get("createdAt")
        return int(created) if isinstance(created, int | float) else 0

    @property
    def made_by_claude_code(self) -> bool:
        return bool(self.lead_session)

    @property
    def lead_session(self) -> str | None:
        return str(self.record.get("leadSessionId") or "") or None

    @property
    def lead_polls(self) -> bool:
        """Whether a lead that made the team reads its inbox.

        The versions that record their process do so only while they have a teammate of their own.
        """
        teammates = (name for name in self.members if name != self.lead)
        own = (name for name in teammates if not self.members[name].get(OUR_PANE))
        return "leadProcess" not in self.record or any(map(self.is_native, own))

    @property
    def folder(self) -> str | None:
        """Where the lead works."""
        return str(self.members.get(self.lead, {}).get("cwd") or "") or None

    def leads(self, name: str) -> bool:
        """Whether `name` has the lead's authority. The user always has."""
        return name in (self.lead, names.HUMAN)

    def overseer_of(self, name: str) -> str:
        """Whom a member reports to. That is the lead, and the lead reports to the user."""
        return self.lead if self.lead != name and self.lead in self.members else names.HUMAN

    def joined(self, name: str) -> float:
        """What is known of the name from before this time is about another member."""
        stated = self.members.get(name, {}).get("joinedAt")
        return stated / 1000 if isinstance(stated, int | float) else 0

    def role(self, name: str) -> str | None:
        return self.stated_role(name) or self.members.get(name, {}).get("agentType")

    def stated_role(self, name: str) -> str | None:
        """The role that a member of a run was given. Such a member takes only what is for it."""
        return self.members.get(name, {}).get(_STATED_ROLE)

    def is_called(self, member: str, name: str) -> bool:
        """Whether this is the member's own name, its group's or its role's."""
        row = self.members.get(member, {})
        return name in (member, row.get("agentType"), row.get(_STATED_ROLE))

    def members_called(self, name: str) -> list[str]:
        return [member for member in self.members if self.is_called(member, name)]

    def color(self, name: str) -> str | None:
        return colors.known(self.members.get(name, {}).get("color"))

    def is_native(self, name: str) -> bool:
        """Whether Claude Code itself runs this member."""
        if name == self.lead and self.made_by_claude_code:
            return True
        return self.members.get(name, {}).get("backendType") in _NATIVE_BACKENDS

    def with_member(
        self, name: str, *, role: str, cwd: str, now: float, model: str | None = None
    ) -> "Roster":
        """Adds a member, or brings the member of that name up to date."""
        details = {"agentType": role, "cwd": cwd} | ({"model": model} if model else {})
        # As in Claude Code, every member but the lead has a colour.
        if name != self.lead and "color" not in self.members.get(name, {}):
            details["color"] = colors.least_used(map(self.color, self.members))
        if name in self.members:
            # Whatever ran under this name before, it is not Claude Code's own teammate now.
            ended = {"backendType": "crewpost"} if self.is_native(name) else {}
            return self.with_fields(name, **details, **ended)
        row = {
            "agentId": f"{name}@{self.team}",
            "name": name,
            **details,
            "joinedAt": int(now * 1000),
            "tmuxPaneId": "",
            "subscriptions": [],
        }
        return self._with_rows([*self._rows, row])

    def with_stated_role(self, name: str, role: str | None) -> "Roster":
        if role == self.stated_role(name):
            return self
        return self.with_fields(name, **{_STATED_ROLE: role})

    def with_fields(self, name: str, /, **fields: object) -> "Roster":
        return self._with_rows(
            [row | fields if _name_of(row) == name else row for row in self._rows]
        )

    def without_member(self, name: str) -> "Roster":
        return self._with_rows([row for row in self._rows if _name_of(row) != name])

    @property
    def _rows(self) -> list[Record]:
        rows = self.record.get("members")
        return rows if isinstance(rows, list) else []

    def _with_rows(self, rows: list[Record]) -> "Roster":
        return Roster(self.record | {"members": rows}, self.team)


def _name_of(row: object) -> str:
    if not isinstance(row, dict):
        return ""
    return str(row.get("name") or str(row.get("agentId") or "").partition("@")[0])
