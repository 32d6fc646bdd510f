"""The teams on one server."""

import hashlib
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

from crewpost.errors import StoreError
from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.jsontext import encode_text
from crewpost.model.roster import Roster
from crewpost.store.contract import name_taken
from crewpost.store.ledger import Ledger
from crewpost.store.postgres import catalog
from crewpost.store.postgres.address import Address
from crewpost.store.postgres.connection import TAKE_LOCK, Dropped, Link
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.postgres.listener import Listener
from crewpost.store.postgres.team_data import PostgresInboxes, PostgresRoster, PostgresTasks

_ADD_TEAM = (
    "INSERT INTO crewpost.teams (name, folded, live, version, revision)"
    " VALUES (%s, %s, %s, 0, 0) ON CONFLICT DO NOTHING RETURNING id"
)


@cache
def _connections(url: str) -> tuple[Link, Listener]:
    address = Address(url)
    return Link(address), Listener(address)


class PostgresBackend:
    def __init__(self, url: str, state_folder: str, *, sync: bool) -> None:
        self.link, self.listener = _connections(url)
        self.sync = sync
        self._state = state_folder
        # Two state folders on one machine are two hosts.
        usual = f"{os.uname().nodename}-{zlib.crc32(os.fsencode(state_folder)) % 0x10000:04x}"
        self.host = re.sub(r"[^\w.-]", "-", os.environ.get("CREWPOST_HOST") or usual)

    def names(self) -> list[str]:
        listed = catalog.exists(self.link) and self.link.ask(
            "SELECT name FROM crewpost.teams WHERE live"
        )
        return sorted(name for (name,) in listed or ())

    def is_stray(self, name: str) -> bool:
        return False

    def create(self, roster: Roster, event: Event) -> "PostgresStore":
        catalog.create(self.link)
        team_id = None
        with self.link.mutex:
            while not (store := self.open(roster.team)):
                try:
                    with suppress(Dropped):
                        # The id is known before the commit, whose answer may be lost.
                        if team_id := self._register(roster):
                            self._lay_out(team_id, roster, event)
                finally:
                    self.link.abort()
        if store.team_id != team_id:
            taken = store.roster.read().team
            raise name_taken(taken)
        return store

    def adopt(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        catalog.create(self.link)
        # It has no name to be found by until the transaction that fills it.
        [(team_id,)] = self.link.ask(_ADD_TEAM, [roster.team, "", False])
        catalog.migrate(self.link, team_id)
        database = PostgresDatabase(self.link, team_id, sync=self.sync)
        with database.transaction():
            fill(Ledger(database), roster)
            sql = "UPDATE crewpost.teams SET folded = ? WHERE id = ?"
            database.execute(sql, [names.fold_team(roster.team), team_id])

    def open(self, name: str) -> "PostgresStore | None":
        store, live = self._latest(name)
        return store if live else None

    def past_ledger(self, name: str) -> Ledger | None:
        store, _ = self._latest(name)
        return store.ledger if store else None

    def removed_rosters(self) -> Iterable[Roster]:
        return ()

    def every_ledger(self, name: str | None) -> Iterable[tuple[Ledger, str]]:
        sql = "SELECT id, name, folded FROM crewpost.teams"
        for team_id, spelling, folded in self.link.ask(sql) if catalog.exists(self.link) else ():
            if name is None or folded == names.fold_team(name):
                catalog.migrate(self.link, team_id)
                store = PostgresStore(self, team_id, spelling)
                yield store.ledger, store.log_folder

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        store, live = self._latest(name)
        if store is None or live or unless_deleted:
            return False
        store.set_live(True)
        return True

    def locks(self, name: str) -> "PostgresLocks":
        return PostgresLocks(self.link, names.fold_team(name))

    def private_folder(self, name: str) -> str:
        checksum = zlib.crc32(f"{self.link.address}/{names.fold_team(name)}".encode())
        os.makedirs(self._state, 0o700, exist_ok=True)
        os.makedirs(
            folder := f"{self._state}/teams/{names.fold_team(name)}-{checksum:08x}", 0o700, True
        )
        return folder

    def environment(self) -> dict[str, str]:
        os.makedirs(self._state, 0o700, exist_ok=True)
        store = self.link.address.for_children(self._state)
        return {"CREWPOST_STORE": store, "CREWPOST_HOME": self._state, "PGPASSWORD": ""}

    def folders(self) -> Sequence[str]:
        return (self._state,)

    def outlast_outages(
        self, patience: Callable[[], bool], on_return: Callable[[float], None]
    ) -> None:
        self.link.patience, self.link.on_return = lambda _: patience(), on_return

    def open_task_list(self, name: str) -> None:
        return None

    def examine(self) -> Iterable[Finding]:
        return ()

    def watched_paths(self) -> list[str]:
        return []

    def _register(self, roster: Roster) -> int | None:
        sql = f"DELETE FROM crewpost.writers WHERE at < now() - interval '30 days';{_ADD_TEAM}"
        bound = self.link.bind(sql, [roster.team, names.fold_team(roster.team), True])
        rows = self.link.send(catalog.LOCK + bound)
        return int(rows[0][0]) if rows else None

    def _lay_out(self, team_id: int, roster: Roster, event: Event) -> None:
        entry = event.to_entry()
        first_rows = self.link.bind(
            f"INSERT INTO crewpost_{team_id}.facts VALUES ('roster', '', %s);"
            f"INSERT INTO crewpost_{team_id}.events (at, type, actor, data)"
            " VALUES (extract(epoch FROM now()), %s, %s, %s);",
            [encode_text(roster.record), entry.type, entry.actor, encode_text(entry.data)],
        )
        self.link.send(f"{catalog.steps(team_id, 0)}{first_rows}COMMIT")

    def _latest(self, name: str) -> "tuple[PostgresStore | None, bool]":
        sql = "SELECT id, name, live, version FROM crewpost.teams WHERE folded = %s"
        sql += " ORDER BY live DESC, id DESC LIMIT 1"
        found = catalog.exists(self.link) and self.link.ask(sql, [names.fold_team(name)])
        if not found:
            return None, False
        [(team_id, spelling, live, version)] = found
        if version != catalog.VERSION:
            catalog.migrate(self.link, team_id)
        return PostgresStore(self, team_id, spelling), live


class PostgresStore:
    def __init__(self, backend: PostgresBackend, team_id: int, name: str) -> None:
        self._backend = backend
        self.team_id = team_id
        self._name = name
        self._db = PostgresDatabase(backend.link, team_id, sync=backend.sync)
        self.host = backend.host
        self.ledger = Ledger(self._db)
        self.roster = PostgresRoster(team_id, name, self._db, self.ledger)
        self.inboxes = PostgresInboxes(self._db, self.ledger, backend.listener)
        self.tasks = PostgresTasks(self._db, self.ledger)
        self.locks = backend.locks(name)

    @property
    def log_folder(self) -> str:
        return f"{self._backend.private_folder(self._name)}/{self.team_id}/logs"

    def delete(self) -> None:
        self.set_live(False)

    def set_live(self, live: bool) -> None:
        self._db.execute("UPDATE crewpost.teams SET live = ? WHERE id = ?", [live, self.team_id])

    def watched_paths(self, member: str) -> list[str]:
        return []

    def missing_roster(self) -> None:
        return None

    def damaged(self) -> list[str]:
        return []

    def examine(self) -> Iterable[Finding]:
        return ()

    def close(self) -> None:
        pass


class PostgresLocks:
    """Advisory locks of the process's session, which takes them again when it connects again."""

    def __init__(self, link: Link, team: str) -> None:
        self._link = link
        self._team = team

    def take(self, seat: str, *, vital: bool = True) -> AbstractContextManager[object] | None:
        key = self._key(seat)
        # `is_taken` holds a seat for an instant, and the server needs one to notice a death.
        for pause in (0.01, 0.04, 0):
            with self._link.mutex:
                if key not in self._link.locks and self._link.ask(TAKE_LOCK, [key])[0][0]:
                    self._link.locks[key] = vital
                    return self._holding(key)
            time.sleep(pause)
        return None

    def is_taken(self, seat: str) -> bool:
        sql = (
            "SELECT CASE WHEN pg_try_advisory_lock_shared(%s)"
            " THEN NOT pg_advisory_unlock_shared(%s) ELSE true END"
        )
        key = self._key(seat)
        return key in self._link.locks or bool(self._link.ask(sql, [key, key])[0][0])

    @contextmanager
    def _holding(self, key: int) -> Iterator[None]:
        try:
            yield
        finally:
            with self._link.mutex, suppress(Dropped, StoreError):
                self._link.locks.pop(key, None)
                if self._link.is_connected:
                    self._link.send(f"SELECT pg_advisory_unlock({key})")

    def _key(self, seat: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self._team}/{seat}".encode()).digest()[:8]) >> 1
