"""The teams on one PostgreSQL server."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.roster import Roster
from crewpost.store.contract import name_taken
from crewpost.store.ledger import Ledger
from crewpost.store.postgres.address import Address
from crewpost.store.postgres.catalog import Catalog, TeamRow
from crewpost.store.postgres.connection import Connection
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.postgres.listener import Listener
from crewpost.store.postgres.locks import PostgresLocks
from crewpost.store.postgres.store import PostgresStore


@cache
def _shared_by_process(url: str) -> tuple[Connection, Listener, Catalog]:
    address = Address(url)
    connection = Connection(address)
    return connection, Listener(address), Catalog(connection)


class PostgresBackend:
    """The store backend that keeps teams on a server, for many hosts to share."""

    def __init__(self, url: str, state_folder: str, *, sync: bool) -> None:
        self._connection, self._listener, self._catalog = _shared_by_process(url)
        self._state = state_folder
        self._sync = sync
        # Two state folders on one machine are two hosts.
        default = f"{os.uname().nodename}-{zlib.crc32(os.fsencode(state_folder)) % 0x10000:04x}"
        self.host = re.sub(r"[^\w.-]", "-", os.environ.get("CREWPOST_HOST") or default)

    # Finding teams

    def names(self) -> list[str]:
        return self._catalog.live_names()

    def is_stray(self, name: str) -> bool:
        return False

    def open(self, name: str) -> PostgresStore | None:
        team = self._latest(name)
        return self._store_of(team) if team and team.is_live else None

    def open_task_list(self, name: str) -> None:
        return None

    def past_ledger(self, name: str) -> Ledger | None:
        team = self._latest(name)
        return self._store_of(team).ledger if team else None

    def removed_rosters(self) -> Iterable[Roster]:
        return ()

    def every_ledger(self, name: str | None) -> Iterator[tuple[Ledger, str]]:
        for team in self._catalog.teams(name):
            store = self._store_of(team)
            yield store.ledger, store.log_folder

    def examine(self) -> Iterable[Finding]:
        return ()

    # Making teams

    def create(self, roster: Roster, event: Event) -> PostgresStore:
        def fill(ledger: Ledger) -> None:
            ledger.records.put_roster(roster.record)
            ledger.record(event)

        existing = self._latest(roster.team)
        if existing and existing.is_live:
            raise name_taken(existing.name)
        return self._store_of(self._catalog.add(roster.team, fill, live=True))

    def import_ledger(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        self._catalog.add(roster.team, lambda ledger: fill(ledger, roster), live=False)

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        # On a server, a team is gone only if the user deleted it.
        team = self._latest(name)
        if team is None or team.is_live or unless_deleted:
            return False
        self._store_of(team).set_live(True)
        return True

    # This machine

    def locks(self, name: str) -> PostgresLocks:
        return PostgresLocks(self._connection, names.fold_team(name))

    def private_folder(self, name: str) -> str:
        folded = names.fold_team(name)
        checksum = zlib.crc32(f"{self._connection.address}/{folded}".encode())
        folder = f"{self._private_state_folder()}/teams/{folded}-{checksum:08x}"
        os.makedirs(folder, 0o700, exist_ok=True)
        return folder

    def folders(self) -> Sequence[str]:
        return (self._state,)

    def watched_paths(self) -> list[str]:
        return []

    def environment(self) -> dict[str, str]:
        url = self._connection.address.for_children(self._private_state_folder())
        return {"CREWPOST_STORE": url, "CREWPOST_HOME": self._state, "PGPASSWORD": ""}

    def wait_out_outages(
        self, should_wait: Callable[[], bool], on_reconnect: Callable[[float], None]
    ) -> None:
        self._connection.should_wait = lambda waited: should_wait()
        self._connection.on_reconnect = on_reconnect

    def _private_state_folder(self) -> str:
        os.makedirs(self._state, 0o700, exist_ok=True)
        return self._state

    def _latest(self, name: str) -> TeamRow | None:
        teams = self._catalog.teams(name)
        return teams[0] if teams else None

    def _store_of(self, team: TeamRow) -> PostgresStore:
        self._catalog.upgrade(team)
        return PostgresStore(
            team.name,
            PostgresDatabase(self._connection, team.id, sync=self._sync),
            self._listener,
            self.locks(team.name),
            host=self.host,
            private_folder=partial(self.private_folder, team.name),
        )
