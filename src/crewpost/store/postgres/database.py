"""The ledger's PostgreSQL driver. Each team has a schema, and a lock.

A transaction holds that lock alone, unless it only adds events and mail: those share it, and so
share their syncs. Writes wait here until a read or the commit needs them, so most transactions are
one round trip. After a dropped connection a transaction is played again, and goes on if every read
gives what it gave before.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

from crewpost.errors import StoreError
from crewpost.store.postgres.connection import Dropped, Link, Unreachable
from crewpost.store.postgres.listener import CHANNEL

T = TypeVar("T")

_TABLE = re.compile(
    r"\b(FROM|INTO|UPDATE|TABLE|ON) (events|queue|tasks|requests|facts|attempts|checks)\b"
)
_ONLY_ADDS = re.compile(r"INSERT INTO \w+\.(events|queue) ")
_TEAM_LOCKS = 0x63726577
_numbers = itertools.count(1)


class Disturbed(StoreError):
    """The connection dropped within a transaction, and what it had read has changed since."""


@lru_cache(1_000)
def translate(sql: str, schema: str) -> str:
    qualified = _TABLE.sub(rf"\1 {schema}.\2", sql)
    # Patterns are ASCII, and folding the rest would take most of a search's time.
    folding = qualified.replace(" LIKE ", ' COLLATE "C" ILIKE ')
    return folding.replace("%", "%%").replace("?", "%s")


class PostgresDatabase:
    def __init__(self, link: Link, team_id: int, *, sync: bool) -> None:
        self._link = link
        self._team_id = team_id
        self._sync = sync
        self.schema = f"crewpost_{team_id}"
        self.now = link.now
        self.reachable_since = link.reachable_since
        self._depth = 0
        self._unsent: list[str] = []
        self._played: list[tuple[str, list[Any]]] = []
        self._announced: set[str] = set()
        self._generation = 0
        """Of the connection on which the transaction is open."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._link.mutex:
            reads = sql.startswith("SELECT")
            if reads and not self._depth:
                return self._link.ask(translate(sql, self.schema), parameters)
            with self.transaction():
                self._unsent.append(self._link.bind(translate(sql, self.schema), parameters))
                return self._flush() if reads or "RETURNING" in sql else []

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._unsent += [self._link.bind(translate(sql, self.schema), row) for row in rows]

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self._link.mutex:
            self._depth += 1
            try:
                yield
                if self._depth == 1 and (self._unsent or self._played):
                    # What was decided on a read, such as a claim, must survive a failover.
                    self._commit(wait=self._sync and (durable or bool(self._played)))
            except BaseException:
                if self._depth == 1:
                    self._link.abort()
                raise
            finally:
                self._depth -= 1
                if not self._depth:
                    self._unsent, self._played, self._generation = [], [], 0
                    self._announced.clear()

    def announce(self, names: Iterable[str]) -> None:
        self._announced.update(names)

    def settled(self, sql: str) -> list[Any]:
        with self._link.mutex:
            if self._depth:
                return self.execute(sql)
            return self._link.ask(self._lock() + translate(sql, self.schema))

    @contextmanager
    def reading(self) -> Iterator[bool]:
        """Keeps this process's other threads out. Yields whether a transaction is open."""
        with self._link.mutex:
            yield bool(self._depth)

    def reclaim(self) -> None:
        """The server's own vacuum does."""

    def resume_numbering(self) -> None:
        numbers = f"pg_get_serial_sequence('{self.schema}.events', 'seq')"
        self.execute(f"SELECT setval({numbers}, coalesce(max(seq), 1)) FROM events")

    def retrying(self, steps: Callable[[], T]) -> T:
        with self._link.mutex:
            while True:
                try:
                    with self.transaction():
                        return steps()
                except Disturbed:
                    if self._depth:
                        raise

    def close(self) -> None:
        """The connection is the process's, not this team's."""

    def _flush(self) -> list[Any]:
        batch, self._unsent = ";".join(self._unsent), []
        while True:
            with suppress(Dropped):
                rows = self._link.send(self._opening() + batch)
                self._generation = self._link.generation
                self._played.append((batch, rows))
                return rows

    def _commit(self, *, wait: bool) -> None:
        number, writer = next(_numbers), self._link.writer
        # The mark commits with the work, so it tells whether an unanswered commit took place.
        mark = (
            f"INSERT INTO crewpost.writers VALUES ('{writer}', {number}, now()) ON CONFLICT (id)"
            " DO UPDATE SET number = excluded.number, at = excluded.at"
        )
        haste = [] if wait else ["SET LOCAL synchronous_commit = off"]
        # Within a transaction, NOTIFY would make every commit on the server wait for its sync.
        notices = (
            self._link.bind(f"NOTIFY {CHANNEL}, %s", [f"{self.schema} {name}"])
            for name in self._announced
        )
        batch, in_doubt = ";".join([*self._unsent, mark, *haste, "COMMIT", *notices]), False
        shared = all(map(_ONLY_ADDS.match, self._unsent))
        while True:
            try:
                if in_doubt and self._has_committed(number):
                    return
                opening, in_doubt = self._opening(shared=shared), True
                self._link.send(opening + batch)
                return
            except Dropped:
                continue
            except Unreachable as error:
                doubt = "Whether the change was stored is not known. Look before you repeat it."
                raise StoreError(error.cause, doubt if in_doubt else error.remedy) from None
            except StoreError as error:
                if "NOTIFY" not in error.cause:  # a full queue of notices, after the commit
                    raise
                return

    def _has_committed(self, number: int) -> bool:
        # Under the team's lock, so that the old commit is over. This one waits for the standby too.
        mine = f"UPDATE crewpost.writers SET at = now() WHERE id = '{self._link.writer}'"
        rows = self._link.send(f"BEGIN;{self._lock()}{mine} RETURNING number")
        self._link.send("COMMIT")
        return bool(rows == [(number,)])

    def _opening(self, *, shared: bool = False) -> str:
        """What must be sent before the next batch. Plays the transaction again if it was lost."""
        self._link.bind("", ())  # connects
        if not self._played:
            return f"BEGIN;{self._lock(shared=shared)}"
        if self._generation != self._link.generation:
            self._link.send(f"BEGIN;{self._lock()}")
            if any(self._link.send(batch) != rows for batch, rows in self._played):
                raise Disturbed("The connection dropped, and nothing was changed.", "Try again.")
            self._generation = self._link.generation
        return ""

    def _lock(self, *, shared: bool = False) -> str:
        return f"SELECT pg_advisory_xact_lock{'_shared' * shared}({_TEAM_LOCKS}, {self._team_id});"
