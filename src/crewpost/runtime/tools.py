"""The tools of a model that a run supervises. It is known by its token, not by its words."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Literal

from crewpost import backends
from crewpost.errors import BadInput, Conflict, NotAllowed, choices
from crewpost.model import flows
from crewpost.model.jsontext import Record
from crewpost.model.task import IN_PROGRESS
from crewpost.runtime.worker.worker import Worker
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.toolbox import Toolbox

if TYPE_CHECKING:
    from crewpost.runtime.pool import Crew

ServeTools = Callable[[Mapping[str, Toolbox], Callable[[], None]], AbstractAsyncContextManager[str]]
"""Serves each token's toolbox, calls back for an unknown token, and yields the URL."""


class MemberToolbox(Toolbox):
    TOOLS = (*Toolbox.TOOLS, "finish_task", "ask_lead", "submit_plan", "answer_shutdown")

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.desk.team.member(worker.name))
        self._worker = worker
        self._desk = worker.desk

    def finish_task(self, outcome: Literal["done", "failed"], reason: str = "") -> str:
        """Declare how your task ended. Your turn's last message is then its result."""
        task = self._desk.task
        if task is None:
            raise Conflict("You have no task.", "End your turn; one will be sent when it is ready.")
        self._team.claims.confirm(self._desk.name, task)
        if outcome == "done":
            self._refuse_early_finish()
        self._desk.declared = outcome, reason
        return "Noted. Now end your turn with your result as the last message."

    def ask_lead(self, question: str) -> str:
        """Ask the lead what you cannot decide, then end your turn. Your task stays yours."""
        self._send(self._team.overseer_of(self._desk.name), question)
        self._desk.asked_lead = True
        return "Sent. End your turn; the answer comes as your next message."

    def submit_plan(self, plan: str) -> str:
        """In plan mode: ask for approval of your plan, then end your turn."""
        if self._desk.gate.plan_state == flows.WORKING:
            raise Conflict("You are not in plan mode.", "Go on with the work.")
        self._desk.gate.submit_plan(plan)
        return "Submitted. End your turn; the answer comes as your next message."

    def answer_shutdown(self, approve: bool, reason: str = "") -> str:
        """When asked to shut down: agree, or say why you must go on."""
        self._desk.departure.answer(approve=approve, reason=reason)
        return "End your turn now." if approve else "Noted. Go on with your work."

    def postscript(self) -> list[str]:
        return self._desk.take_notes()

    async def hook(self, call: Record) -> Record:
        return await self._worker.agent.backend.hook(call)

    def _refuse_early_finish(self) -> None:
        if self._desk.gate.plan_state != flows.WORKING:
            raise Conflict(
                "Your task needs an approved plan first.",
                "Call submit_plan unless you have, and end your turn.",
            )

    def _send(self, to: str, text: str) -> list[Receipt]:
        receipts = super()._send(to, text)
        if any(receipt.to == self._team.overseer_of(self._desk.name) for receipt in receipts):
            self._desk.told_lead.append(text)
        return receipts


class LeadToolbox(MemberToolbox):
    TOOLS = (
        *Toolbox.TOOLS,
        *("finish_task", "answer_shutdown"),
        *("add_task", "retry_task", "spawn", "answer", "interrupt", "stop"),
    )

    def __init__(self, worker: Worker, crew: "Crew") -> None:
        super().__init__(worker)
        self._crew = crew

    def add_task(
        self,
        subject: str,
        description: str,
        after: Sequence[str] = (),
        member: str = "",
        paths: Sequence[str] = (),
        reviewer: str = "",
    ) -> str:
        """Add a task, to start after those ids. Its member sees only it and their results.

        Tasks whose `paths` overlap run one after another.
        """
        if reviewer and not self._desk.spec.worktree:
            raise BadInput("A review needs worktrees.", "Add a task that reviews it instead.")
        if self._desk.task and self._desk.task.id in after:
            raise BadInput("That is your own task, which ends last.", "Leave it out of `after`.")
        task = self._team.tasks.add(
            subject,
            description,
            after=after,
            group=member or None,
            paths=paths,
            reviewer=reviewer or None,
            by=self._desk.name,
        )
        return f"Added task {task.id}."

    def retry_task(self, id: str, description: str = "") -> str:
        """Reopen a failed task, with a better description if you have one."""
        if description and self._team.tasks.get(id).failed:
            self._team.tasks.edit(id, description=description, by=self._desk.name)
        self._team.tasks.retry(id, by=self._desk.name)
        return "Reopened."

    def spawn(self, name: str, prompt: str = "", backend: str = "", plan: bool = False) -> str:
        """Start a member. backend: claude, codex or gemini. With plan, you review its plans."""
        installed = backends.installed_agents(self._crew.run.file.folder)
        own = [kind for kind in installed if backends.find(kind) is self._desk.spec.backend]
        backend = backend or next(iter(own + installed), "")
        if backend not in installed:
            raise BadInput(f"{backend!r} is not installed.", choices(backend, installed, "agents"))
        self._crew.spawn(name, {"backend": backend, "prompt": prompt or None, "plan": plan})
        return f"{name} is starting, and will take ready tasks."

    def answer(self, id: str, approve: bool, feedback: str = "") -> str:
        """Answer the request with this id, such as a plan."""
        request = next((each for each in self._team.requests.open() if each.id == id), None)
        if request and not self._desk.spec.answers(request.kind, request.asker):
            raise NotAllowed("Only the person answers this request.", "Leave it, and go on.")
        if approve:
            self._team.requests.approve(id, by=self._desk.name)
        else:
            self._team.requests.deny(id, feedback, by=self._desk.name)
        return "Answered."

    def interrupt(self, name: str, text: str) -> str:
        """End a member's turn at once, and tell it what to do instead."""
        worker = self._crew.find(name)
        if worker is self._worker:
            raise BadInput("That is you.", "Name a member.")
        self._send(name, text)
        worker.interrupt()
        return "Interrupted."

    def stop(self, name: str, reason: str = "") -> str:
        """Ask a member to leave the team. All stop by themselves when the work is done."""
        if self._crew.find(name) is self._worker:
            raise BadInput("That is you.", "To end the work, call finish_task.")
        self._team.shutdowns.request(name, reason, by=self._desk.name)
        return "Asked."

    def _refuse_early_finish(self) -> None:
        tasks = self._team.tasks
        begun = [t for t in tasks.all() if t.status == IN_PROGRESS and t.owner != self._desk.name]
        if unfinished := begun + tasks.ready():
            raise Conflict(
                f"Task {unfinished[0].id} is not finished.",
                "See that a member is there to take it, and end your turn. You will be woken.",
            )
