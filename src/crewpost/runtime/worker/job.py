"""One piece of work for a member, and the ways in which it can fail."""

from typing import NamedTuple

from crewpost.backends.base import Review, TurnFailed
from crewpost.model.attempt import Outcome
from crewpost.model.causes import Cause
from crewpost.model.task import Task
from crewpost.team.mail.mailbox import TakenMail


class Setback(TurnFailed):
    """The attempt has not finished its task. The text says why."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


class TaskRefused(Setback):
    """The model works, but refuses a conversation as soon as that holds this job."""

    def __init__(self, reason: str) -> None:
        super().__init__(Outcome.AGENT_FAILED, f"A new conversation failed as well: {reason}")


class MemberFailed(Exception):
    """The member cannot go on, and its task is not to blame."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Declaration(NamedTuple):
    """How a model says that its task has ended."""

    is_done: bool
    reason: str
    candidate: int = 0
    """A reviewer's choice among the task's candidates."""


class Job:
    """An attempt at a task, a review of one, or an answer to mail."""

    def __init__(self, task: Task | None, mail: TakenMail) -> None:
        self.task = task
        """The task as its claim returned it. None for mail."""
        self.mail = mail
        self.review: Review | None = None
        self.opening_notes: list[str] = []
        """What the member was told along with the task. A new conversation is told it again."""
        self.declaration: Declaration | None = None
        self.has_asked_lead = False
        """The model has asked the lead a question in this turn."""
        self.has_worked = False
        """The model has called a tool in this turn that is not for mail."""
        self.sent_to_lead: list[str] = []

    def declare(self, *, is_done: bool, reason: str, candidate: int = 0) -> None:
        self.declaration = Declaration(is_done, reason, candidate)

    def withdraw_declaration(self) -> None:
        self.declaration = None

    def begin_turn(self) -> None:
        self.has_asked_lead = False
        self.has_worked = False

    def note_mail_to_lead(self, text: str) -> None:
        self.sent_to_lead.append(text)

    def note_question(self) -> None:
        self.has_asked_lead = True
