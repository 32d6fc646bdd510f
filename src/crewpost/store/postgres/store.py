"""One team on a PostgreSQL server."""

from collections.abc import Callable, Iterable

from crewpost.model.finding import Finding
from crewpost.store.ledger import Ledger
from crewpost.store.postgres import queries
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.postgres.inboxes import PostgresInboxes
from crewpost.store.postgres.listener import Listener
from crewpost.store.postgres.locks import PostgresLocks
from crewpost.store.postgres.roster import PostgresRoster
from crewpost.store.postgres.tasks import PostgresTasks


class PostgresStore:
    """A team whose roster, inboxes and tasks are its ledger's rows, so that it has no files."""

    def __init__(
        self,
        name: str,
        database: PostgresDatabase,
        listener: Listener,
        locks: PostgresLocks,
        *,
        host: str,
        private_folder: Callable[[], str],
    ) -> None:
        self._database = database
        self._private_folder = private_folder
        self.host = host
        self.locks = locks
        self.ledger = Ledger(database)
        self.roster = PostgresRoster(name, database, self.ledger)
        self.inboxes = PostgresInboxes(database, self.ledger, listener)
        self.tasks = PostgresTasks(database, self.ledger)

    @property
    def log_folder(self) -> str:
        return f"{self._private_folder()}/{self._database.team_id}/logs"

    def delete(self) -> None:
        self.set_live(False)

    def set_live(self, live: bool) -> None:
        self._database.execute(queries.SET_TEAM_LIVE, team=self._database.team_id, live=live)

    def watched_paths(self, member: str) -> list[str]:
        return []

    def missing_roster(self) -> None:
        return None

    def damaged(self) -> list[str]:
        return []

    def examine(self) -> Iterable[Finding]:
        return ()

    def close(self) -> None:
        self.ledger.close()
