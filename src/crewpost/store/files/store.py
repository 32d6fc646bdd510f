"""One team's folders, and its ledger."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from crewpost.model import names
from crewpost.model.finding import Finding
from crewpost.model.records import Deletion
from crewpost.model.roster import Roster
from crewpost.store import disk
from crewpost.store.contract import RosterStore
from crewpost.store.disk import Salvage
from crewpost.store.files import roster as roster_file
from crewpost.store.files.inboxes import FileInboxes
from crewpost.store.files.roster import FileRoster
from crewpost.store.files.tasks import FileTasks
from crewpost.store.locks import FileLocks

if TYPE_CHECKING:
    from crewpost.store.files.backend import FileBackend


def has_two_folders(roster: Roster) -> bool:
    """Claude Code 2.1.37 keeps `Code_Review` in `code-review`, but its inboxes in `Code_Review`."""
    return roster.made_by_claude_code and names.file_stem(roster.team) != names.fold_team(
        roster.team
    )


class FileStore:
    host = ""

    def __init__(
        self, backend: "FileBackend", name: str, created_at: int, roster: Roster | None = None
    ) -> None:
        self.team_folder = f"{backend.claude}/teams/{name}"
        apart = roster and has_two_folders(roster) and name == names.fold_team(roster.team)
        stem = names.file_stem(roster.team) if roster and apart else name
        self.inbox_folder = f"{backend.claude}/teams/{stem}/inboxes"
        self.task_folder = f"{backend.claude}/tasks/{name}"
        self._backend = backend
        self._disk = backend.disk
        self._home = home = f"{backend.home_of(name)}/{created_at}"
        guards = backend.guards_of(name)
        self.log_folder = f"{home}/logs"
        self.ledger = backend.ledger_in(home)
        self.locks = FileLocks(guards)
        salvage = Salvage(f"{home}/salvaged", backend.disk, self.ledger.record)
        shared = guards, self.ledger, backend.disk, salvage
        self.roster: RosterStore = FileRoster(self.team_folder, created_at, *shared)
        self.inboxes = FileInboxes(self.inbox_folder, self.team_folder, *shared, self.roster)
        self.tasks = FileTasks(self.task_folder, *shared)

    def delete(self) -> None:
        import shutil

        for name in self.inboxes.names():
            self.inboxes.archive(name)
        with self.tasks.exclusive():
            with self.ledger.transaction():
                self.ledger.save_tasks(self.tasks.all().values())
                self.ledger.records.put(Deletion(self.ledger.now()))
            # Renamed first, so that a kill leaves a whole team or none. The roster goes first.
            for folder in (self.team_folder, os.path.dirname(self.inbox_folder), self.task_folder):
                with suppress(FileNotFoundError):
                    os.rename(folder, doomed := f"{folder}.deleted-{time.time_ns()}")
                    self._disk.sync_folder(os.path.dirname(folder))
                    shutil.rmtree(doomed)

    def examine(self) -> Iterable[Finding]:
        from crewpost.store.files import checkup

        return checkup.of_team(self._backend, self)

    def watched_paths(self, member: str) -> list[str]:
        inbox = f"{self.inbox_folder}/{names.file_stem(member)}.json"
        return [
            inbox,
            f"{self.team_folder}/{roster_file.FILE}",
            self.inbox_folder,
            self.task_folder,
        ]

    def damaged(self) -> list[str]:
        config = f"{self.team_folder}/{roster_file.FILE}"
        snapshot = roster_file.load(config)
        return [*[config] * bool(snapshot and snapshot.value is None), *self.inboxes.damaged()]

    def missing_roster(self) -> Finding | None:
        config, name = f"{self.team_folder}/{roster_file.FILE}", os.path.basename(self.team_folder)
        if os.path.exists(config):
            return None
        if self._backend.remembers_roster(name):
            text = f"{config} was removed, so the team's members are not known."
            return Finding("orphan_team", text, f"`crewpost teams resume {name}` restores it.")
        if disk.list_folder(self.inbox_folder):
            text = f"{self.team_folder} has inboxes but no config, so it is no live team."
            remedy = (
                f"Read its mail with `crewpost read NAME --team {name}`, "
                f"then run `crewpost teams delete {name}`."
            )
            return Finding("orphan_team", text, remedy)
        return None  # It is a task list that never had a team.

    def absorb(self, folder: str) -> None:
        """Take over a folder of this team's inboxes under another spelling."""
        import shutil

        for name in disk.list_folder(folder):
            if name.endswith(".json"):
                self.inboxes.absorb(name.removesuffix(".json"), f"{folder}/{name}")
        shutil.move(folder, f"{self._home}/salvaged/{time.time_ns()}-{os.path.basename(folder)}")

    def close(self) -> None:
        self.inboxes.close()
        self.ledger.close()
