"""The tools of a model that a run supervises. It is known by its token, not by its words."""

from collections.abc import Sequence
from typing import Literal, Protocol

from crewpost import backends
from crewpost.errors import BadInput, Conflict, NotAllowed, choices
from crewpost.model import contest, flows
from crewpost.model.jsontext import Record
from crewpost.model.task import UNDER_WAY
from crewpost.runtime.worker.worker import Worker
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.toolbox import Toolbox


class Pool(Protocol):
    """What a lead's tools need of the run's workers."""

    async def spawn(self, name: str, table: Record) -> None: ...

    def find(self, name: str) -> Worker: ...


class MemberToolbox(Toolbox):
    """The tools of a member that does tasks."""

    TOOLS = (*Toolbox.TOOLS, "finish_task", "ask_lead", "submit_plan", "answer_shutdown")

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.context.team.member(worker.name))
        self._worker = worker
        self._context = worker.context

    def finish_task(
        self, outcome: Literal["done", "failed"], reason: str = "", candidate: int = 0
    ) -> str:
        """Declare how your task ended. Your turn's last message is then its result.

        `candidate` is only for a reviewer who was asked to choose one.
        """
        job = self._context.job
        if job is None or job.task is None:
            raise Conflict("You have no task.", "End your turn; one will be sent when it is ready.")
        self._team.supervised.confirm(job.task)
        if outcome == "done":
            self._refuse_early_finish()
        # A number that is no candidate's is refused now, while the model can still correct it.
        contest.choose(job.task, candidate)
        job.declare(is_done=outcome == "done", reason=reason, candidate=candidate)
        return "Noted. Now end your turn with your result as the last message."

    def ask_lead(self, question: str) -> str:
        """Ask the lead what you cannot decide, then end your turn. Your task stays yours."""
        self._send(self._team.roster.overseer_of(self._context.name), question)
        if job := self._context.job:
            job.note_question()
        return "Sent. End your turn; the answer comes as your next message."

    def submit_plan(self, plan: str) -> str:
        """In plan mode: ask for approval of your plan, then end your turn."""
        if self._context.gate.plan_state == flows.WORKING:
            raise Conflict("You are not in plan mode.", "Go on with the work.")
        self._context.gate.submit_plan(plan)
        return "Submitted. End your turn; the answer comes as your next message."

    def answer_shutdown(self, approve: bool, reason: str = "") -> str:
        """When asked to shut down: agree, or say why you must go on."""
        self._context.shutdown.answer(approve=approve, reason=reason)
        return "End your turn now." if approve else "Noted. Go on with your work."

    def postscript(self) -> list[str]:
        return self._context.take_notes()

    async def hook(self, call: Record) -> Record:
        return await self._worker.agent.backend.hook(call)

    def _refuse_early_finish(self) -> None:
        if self._context.gate.plan_state != flows.WORKING:
            raise Conflict(
                "Your task needs an approved plan first.",
                "Call submit_plan unless you have, and end your turn.",
            )

    def _send(self, to: str, text: str) -> list[Receipt]:
        receipts = super()._send(to, text)
        overseer, job = self._team.roster.overseer_of(self._context.name), self._context.job
        if job and any(receipt.to == overseer for receipt in receipts):
            job.note_mail_to_lead(text)
        return receipts


class LeadToolbox(MemberToolbox):
    """The tools of a model that leads."""

    TOOLS = (
        *Toolbox.TOOLS,
        *("finish_task", "answer_shutdown"),
        *("add_task", "retry_task", "spawn", "answer", "interrupt", "stop"),
    )

    def __init__(self, worker: Worker, pool: Pool) -> None:
        super().__init__(worker)
        self._pool = pool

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
        if reviewer and not self._context.spec.worktree:
            raise BadInput("A review needs worktrees.", "Add a task that reviews it instead.")
        if self._context.task and self._context.task.id in after:
            raise BadInput("That is your own task, which ends last.", "Leave it out of `after`.")
        task = self._team.tasks.add(
            subject,
            description,
            after=after,
            group=member or None,
            paths=paths,
            reviewer=reviewer or None,
            by=self._context.name,
        )
        return f"Added task {task.id}."

    def retry_task(self, id: str, description: str = "") -> str:
        """Reopen a failed task, with a better description if you have one."""
        if description and self._team.tasks.get(id).failed:
            self._team.tasks.edit(id, description=description, by=self._context.name)
        self._team.tasks.retry(id, by=self._context.name)
        return "Reopened."

    async def spawn(
        self, name: str, prompt: str = "", backend: str = "", plan: bool = False
    ) -> str:
        """Start a member. backend: claude, codex or gemini. With plan, you review its plans."""
        installed = backends.installed_agents(self._context.run.file.folder)
        own = [kind for kind in installed if backends.find(kind) is self._context.spec.backend]
        backend = backend or next(iter(own + installed), "")
        if backend not in installed:
            raise BadInput(f"{backend!r} is not installed.", choices(backend, installed, "agents"))
        await self._pool.spawn(name, {"backend": backend, "prompt": prompt or None, "plan": plan})
        return f"{name} is starting, and will take ready tasks."

    def answer(self, id: str, approve: bool, feedback: str = "") -> str:
        """Answer the request with this id, such as a plan."""
        request = next((each for each in self._team.requests.open() if each.id == id), None)
        if request and not self._context.spec.answers(request.kind, request.asker):
            raise NotAllowed("Only the user answers this request.", "Leave it, and go on.")
        if approve:
            self._team.requests.approve(id, by=self._context.name)
        else:
            self._team.requests.deny(id, feedback, by=self._context.name)
        return "Answered."

    def interrupt(self, name: str, text: str) -> str:
        """End a member's turn at once, and tell it what to do instead."""
        worker = self._pool.find(name)
        if worker is self._worker:
            raise BadInput("That is you.", "Name a member.")
        self._send(name, text)
        worker.interrupt()
        return "Interrupted."

    def stop(self, name: str, reason: str = "") -> str:
        """Ask a member to leave the team. All stop by themselves when the work is done."""
        if self._pool.find(name) is self._worker:
            raise BadInput("That is you.", "To end the work, call finish_task.")
        self._team.shutdowns.request(name, reason, by=self._context.name)
        return "Asked."

    def _refuse_early_finish(self) -> None:
        tasks = self._team.tasks
        under_way = (t for t in tasks.all() if t.state in UNDER_WAY)
        begun = [task for task in under_way if task.claimant != self._context.name]
        if unfinished := begun + tasks.ready():
            raise Conflict(
                f"Task {unfinished[0].id} is not finished.",
                "See that a member is there to take it, and end your turn. You will be woken.",
            )
