"""What a model can do to its team.

Each name in `TOOLS` is a method. Its docstring and signature are what the model is shown, so every
word of them costs every member tokens.
"""

from typing import ClassVar

from crewpost.model.jsontext import Record
from crewpost.team import overview
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.member import Member


class Toolbox:
    """The tools that every model has."""

    TOOLS: ClassVar[tuple[str, ...]] = ("send", "roster", "board", "notes")
    READ_ONLY = ("roster", "board")

    def __init__(self, member: Member) -> None:
        self._member = member
        self._team = member.team

    def send(self, to: str, text: str) -> str:
        """Mail a teammate by name, or all with "*". A reply comes as a later message."""
        offline = [receipt.to for receipt in self._send(to, text) if receipt.offline]
        if offline:
            return f"The mail waits for these, who are not running: {', '.join(offline)}."
        return "Sent."

    def roster(self) -> str:
        """List the team's members and what each is doing."""
        return overview.of_members(self._team)

    def board(self, id: str = "") -> str:
        """List the team's tasks. With an id, show that task and its result."""
        return overview.of_task(self._team, id) if id else overview.of_board(self._team)

    def notes(self, add: str = "", replaces: int = 0) -> str:
        """List the decisions that every member is told. Can add one, or replace one by number."""
        if add or replaces:
            self._team.notes.add(add, replaces=replaces or None, by=self._member.name)
        lines = [f"Note {note.id}, by {note.by}: {note.text}" for note in self._team.notes.all()]
        return "\n".join(lines) or "The team has no notes."

    def before_call(self) -> None:
        """The model has called a tool, so it has seen the results of those before."""

    def postscript(self) -> list[str]:
        """What else to tell the model along with a tool's result."""
        return []

    async def hook(self, call: Record) -> Record:
        """A call from the agent's program, not from its model."""
        return {}

    def _send(self, to: str, text: str) -> list[Receipt]:
        return self._member.broadcast(text) if to == "*" else [self._member.send(to, text)]
