"""A team's roster on a PostgreSQL server."""

from crewpost.model.roster import Roster
from crewpost.store.contract import RosterChange, team_gone
from crewpost.store.ledger import Ledger
from crewpost.store.postgres import queries
from crewpost.store.postgres.database import PostgresDatabase


class PostgresRoster:
    """The roster in the ledger. It is fetched again only when its revision has changed."""

    def __init__(self, name: str, database: PostgresDatabase, ledger: Ledger) -> None:
        self._name = name
        self._database = database
        self._ledger = ledger
        self._last: tuple[int, Roster] | None = None

    def read(self) -> Roster:
        rows = self._database.fetch(queries.ROSTER_REVISION, team=self._database.team_id)
        if not rows:
            raise team_gone(self._name)
        [(revision,)] = rows
        if self._last is None or self._last[0] != revision:
            self._last = revision, Roster(self._ledger.records.roster(), self._name)
        return self._last[1]

    def update(self, change: RosterChange) -> Roster:
        def steps() -> Roster:
            roster, events = change(self.read())
            self._ledger.records.put_roster(roster.record)
            self._ledger.record(*events)
            self._database.execute(queries.REVISE_ROSTER, team=self._database.team_id)
            return roster

        return self._database.retrying(steps)

    def back_up(self) -> None:
        """There is nothing to do, because the ledger has the only copy."""
