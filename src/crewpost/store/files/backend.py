"""The teams in a Claude folder: finding, creating and restoring them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.records import Deletion
from crewpost.model.roster import Roster
from crewpost.store.contract import name_taken
from crewpost.store.disk import Disk
from crewpost.store.files import json_files
from crewpost.store.files import roster as roster_file
from crewpost.store.files.layout import Layout, folder_name
from crewpost.store.files.store import FileStore
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.ledger import Ledger
from crewpost.store.locks import FileLocks, WriterLock


class FileBackend:
    """The store backend that keeps teams in Claude Code's own files."""

    host = ""

    def __init__(self, claude_folder: str, state_folder: str, *, sync: bool) -> None:
        self._layout = Layout(claude_folder, state_folder, Disk(sync=sync))

    # Finding teams

    def names(self) -> list[str]:
        # A folder without a config, beside one with a config under another spelling, holds only
        # more inboxes of that team.
        folders = self._layout.team_folders()
        configured = set(filter(self._layout.has_config, folders))
        taken = {names.fold_team(folder) for folder in configured}
        return [
            name for name in folders if name in configured or names.fold_team(name) not in taken
        ]

    def is_stray(self, name: str) -> bool:
        return not self._layout.has_config(name) and self._layout.past_roster(name) is None

    def open(self, name: str) -> FileStore | None:
        folder = self._folder_of(name)
        if folder is None:
            return None
        config = roster_file.load(self._layout.config_of(folder))
        roster = roster_file.as_found(f"{self._layout.teams}/{folder}", config)
        if roster is None:
            return None
        created_at = roster.created_at
        if config and config.is_damaged:
            # The config may have lost the team's name, which tells where the inboxes are.
            created_at = created_at or self._layout.last_created_at(folder)
            ledger = self._layout.ledger_in(self._layout.ledger_folder(folder, created_at))
            with closing(ledger):
                roster = roster_file.repaired(roster, ledger, created_at)
        return FileStore(TeamFiles(self._layout, folder, created_at, roster))

    def open_task_list(self, name: str) -> FileStore | None:
        if "." in name or name not in json_files.list_folder(self._layout.task_lists):
            return None
        files = TeamFiles(self._layout, name, self._layout.last_created_at(name), None)
        return FileStore(files, roster_file.EmptyRoster(name))

    def past_ledger(self, name: str) -> Ledger | None:
        return self._layout.past_ledger(name)

    def removed_rosters(self) -> Iterator[Roster]:
        present = {names.fold_team(name) for name in self.names() if self._layout.has_config(name)}
        for name in self._layout.names_with_ledgers():
            ledger = None if name in present else self.past_ledger(name)
            if ledger is None:
                continue
            with closing(ledger):
                roster = Roster(ledger.records.roster(), name)
                was_deleted_by_user = ledger.records.get(Deletion) is not None
            if roster.created_at and not was_deleted_by_user:
                yield roster

    def every_ledger(self, name: str | None) -> Iterator[tuple[Ledger, str]]:
        for team in [name] if name else self._layout.names_with_ledgers():
            for created_at in self._layout.creation_times(team):
                folder = self._layout.ledger_folder(team, created_at)
                yield self._layout.ledger_in(folder), f"{folder}/logs"

    def examine(self) -> Iterator[Finding]:
        teams = {names.fold_team(name) for name in self.names()}
        for name in sorted(json_files.list_folder(self._layout.task_lists)):
            store = None if names.fold_team(name) in teams else self.open_task_list(name)
            if store:
                with closing(store):
                    findings = list(store.checkup.of_task_list())
                yield from findings

    # Making teams

    def create(self, roster: Roster, event: Event) -> FileStore:
        self._refuse_taken(roster.team)
        self._layout.make_private(self._layout.state)
        with self._lock_all_teams():
            self._refuse_taken(roster.team)
            roster = self._as_newest(roster)
            store = FileStore(TeamFiles(self._layout, roster.team, roster.created_at, None))
            with store.ledger.transaction():
                store.ledger.records.put_roster(roster.record)
                store.ledger.record(event)
            self._set_old_tasks_aside(roster)
            store.write_folders(roster)
        return store

    def import_ledger(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        import shutil

        folder = self.private_folder(roster.team)
        draft = f"{folder}/importing"
        with WriterLock(f"{draft}.guard"):
            roster = self._as_newest(roster)
            shutil.rmtree(draft, ignore_errors=True)
            with closing(self._layout.ledger_in(draft)) as ledger, ledger.transaction():
                fill(ledger, roster)
            self._refuse_taken(roster.team)
            self._set_old_tasks_aside(roster)
            os.rename(draft, self._layout.ledger_folder(roster.team, roster.created_at))
            self._layout.disk.sync_folder(folder)

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        if self._layout.has_config(self._folder_of(name) or name):
            return False
        roster = self._layout.past_roster(name)
        if roster is None:
            return False
        files = TeamFiles(self._layout, folder_name(roster), roster.created_at, roster)
        with self._lock_all_teams(), closing(FileStore(files)) as store:
            if self._layout.has_config(files.name):
                return False
            if unless_deleted and store.ledger.records.get(Deletion):
                return False
            store.restore(roster)
        return True

    # This machine

    def locks(self, name: str) -> FileLocks:
        return FileLocks(self._layout.lock_folder(name))

    def private_folder(self, name: str) -> str:
        return self._layout.make_private(self._layout.private_folder(name))

    def folders(self) -> Sequence[str]:
        return self._layout.claude, self._layout.state

    def watched_paths(self) -> list[str]:
        teams = self._layout.teams
        return [teams, *(f"{teams}/{name}" for name in json_files.list_folder(teams))]

    def environment(self) -> dict[str, str]:
        variables = {"CREWPOST_HOME": self._layout.state}
        # Setting CLAUDE_CONFIG_DIR also moves Claude Code's login, so it stays unset if it was.
        if os.environ.get("CLAUDE_CONFIG_DIR"):
            variables["CLAUDE_CONFIG_DIR"] = self._layout.claude
        return variables

    def wait_out_outages(
        self, should_wait: Callable[[], bool], on_reconnect: Callable[[float], None]
    ) -> None:
        """There is nothing to do, because local files have no outages."""

    def _lock_all_teams(self) -> WriterLock:
        return WriterLock(f"{self._layout.state}/teams.guard")

    def _folder_of(self, name: str) -> str | None:
        """The folder of the team that has this name, in any spelling."""
        if self._layout.is_team(name) and self._layout.has_config(name):
            return name
        alike = [team for team in self.names() if names.fold_team(team) == names.fold_team(name)]
        if name in alike:
            return name
        return alike[0] if alike else None

    def _refuse_taken(self, name: str) -> None:
        if folder := self._folder_of(name):
            raise name_taken(folder)

    def _as_newest(self, roster: Roster) -> Roster:
        """Two teams that are made within one millisecond must still not share a ledger."""
        created_at = max(roster.created_at, self._layout.last_created_at(roster.team) + 1)
        return Roster(roster.record | {"createdAt": created_at}, roster.team)

    def _set_old_tasks_aside(self, roster: Roster) -> None:
        """The tasks that an earlier team of this name left behind are not the new team's work."""
        folder = f"{self._layout.task_lists}/{folder_name(roster)}"
        if json_files.list_folder(folder):
            os.rename(folder, f"{folder}.before-{roster.created_at}")
