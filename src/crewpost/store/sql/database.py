"""What the ledger needs of a SQL driver."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from crewpost.store.sql.query import Query, Read

T = TypeVar("T")

Parameters = Mapping[str, object]


class Database(Protocol):
    """The tables of one team."""

    def fetch(self, query: Query, /, **parameters: object) -> list[Any]:
        """Runs a query, and returns its rows."""

    def fetch_committed(self, query: Read) -> list[Any]:
        """Runs a query at a moment when no other transaction has uncommitted writes."""

    def execute(self, query: Query, /, **parameters: object) -> None:
        """Runs a query. The driver may hold it back until the next `fetch`, or the commit."""

    def execute_many(self, query: Query, rows: Iterable[Parameters]) -> None: ...

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[object]:
        """Transactions nest, and take turns. Without `durable`, a power cut may undo one."""

    def retrying(self, steps: Callable[[], T]) -> T:
        """Runs the steps in a transaction, and again if a lost connection has made that void."""

    def notify_watchers(self, inboxes: Iterable[str]) -> None:
        """Once the open transaction has committed, wakes those who watch these inboxes."""

    def now(self) -> float:
        """The time by the clock that all users of this database share."""

    def reachable_since(self) -> float:
        """The end of the last known outage of the database."""

    def vacuum(self) -> None:
        """Gives the space of deleted rows back to the disk."""

    def resume_event_numbers(self) -> None:
        """Makes the next event follow those that were inserted with numbers of their own."""

    def close(self) -> None: ...
