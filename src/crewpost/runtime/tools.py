"""The tools of a model that a run supervises. Its token, and not its words, says who calls."""

from typing import Literal

from crewpost.errors import Conflict
from crewpost.model import contest, flows
from crewpost.model.jsontext import Record
from crewpost.model.task import State
from crewpost.runtime.worker.worker import Worker
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.toolbox import Toolbox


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
        """Say how your task or review ended, and if it failed, why. Then end your turn.

        candidate: only for a reviewer who was asked to choose one.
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
        if job.task.state is State.REVIEWING:
            return "Noted. Now end your turn."
        return "Noted. Now end your turn, with your result as the last message."

    def ask_lead(self, question: str) -> str:
        """Ask about what you cannot decide, then end your turn. Your task stays yours."""
        self._send(self._team.roster.overseer_of(self._context.name), question)
        if self._context.job:
            self._context.job.note_question()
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
