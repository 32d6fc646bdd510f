"""A team's ledger: what Claude Code's files cannot hold, in SQL tables."""

from crewpost.model.events.base import Event
from crewpost.store.ledger.attempts import AttemptTable
from crewpost.store.ledger.events import EventTable
from crewpost.store.ledger.mail import MailTable
from crewpost.store.ledger.records import RecordTable
from crewpost.store.ledger.requests import RequestTable
from crewpost.store.ledger.tasks import TaskTable
from crewpost.store.sql.database import Database


class Ledger:
    """The tables of one team. Changes to several of them can share a transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.events = EventTable(database)
        self.mail = MailTable(database)
        self.tasks = TaskTable(database)
        self.attempts = AttemptTable(database)
        self.requests = RequestTable(database)
        self.records = RecordTable(database)

        self.transaction = database.transaction
        self.retrying = database.retrying
        self.now = database.now
        self.close = database.close

    def record(self, *events: Event) -> None:
        """Adds events to the log."""
        self.events.append([event.to_entry() for event in events])
