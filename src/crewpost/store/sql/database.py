"""What the ledger's queries need of a SQL driver."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Database(Protocol):
    """Parameters are written `?`."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[object]:
        """One writer at a time. Nests. Without `durable`, a power cut may undo it."""

    def retrying(self, steps: Callable[[], T]) -> T:
        """A transaction that may be begun again, and so outlasts a dropped connection."""

    def settled(self, sql: str) -> list[Any]:
        """A query, at a moment when no transaction has written and not yet committed."""

    def announce(self, names: Iterable[str]) -> None:
        """Once this transaction has committed, wake those who watch these inboxes."""

    def reachable_since(self) -> float:
        """The end of the last outage that is known."""

    def reclaim(self) -> None:
        """Give the room of deleted rows back."""

    def resume_numbering(self) -> None:
        """After events were stored under numbers of their own."""

    def now(self) -> float:
        """The clock that every user of this database shares."""

    def close(self) -> None: ...
