"""Teams in a Claude folder, each with a private folder of ours for its ledger and locks."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from crewpost.model import jsontext, names
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.jsontext import Record
from crewpost.model.records import Deletion
from crewpost.model.roster import Roster
from crewpost.store import disk
from crewpost.store.contract import name_taken
from crewpost.store.disk import Disk
from crewpost.store.files import roster as roster_file
from crewpost.store.files.store import FileStore, has_two_folders
from crewpost.store.ledger import Ledger
from crewpost.store.locks import FileLocks, Guard, explain
from crewpost.store.sql.sqlite import SqliteDatabase

_PRIVATE = 0o700
_LEDGER = "ledger.db"


def _folder_name(roster: Roster) -> str:
    return names.fold_team(roster.team) if has_two_folders(roster) else roster.team


class FileBackend:
    host = ""

    def __init__(self, claude_folder: str, state_folder: str, *, sync: bool) -> None:
        self.claude = claude_folder
        self.state = state_folder
        self.disk = Disk(sync=sync)

    def names(self) -> list[str]:
        """Of several spellings, those without a config are only more inboxes of the one with."""
        folders = self.team_folders()
        configured = {names.fold_team(folder) for folder in folders if self._has_config(folder)}
        return [f for f in folders if self._has_config(f) or names.fold_team(f) not in configured]

    def is_stray(self, name: str) -> bool:
        return not (self._has_config(name) or self.remembers_roster(name))

    def remembers_roster(self, name: str) -> bool:
        """Whether a ledger holds a roster from which `restore` can bring the team back."""
        ledger = self.past_ledger(name)
        if ledger is None:
            return False
        with closing(ledger):
            return Roster(ledger.records.roster(), name).created_at > 0

    def team_folders(self) -> list[str]:
        return sorted(filter(self._is_team, disk.list_folder(f"{self.claude}/teams")))

    def create(self, roster: Roster, event: Event) -> FileStore:
        name = roster.team
        self._refuse_taken(name)
        self._make_private(self.state)
        with Guard(f"{self.state}/teams.guard"):
            self._refuse_taken(name)
            roster = self._as_newest(roster)
            store = FileStore(self, name, roster.created_at)
            with store.ledger.transaction():
                store.ledger.records.put_roster(roster.record)
                store.ledger.record(event)
            self._set_old_tasks_aside(roster)
            self._write_folders(store, roster.record)
        return store

    def adopt(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        import shutil

        home = self.private_folder(roster.team)
        with Guard(f"{home}/adopting.guard"):
            roster = self._as_newest(roster)
            shutil.rmtree(draft := f"{home}/adopting", ignore_errors=True)
            with closing(self.ledger_in(draft)) as ledger, ledger.transaction():
                fill(ledger, roster)
            self._refuse_taken(roster.team)
            self._set_old_tasks_aside(roster)
            os.rename(draft, f"{home}/{roster.created_at}")
            self.disk.sync_folder(home)

    def _as_newest(self, roster: Roster) -> Roster:
        """Two teams made within one millisecond must still not share a ledger."""
        created_at = max(roster.created_at, self._last_incarnation(roster.team) + 1, 1)
        return Roster(roster.record | {"createdAt": created_at}, roster.team)

    def _set_old_tasks_aside(self, roster: Roster) -> None:
        """What an earlier team of this name left behind is not this one's work."""
        if disk.list_folder(folder := f"{self.claude}/tasks/{_folder_name(roster)}"):
            os.rename(folder, f"{folder}.before-{roster.created_at}")

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        ledger = self.past_ledger(name)
        if ledger is None or self._has_config(self._folder_of(name) or name):
            return False
        with closing(ledger):
            record = ledger.records.roster()
        if not (roster := Roster(record, name)).created_at:
            return False
        folder = _folder_name(roster)
        with (
            Guard(f"{self.state}/teams.guard"),
            closing(FileStore(self, folder, roster.created_at, roster)) as store,
        ):
            if self._has_config(folder):
                return False
            if unless_deleted and store.ledger.records.get(Deletion):
                return False
            store.ledger.records.drop(Deletion)
            store.ledger.return_all_to_outbox()
            store.tasks.restore()
            self._write_folders(store, record)
            for recipient in store.ledger.outbox_recipients():
                store.inboxes.deliver(recipient)
        return True

    def open_task_list(self, name: str) -> FileStore | None:
        if name not in disk.list_folder(f"{self.claude}/tasks") or "." in name:
            return None
        store = FileStore(self, name, max(self._last_incarnation(name), 0))
        store.roster = roster_file.EmptyRoster(name)
        return store

    def examine(self) -> Iterable[Finding]:
        from crewpost.store.files import checkup

        return checkup.of_site(self)

    def watched_paths(self) -> list[str]:
        teams = f"{self.claude}/teams"
        return [teams, *(f"{teams}/{name}" for name in disk.list_folder(teams))]

    def _write_folders(self, store: FileStore, config: Record) -> None:
        self.disk.make_folder(store.task_folder, _PRIVATE)
        self.disk.make_folder(store.team_folder, _PRIVATE)
        self.disk.make_folder(store.inbox_folder)
        path = f"{store.team_folder}/{roster_file.FILE}"
        self.disk.replace(path, jsontext.encode_indented(config))

    def open(self, name: str) -> FileStore | None:
        folder = self._folder_of(name)
        if folder is None:
            return None
        path = f"{self.claude}/teams/{folder}"
        snapshot = roster_file.load(f"{path}/{roster_file.FILE}")
        roster = roster_file.read_folder(path, snapshot)
        if roster is None:
            return None
        created_at = roster.created_at
        if snapshot and snapshot.value is None:
            # The name that the config has lost may be what tells where the inboxes are.
            created_at = created_at or max(self._last_incarnation(folder), 0)
            with closing(self.ledger_in(f"{self.home_of(folder)}/{created_at}")) as ledger:
                roster = roster_file.repaired(roster, ledger, created_at)
        return FileStore(self, folder, created_at, roster)

    def past_ledger(self, name: str) -> Ledger | None:
        created_at = self._last_incarnation(name)
        return self.ledger_in(f"{self.home_of(name)}/{created_at}") if created_at >= 0 else None

    def removed_rosters(self) -> Iterable[Roster]:
        homes = disk.list_folder(f"{self.state}/teams")
        present = {names.fold_team(name) for name in self.names() if self._has_config(name)}
        for name in {home.rpartition("-")[0] for home in homes} - present:
            ledger = self.past_ledger(name)
            if ledger is None:
                continue
            with closing(ledger):
                roster = Roster(ledger.records.roster(), name)
                was_deleted_by_user = ledger.records.get(Deletion) is not None
            if roster.created_at and not was_deleted_by_user:
                yield roster

    def every_ledger(self, name: str | None) -> Iterable[tuple[Ledger, str]]:
        homes = disk.list_folder(f"{self.state}/teams")
        for each in [name] if name else sorted({home.rpartition("-")[0] for home in homes}):
            for created_at in filter(str.isdecimal, disk.list_folder(home := self.home_of(each))):
                yield self.ledger_in(f"{home}/{created_at}"), f"{home}/{created_at}/logs"

    def locks(self, name: str) -> FileLocks:
        return FileLocks(self.guards_of(name))

    def private_folder(self, name: str) -> str:
        return self._make_private(self.home_of(name))

    def environment(self) -> dict[str, str]:
        # Setting CLAUDE_CONFIG_DIR also moves Claude Code's login, so it stays unset if it was.
        claude = {"CLAUDE_CONFIG_DIR": self.claude} if os.environ.get("CLAUDE_CONFIG_DIR") else {}
        return claude | {"CREWPOST_HOME": self.state}

    def outlast_outages(
        self, patience: Callable[[], bool], on_return: Callable[[float], None]
    ) -> None:
        pass

    def folders(self) -> Sequence[str]:
        return self.claude, self.state

    def home_of(self, name: str) -> str:
        return f"{self.state}/teams/{names.fold_team(name)}-{self._checksum(name):08x}"

    def guards_of(self, name: str) -> str:
        return self._make_private(f"{self.home_of(name)}/locks")

    def ledger_in(self, folder: str) -> Ledger:
        path = f"{self._make_private(folder)}/{_LEDGER}"
        return Ledger(SqliteDatabase(path, sync=self.disk.sync))

    def _checksum(self, name: str) -> int:
        return zlib.crc32(os.fsencode(f"{self.claude}/{names.fold_team(name)}"))

    def _make_private(self, folder: str) -> str:
        try:
            self.disk.make_folder(folder, _PRIVATE)
        except OSError as error:
            raise explain(error) from error
        return folder

    def _last_incarnation(self, name: str) -> int:
        stamps = filter(str.isdecimal, disk.list_folder(self.home_of(name)))
        return max(map(int, stamps), default=-1)

    def _is_team(self, folder: str) -> bool:
        if not folder or "/" in folder or not folder.isprintable() or folder[0] == ".":
            return False
        path = f"{self.claude}/teams/{folder}"
        return ".deleted-" not in folder and (
            os.path.exists(f"{path}/{roster_file.FILE}")
            or roster_file.read_folder(path, None) is not None
        )

    def _folder_of(self, name: str) -> str | None:
        if self._is_team(name) and self._has_config(name):
            return name
        alike = [team for team in self.names() if names.fold_team(team) == names.fold_team(name)]
        return name if name in alike else next(iter(alike), None)

    def _has_config(self, folder: str) -> bool:
        return os.path.exists(f"{self.claude}/teams/{folder}/{roster_file.FILE}")

    def _refuse_taken(self, name: str) -> None:
        if taken := self._folder_of(name):
            raise name_taken(taken)
