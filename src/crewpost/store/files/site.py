"""Teams in a Claude folder, each with a private folder of ours for its ledger and locks."""

import os
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from crewpost.errors import Conflict
from crewpost.protocol import jsontext, names
from crewpost.protocol.events import Event
from crewpost.protocol.jsontext import Record
from crewpost.protocol.roster import Roster
from crewpost.store.contract import Finding, RosterShelf
from crewpost.store.files import disk
from crewpost.store.files import roster as roster_file
from crewpost.store.files.disk import Disk, Salvage
from crewpost.store.files.inboxes import FileInboxes
from crewpost.store.files.locks import FileSeats, Guard, explain
from crewpost.store.files.roster import FileRoster
from crewpost.store.files.tasks import FileTasks
from crewpost.store.ledger import Ledger
from crewpost.store.sqlite import SqliteDatabase

_PRIVATE = 0o700
_LEDGER = "ledger.db"


class FileSite:
    def __init__(self, claude_folder: str, state_folder: str, *, sync: bool) -> None:
        self.claude = claude_folder
        self.state = state_folder
        self.disk = Disk(sync=sync)

    def names(self) -> list[str]:
        return sorted(filter(self._is_team, disk.list_folder(f"{self.claude}/teams")))

    def create(self, roster: Roster, event: Event) -> "FileStore":
        name = roster.team
        self._refuse_taken(name)
        self._make_private(self.state)
        with Guard(f"{self.state}/teams.guard"):
            self._refuse_taken(name)
            # Two teams made within one millisecond must still not share a ledger.
            created_at = max(roster.created_at, self._last_incarnation(name) + 1)
            roster = Roster(roster.record | {"createdAt": created_at}, name)
            store = FileStore(self, name, created_at)
            with store.ledger.transaction():
                store.ledger.set_fact("roster", "", roster.record)
                store.ledger.record(event)
            # Tasks that an earlier team of this name left behind are not this one's work.
            if disk.list_folder(store.task_folder):
                os.rename(store.task_folder, f"{store.task_folder}.before-{created_at}")
            self._write_folders(store, roster.record)
        return store

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        if self._folder_of(name) or (created_at := self._last_incarnation(name)) < 0:
            return False
        with (
            Guard(f"{self.state}/teams.guard"),
            closing(FileStore(self, name, created_at)) as store,
        ):
            record = store.ledger.fact("roster")
            if record is None or self._folder_of(name):
                return False
            if unless_deleted and store.ledger.fact("deleted"):
                return False
            store.ledger.drop_fact("deleted", "")
            store.ledger.unplace_all()
            store.tasks.restore()
            self._write_folders(store, record)
            for recipient in store.ledger.recipients_owed():
                store.inboxes.place(recipient)
        return True

    def open_task_list(self, name: str) -> "FileStore | None":
        if name not in disk.list_folder(f"{self.claude}/tasks") or "." in name:
            return None
        store = FileStore(self, name, max(self._last_incarnation(name), 0))
        store.roster = roster_file.EmptyRoster(name)
        return store

    def examine(self) -> Iterable[Finding]:
        from crewpost.store.files import checkup

        return checkup.of_site(self)

    def watched_paths(self, team: str | None, member: str) -> list[str]:
        teams = f"{self.claude}/teams"
        if team is None:
            return [teams, *(f"{teams}/{name}" for name in disk.list_folder(teams))]
        folder = self._folder_of(team) or team
        inbox = f"{teams}/{folder}/inboxes/{names.file_stem(member)}.json"
        others = f"{teams}/{folder}/inboxes", f"{self.claude}/tasks/{folder}"
        return [inbox, f"{teams}/{folder}/{roster_file.FILE}", *others]

    def _write_folders(self, store: "FileStore", config: Record) -> None:
        self.disk.make_folder(store.task_folder)
        self.disk.make_folder(f"{store.team_folder}/inboxes")
        path = f"{store.team_folder}/{roster_file.FILE}"
        self.disk.replace(path, jsontext.encode_indented(config))

    def open(self, name: str) -> "FileStore | None":
        folder = self._folder_of(name)
        if folder is None:
            return None
        path = f"{self.claude}/teams/{folder}"
        snapshot = disk.load(f"{path}/{roster_file.FILE}", dict)
        roster = roster_file.read_folder(path, snapshot)
        if roster is None:
            return None
        damaged = snapshot is not None and snapshot.value is None
        created_at = roster.created_at or (max(self._last_incarnation(folder), 0) if damaged else 0)
        return FileStore(self, folder, created_at)

    def past_ledger(self, name: str) -> Ledger | None:
        created_at = self._last_incarnation(name)
        return self.ledger_in(f"{self.home_of(name)}/{created_at}") if created_at >= 0 else None

    def seats(self, name: str) -> FileSeats:
        return FileSeats(self.guards_of(name))

    def private_folder(self, name: str) -> str:
        return self._make_private(self.home_of(name))

    def environment(self) -> dict[str, str]:
        # Setting CLAUDE_CONFIG_DIR also moves Claude Code's login, so it stays unset if it was.
        claude = {"CLAUDE_CONFIG_DIR": self.claude} if os.environ.get("CLAUDE_CONFIG_DIR") else {}
        return claude | {"CREWPOST_HOME": self.state}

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
        return zlib.crc32(os.fsencode(f"{self.claude}/{name.lower()}"))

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
        if not folder or "/" in folder or "\0" in folder or folder[0] == ".":
            return False
        path = f"{self.claude}/teams/{folder}"
        return ".deleted-" not in folder and (
            os.path.exists(f"{path}/{roster_file.FILE}")
            or roster_file.read_folder(path, None) is not None
        )

    def _folder_of(self, name: str) -> str | None:
        def has_config(folder: str) -> bool:
            return os.path.exists(f"{self.claude}/teams/{folder}/{roster_file.FILE}")

        if self._is_team(name) and has_config(name):
            return name
        alike = [team for team in self.names() if names.fold_team(team) == names.fold_team(name)]
        return max(alike, key=lambda team: (has_config(team), team == name), default=None)

    def _refuse_taken(self, name: str) -> None:
        if taken := self._folder_of(name):
            raise Conflict(
                f"There is a team named {taken!r} already.",
                f"Choose another name, or run `crewpost teams delete {taken}`.",
            )


class FileStore:
    def __init__(self, site: FileSite, name: str, created_at: int) -> None:
        self.team_folder = f"{site.claude}/teams/{name}"
        self.task_folder = f"{site.claude}/tasks/{name}"
        self._site = site
        self._disk = site.disk
        self._home = home = f"{site.home_of(name)}/{created_at}"
        guards = site.guards_of(name)
        self.log_folder = f"{home}/logs"
        self.ledger = site.ledger_in(home)
        self.seats = FileSeats(guards)
        salvage = Salvage(f"{home}/salvaged", site.disk, self.ledger.record)
        shared = guards, self.ledger, site.disk, salvage
        self.roster: RosterShelf = FileRoster(self.team_folder, created_at, *shared)
        self.inboxes = FileInboxes(f"{self.team_folder}/inboxes", *shared)
        self.tasks = FileTasks(self.task_folder, *shared)

    def delete(self) -> None:
        import shutil

        for name in self.inboxes.names():
            self.inboxes.archive(name)
        with self.tasks.exclusive():
            with self.ledger.transaction():
                self.ledger.save_tasks(self.tasks.all().values())
                self.ledger.set_fact("deleted", "", {"at": self.ledger.now()})
            # Renamed first, so that a kill leaves a whole team or none. The roster goes first.
            for folder in (self.team_folder, self.task_folder):
                with suppress(FileNotFoundError):
                    os.rename(folder, doomed := f"{folder}.deleted-{time.time_ns()}")
                    self._disk.sync_folder(os.path.dirname(folder))
                    shutil.rmtree(doomed)

    def examine(self) -> Iterable[Finding]:
        from crewpost.store.files import checkup

        return checkup.of_team(self._site, self)

    def absorb(self, folder: str) -> None:
        """Take over the mail of a folder that holds this team under another spelling."""
        import shutil

        for name in disk.list_folder(f"{folder}/inboxes"):
            if name.endswith(".json"):
                self.inboxes.absorb(name.removesuffix(".json"), f"{folder}/inboxes/{name}")
        shutil.move(folder, f"{self._home}/salvaged/{time.time_ns()}-{os.path.basename(folder)}")

    def close(self) -> None:
        self.inboxes.close()
        self.ledger.close()
