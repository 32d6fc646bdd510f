"""What a model member can do to its team. The member is fixed by its token, not by its words."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager

from crewpost.errors import Conflict
from crewpost.protocol import graph
from crewpost.protocol.jsontext import Record
from crewpost.protocol.task import COMPLETED
from crewpost.runtime.desk import Desk
from crewpost.team.board import excerpt

_MOST_LISTED = 200


class Toolbox:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._team = desk.team

    def send(self, to: str, text: str) -> str:
        member = self._team.member(self._desk.name)
        receipts = member.broadcast(text) if to == "*" else [member.send(to, text)]
        if any(receipt.to == self._team.roster.lead for receipt in receipts):
            self._desk.told_lead.append(text)
        offline = [receipt.to for receipt in receipts if receipt.offline]
        return f"Queued, but not running: {', '.join(offline)}." if offline else "Sent."

    def roster(self) -> list[Record]:
        members = self._team.status()["members"]
        return [{key: m[key] for key in ("name", "role", "state", "tasks")} for m in members]

    def tasks(self) -> list[Record]:
        board = self._team.tasks.snapshot()
        shown = sorted(
            (t for t in board.values() if not t.hidden), key=lambda t: t.status == COMPLETED
        )
        return [
            {
                "id": task.id,
                "subject": excerpt(task.subject, 200),
                "state": graph.state(task, board.get),
                "owner": None if task.failed else task.owner,
                "after": task.blocked_by,
            }
            for task in shown[:_MOST_LISTED]
        ] + [{"more": len(shown) - _MOST_LISTED}] * (len(shown) > _MOST_LISTED)

    def task(self, task_id: str) -> Record:
        return self._team.tasks.get(task_id).to_json()

    def finish_task(self, outcome: str, reason: str) -> str:
        task = self._desk.task
        if task is None:
            raise Conflict("You have no task.", "End your turn; one will be sent when it is ready.")
        self._team.claims.confirm(self._desk.name, task)
        self._desk.declared = outcome, reason
        return "Noted. Now end your turn with your result as the last message."


ServeTools = Callable[[Mapping[str, Toolbox]], AbstractAsyncContextManager[str]]
"""Serves each token's toolbox, and yields the URL."""
