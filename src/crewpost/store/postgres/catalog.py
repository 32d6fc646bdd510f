"""The server's list of teams, and the making and upgrading of each team's schema."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import StoreError
from crewpost.model import names
from crewpost.store.contract import name_taken
from crewpost.store.ledger import Ledger
from crewpost.store.postgres import queries
from crewpost.store.postgres.connection import Connection, ConnectionLost
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.sql import schema


class TeamRow(NamedTuple):
    """A team in the catalog. A deleted team is not live, but keeps its row and its schema."""

    id: int
    name: str
    is_live: bool
    version: int


class Catalog:
    """The teams on one server. The catalog's own tables are made along with the first team."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_known_to_exist = False

    def live_names(self) -> list[str]:
        rows = self._connection.fetch(queries.LIVE_TEAM_NAMES) if self._exists() else []
        return sorted(name for (name,) in rows)

    def teams(self, name: str | None) -> list[TeamRow]:
        """All teams, or those of one name with the live or else the latest team first."""
        if not self._exists():
            return []
        if name is None:
            rows = self._connection.fetch(queries.ALL_TEAMS)
        else:
            rows = self._connection.fetch(queries.TEAMS_NAMED, folded=names.fold_team(name))
        return [TeamRow(*row) for row in rows]

    def add(self, name: str, fill: Callable[[Ledger], None], *, live: bool) -> TeamRow:
        """Adds a team, whole or not at all. Raises Conflict if a live team has the name."""
        self._create()
        self._connection.fetch(queries.DELETE_OLD_COMMIT_MARKS)
        # The id comes first, because the transaction's lock and schema are named after it.
        [(team_id,)] = self._connection.fetch(queries.RESERVE_TEAM_ID, name=name)
        database = PostgresDatabase(self._connection, team_id, sync=True)

        def build() -> None:
            _upgrade(database, name)
            fill(Ledger(database))
            database.execute(queries.LOCK_CATALOG)
            folded = names.fold_team(name)
            if not database.fetch(queries.PUBLISH_TEAM, team=team_id, folded=folded, live=live):
                raise name_taken(name)

        database.retrying(build)
        return TeamRow(team_id, name, live, schema.VERSION)

    def upgrade(self, team: TeamRow) -> None:
        """Brings a team that an earlier version stored up to this version."""
        if team.version != schema.VERSION:
            database = PostgresDatabase(self._connection, team.id, sync=True)
            database.retrying(lambda: _upgrade(database, team.name))

    def _exists(self) -> bool:
        if not self._is_known_to_exist:
            self._is_known_to_exist = bool(self._connection.fetch(queries.HAS_CATALOG))
        return self._is_known_to_exist

    def _create(self) -> None:
        bind, send = self._connection.bind, self._connection.send
        with self._connection.mutex:
            while not self._exists():
                try:
                    with suppress(ConnectionLost):
                        # Hosts that start at the same time queue on this lock.
                        if not send("BEGIN", bind(queries.LOCK_CATALOG), bind(queries.HAS_CATALOG)):
                            send(bind(queries.CREATE_CATALOG), "COMMIT")
                finally:
                    self._connection.roll_back()


def _upgrade(database: PostgresDatabase, name: str) -> None:
    # The version is read under the team's lock, since another host may have upgraded the team.
    [(version,)] = database.fetch(queries.TEAM_VERSION, team=database.team_id)
    if version > schema.VERSION:
        raise StoreError(f"A newer crewpost wrote the team {name!r}.", "Upgrade crewpost.")
    is_new = version == 0
    if is_new:
        database.execute(queries.create_schema(database.schema))
    schema.upgrade_tables(database, version)
    if is_new:
        database.execute(queries.EXTEND_LEDGER)
    else:
        schema.convert_rows(database, version)
    database.execute(queries.SET_TEAM_VERSION, team=database.team_id, version=schema.VERSION)
