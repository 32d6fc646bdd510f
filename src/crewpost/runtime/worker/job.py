"""One piece of work for a member, and the ways in which it can fail."""

from typing import NamedTuple

from crewpost.backends.base import TurnFailed
from crewpost.model.attempt import Outcome
from crewpost.model.task import Task
from crewpost.team.mail.mailbox import TakenMail


class Setback(TurnFailed):
    """The attempt has not finished its task. The text says why."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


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
        self.declaration: Declaration | None = None
        self.has_asked_lead = False
        """The model has asked the lead a question in this turn."""
        self.sent_to_lead: list[str] = []

    def declare(self, *, is_done: bool, reason: str, candidate: int = 0) -> None:
        self.declaration = Declaration(is_done, reason, candidate)

    def withdraw_declaration(self) -> None:
        self.declaration = None

    def begin_turn(self) -> None:
        self.has_asked_lead = False

    def note_mail_to_lead(self, text: str) -> None:
        self.sent_to_lead.append(text)

    def note_question(self) -> None:
        self.has_asked_lead = True
