"""The parts of one team, wired together. `Team` adds the ways to open a team and to act in it."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from crewpost.errors import BadInput, NotFound, StoreError
from crewpost.model import envelope, names
from crewpost.model.envelope import Message
from crewpost.model.roster import Roster
from crewpost.store.contract import Store
from crewpost.store.selection import backend_from_environment
from crewpost.team import choosing, membership
from crewpost.team.history.log import History
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail

# These are imported on first use, so that a command that sends mail does not pay for them.
if TYPE_CHECKING:
    from crewpost.team.history.transcripts import Transcripts
    from crewpost.team.liveness.control import Control
    from crewpost.team.mail.escalation import Escalation
    from crewpost.team.mail.receipts import Receipts
    from crewpost.team.notes import Notes
    from crewpost.team.permissions.requests import Requests
    from crewpost.team.shutdowns import Shutdowns
    from crewpost.team.spending import Spending
    from crewpost.team.tasks.attempts import Attempts
    from crewpost.team.tasks.board import Board
    from crewpost.team.tasks.claims import Claims
    from crewpost.team.tasks.merge_queue import StoredQueue
    from crewpost.team.tasks.rejections import Rejections
    from crewpost.team.tasks.supervised import SupervisedTasks


class TeamServices:
    """A team's roster, mail, board and log. They are safe across threads, and after a fork."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.name = store.roster.read().team
        self.history = History(store.ledger)
        self.presence = Presence(store)
        self.hosts = self.presence.hosts
        self.mail = Mail(store, self.presence, self._apply_payloads)

    @property
    def roster(self) -> Roster:
        return self.store.roster.read()

    def now(self) -> float:
        """The clock that all hosts of the team share."""
        return self.store.ledger.now()

    @cached_property
    def tasks(self) -> "Board":
        from crewpost.team.tasks.board import Board

        return Board(self.store, self.mail, self.presence, self.attempts)

    @cached_property
    def attempts(self) -> "Attempts":
        from crewpost.team.tasks.attempts import Attempts

        return Attempts(self.store.ledger)

    @cached_property
    def transcripts(self) -> "Transcripts":
        from crewpost.team.history.transcripts import Transcripts

        return Transcripts(self.store.ledger)

    @cached_property
    def claims(self) -> "Claims":
        from crewpost.team.tasks.claims import Claims

        return Claims(self.store, self.tasks, self.mail, self.presence)

    @cached_property
    def supervised(self) -> "SupervisedTasks":
        from crewpost.team.tasks.supervised import SupervisedTasks

        return SupervisedTasks(self.store, self.tasks, self.claims, self.mail)

    @cached_property
    def merge_queue(self) -> "StoredQueue":
        from crewpost.team.tasks.merge_queue import StoredQueue

        return StoredQueue(self.store, self.tasks, self.mail, self.hosts)

    @cached_property
    def rejections(self) -> "Rejections":
        from crewpost.team.tasks.rejections import Rejections

        return Rejections(self.tasks)

    @cached_property
    def requests(self) -> "Requests":
        from crewpost.team.permissions.requests import Requests

        return Requests(self.store, self.mail, self.presence)

    @cached_property
    def shutdowns(self) -> "Shutdowns":
        from crewpost.team.shutdowns import Shutdowns

        parts = self.mail, self.presence, self.tasks, self.claims, self.requests
        return Shutdowns(self.store, *parts)

    @cached_property
    def control(self) -> "Control":
        from crewpost.team.liveness.control import Control

        return Control(self.store, self.presence)

    @cached_property
    def receipts(self) -> "Receipts":
        from crewpost.team.mail.receipts import Receipts

        return Receipts(self.mail, self.history, self.presence, _mail_of_team)

    @cached_property
    def escalation(self) -> "Escalation":
        from crewpost.team.mail.escalation import Escalation

        return Escalation(self.mail, self.receipts)

    @cached_property
    def notes(self) -> "Notes":
        from crewpost.team.notes import Notes

        return Notes(self.store.ledger)

    @cached_property
    def spending(self) -> "Spending":
        from crewpost.team.spending import Spending

        return Spending(self.store.ledger)

    @property
    def log_folder(self) -> str:
        """A private folder on this machine for what members' programs write."""
        return self.store.log_folder

    def log_of(self, name: str) -> str:
        """The file that holds a supervised member's standard error. It may not exist yet."""
        os.makedirs(self.log_folder, exist_ok=True)
        return f"{self.log_folder}/{names.file_stem(name)}.log"

    def inbox_name(self, name: str) -> str:
        """The roster's spelling of a name. Someone who is not a member may still have mail."""
        try:
            return membership.resolve(name, self.roster)
        except NotFound:
            if name in self.store.inboxes.names() or self.store.ledger.mail.has_had_mail(name):
                return name
            raise

    def back_up(self, *, handled_too: bool = False) -> None:
        """Copies the roster, tasks and unread mail to the ledger, which can restore them."""
        self.store.roster.back_up()
        self.store.tasks.back_up()
        for name in self.store.inboxes.names():
            with suppress(StoreError, BadInput):
                self.store.inboxes.back_up_unread(name)
                if handled_too:
                    self.store.inboxes.archive(name)

    def close(self) -> None:
        """Let go of the ledger and of file notifications. Using the team again reopens them."""
        self.store.close()

    def _apply_payloads(self, recipient: str, messages: list[Message]) -> None:
        control = [message for message in messages if message.kind != envelope.TEXT]
        if control:
            from crewpost.team.effects import PayloadEffects

            parts = self.tasks, self.claims, self.requests, self.shutdowns
            PayloadEffects(self.store, *parts).apply(recipient, control)


def _mail_of_team(name: str) -> Mail:
    return TeamServices(choosing.open_store(name, backend_from_environment())).mail
