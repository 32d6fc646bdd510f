"""What a model can do to its team.

Each name in `TOOLS` is a method. Its docstring and signature are what the model is shown, so every
word of them costs every member tokens.
"""

from typing import ClassVar

from crewpost.model import graph
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt
from crewpost.team import status
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.member import Member

_MOST_LISTED = 200


class Toolbox:
    TOOLS: ClassVar[tuple[str, ...]] = ("send", "roster", "board", "notes")
    READ_ONLY = ("roster", "board")

    def __init__(self, member: Member) -> None:
        self._member = member
        self._team = member.team

    def send(self, to: str, text: str) -> str:
        """Mail a teammate by name, or all with "*". A reply comes as a later message."""
        offline = [receipt.to for receipt in self._send(to, text) if receipt.offline]
        return f"Queued, but not running: {', '.join(offline)}." if offline else "Sent."

    def roster(self) -> list[Record]:
        """List the members and what each is doing."""
        members = status.of(self._team)["members"]
        return [{key: m[key] for key in ("name", "role", "state", "tasks")} for m in members]

    def board(self, id: str = "") -> Record | list[Record]:
        """List the tasks, or show the one with this id, with its result."""
        if id:
            return self._team.tasks.get(id).to_json()
        board = self._team.tasks.by_id()
        shown = sorted((t for t in board.values() if not t.hidden), key=lambda t: t.completed)
        return [
            {
                "id": task.id,
                "subject": excerpt(task.subject, 200),
                "state": graph.standing(task, board.get),
                "owner": task.member,
                "after": task.blocked_by,
            }
            for task in shown[:_MOST_LISTED]
        ] + [{"more": len(shown) - _MOST_LISTED}] * (len(shown) > _MOST_LISTED)

    def notes(self, add: str = "", replaces: int = 0) -> list[Record]:
        """List the team's decisions, after adding one, perhaps in place of the one with that id."""
        if add or replaces:
            self._team.notes.add(add, replaces=replaces or None, by=self._member.name)
        return [
            {"id": note.id, "by": note.by, "text": note.text} for note in self._team.notes.all()
        ]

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
