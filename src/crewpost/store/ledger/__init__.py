"""A team's ledger: what Claude Code's files cannot hold, in SQL tables."""

from functools import cached_property
from typing import TYPE_CHECKING

from crewpost.model.events.base import Event
from crewpost.store.ledger.events import EventTable
from crewpost.store.ledger.mail import MailTable
from crewpost.store.ledger.records import RecordTable
from crewpost.store.sql.database import Database

# These are imported on first use, so that a command that sends mail does not pay for them.
if TYPE_CHECKING:
    from crewpost.store.ledger.attempts import AttemptTable
    from crewpost.store.ledger.requests import RequestTable
    from crewpost.store.ledger.tasks import TaskTable


class Ledger:
    """The tables of one team. Changes to several of them can share a transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.events = EventTable(database)
        self.mail = MailTable(database)
        self.records = RecordTable(database)

        self.transaction = database.transaction
        self.retrying = database.retrying
        self.now = database.now
        self.close = database.close

    @cached_property
    def tasks(self) -> "TaskTable":
        from crewpost.store.ledger.tasks import TaskTable

        return TaskTable(self.database)

    @cached_property
    def attempts(self) -> "AttemptTable":
        from crewpost.store.ledger.attempts import AttemptTable

        return AttemptTable(self.database)

    @cached_property
    def requests(self) -> "RequestTable":
        from crewpost.store.ledger.requests import RequestTable

        return RequestTable(self.database)

    def record(self, *events: Event) -> None:
        """Adds events to the log."""
        self.events.append([event.to_entry() for event in events])
