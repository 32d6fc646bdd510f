"""Where each team's files are: Claude Code's in its folder, and crewpost's in the state folder."""

import os
import zlib
from contextlib import closing

from crewpost.model import names
from crewpost.model.roster import Roster
from crewpost.store.disk import Disk
from crewpost.store.files import json_files
from crewpost.store.ledger import Ledger
from crewpost.store.locks import explain
from crewpost.store.sql.sqlite import SqliteDatabase

PRIVATE_MODE = 0o700
CONFIG_FILE = "config.json"


def folder_name(roster: Roster) -> str:
    """The name of the folders that hold the team's config and its tasks."""
    return names.fold_team(roster.team) if has_inboxes_apart(roster) else roster.team


def has_inboxes_apart(roster: Roster) -> bool:
    """Claude Code 2.1.37 keeps `Code_Review` in `code-review`, but its inboxes in `Code_Review`."""
    spellings_differ = names.file_stem(roster.team) != names.fold_team(roster.team)
    return roster.made_by_claude_code and spellings_differ


class Layout:
    """The folders of all local teams. Each `name` here is the name of a team's folder."""

    def __init__(self, claude_folder: str, state_folder: str, disk: Disk) -> None:
        self.claude = claude_folder
        self.state = state_folder
        self.disk = disk
        self.teams = f"{claude_folder}/teams"
        self.task_lists = f"{claude_folder}/tasks"

    def config_of(self, name: str) -> str:
        return f"{self.teams}/{name}/{CONFIG_FILE}"

    def has_config(self, name: str) -> bool:
        return os.path.exists(self.config_of(name))

    def is_team(self, name: str) -> bool:
        """Whether the folder has a config, or inboxes."""
        is_visible = name.isprintable() and not name.startswith(".") and ".deleted-" not in name
        if not name or "/" in name or not is_visible:
            return False
        return self.has_config(name) or bool(json_files.stems_in(f"{self.teams}/{name}/inboxes"))

    def team_folders(self) -> list[str]:
        return sorted(filter(self.is_team, json_files.list_folder(self.teams)))

    def private_folder(self, name: str) -> str:
        """crewpost's folder for all teams that have had this name. It may not exist yet."""
        folded = names.fold_team(name)
        checksum = zlib.crc32(os.fsencode(f"{self.claude}/{folded}"))
        return f"{self.state}/teams/{folded}-{checksum:08x}"

    def names_with_ledgers(self) -> list[str]:
        """The folded names of all teams, past and present, that have a private folder."""
        folders = json_files.list_folder(f"{self.state}/teams")
        return sorted({folder.rpartition("-")[0] for folder in folders})

    def lock_folder(self, name: str) -> str:
        return self.make_private(f"{self.private_folder(name)}/locks")

    def ledger_folder(self, name: str, created_at: int) -> str:
        return f"{self.private_folder(name)}/{created_at}"

    def creation_times(self, name: str) -> list[int]:
        """When each team of this name that has a ledger was created, earliest first."""
        folders = json_files.list_folder(self.private_folder(name))
        return sorted(int(folder) for folder in folders if folder.isdecimal())

    def last_created_at(self, name: str) -> int:
        return max(self.creation_times(name), default=0)

    def ledger_in(self, folder: str) -> Ledger:
        path = f"{self.make_private(folder)}/ledger.db"
        return Ledger(SqliteDatabase(path, sync=self.disk.sync))

    def past_ledger(self, name: str) -> Ledger | None:
        times = self.creation_times(name)
        return self.ledger_in(self.ledger_folder(name, times[-1])) if times else None

    def past_roster(self, name: str) -> Roster | None:
        """The roster from which the last team of this name can be restored, if there is one."""
        ledger = self.past_ledger(name)
        if ledger is None:
            return None
        with closing(ledger):
            roster = Roster(ledger.records.roster(), name)
        return roster if roster.created_at else None

    def make_private(self, folder: str) -> str:
        try:
            self.disk.make_folder(folder, PRIVATE_MODE)
        except OSError as error:
            raise explain(error) from error
        return folder
