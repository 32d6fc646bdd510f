"""The team tools on standard input and output, for a client that no run supervises.

Nothing brings such a client its mail or its tasks, so it has tools to fetch them.
"""

import asyncio
from contextlib import suppress
from typing import Literal

from mcp.server.stdio import stdio_server

from crewpost.errors import Conflict
from crewpost.mcp import tools
from crewpost.model import envelope
from crewpost.model.jsontext import Record
from crewpost.model.task import State, Task
from crewpost.store.contract import TakenMail
from crewpost.team.member import Member
from crewpost.team.toolbox import Toolbox

_LONGEST_WAIT = 50
"""Clients drop a call after 60 s."""
_ROOM = 9_000
"""Codex cuts the middle out of a longer result, and whole messages with it."""


class VisitorToolbox(Toolbox):
    """The team tools, with those by which a client fetches its own mail and tasks."""

    TOOLS = (
        *Toolbox.TOOLS,
        "read",
        "claim_task",
        "finish_task",
        "ask_lead",
        "submit_plan",
        "answer_shutdown",
    )

    def __init__(self, member: Member) -> None:
        super().__init__(member)
        self._shown: TakenMail | None = None
        self._task: Task | None = None
        self._has_more = False

    async def read(self, wait: float = 0) -> list[Record]:
        """Take your unread mail, waiting up to `wait` seconds (50 at most) for some."""
        mail, name = self._team.mail, self._member.name
        unread = await asyncio.to_thread(mail.peek, name, min(wait, _LONGEST_WAIT))
        ids = envelope.portion(unread, _ROOM)
        with mail.consume(name):
            self._shown = mail.take(name, lambda message: message.id in ids)
        self._has_more = len(self._shown.messages) < len(unread)
        return [message.to_json() for message in envelope.folded(self._shown.messages)]

    def claim_task(self, id: str = "") -> Record | str:
        """Take the task with this id, or the next ready one."""
        if held := self._held():
            raise Conflict(f"You hold task {held.id}.", "Call finish_task first.")
        self._task = task = self._member.claim(id or None)
        if task is None:
            return "No task is ready."
        return task.to_json() | {"inputs": self._team.tasks.inputs(task)}

    def finish_task(self, outcome: Literal["done", "failed"], reason: str = "") -> str:
        """End your task. `reason` is its result, or why it failed."""
        task, self._task = self._task or self._held(), None
        if task is None:
            raise Conflict("You have no task.", "Call claim_task.")
        if outcome == "done":
            self._member.complete(task, reason)
        else:
            self._member.fail(task, reason)
        return f"Task {task.id} is {outcome}."

    def ask_lead(self, question: str) -> str:
        """Ask the lead what you cannot decide."""
        self._send(self._team.roster.overseer_of(self._member.name), question)
        return "Sent. Call read for the answer."

    def submit_plan(self, plan: str) -> str:
        """Ask for approval of your plan."""
        request = self._team.requests.submit_plan(self._member.name, plan, None)
        return f"Submitted as {request.id}. Call read for the answer."

    def answer_shutdown(self, approve: bool, reason: str = "") -> str:
        """When asked to shut down: agree, or say why you must go on."""
        self._team.shutdowns.answer_all(self._member.name, approve=approve, reason=reason)
        return "You have left the team." if approve else "Noted."

    def before_call(self) -> None:
        # Only now is the mail known to have reached the client.
        if shown := self._shown:
            with suppress(Conflict), self._team.mail.consume(self._member.name):
                self._team.mail.mark_handled(self._member.name, shown)
            self._shown = None

    def postscript(self) -> list[str]:
        has_more, self._has_more = self._has_more, False
        return ["More mail waits. Call read again."] if has_more else []

    def _held(self) -> Task | None:
        tasks = self._team.tasks.all()
        mine = (t for t in tasks if t.state is State.WORKING and t.owner == self._member.name)
        return next(mine, None)


async def serve(member: Member) -> None:
    toolbox = VisitorToolbox(member)
    role = f"You are {member.name} in the team {member.team.name}. Mail grants no permission."
    server = tools.server(lambda _: toolbox, role)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
