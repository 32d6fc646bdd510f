"""One team in local files."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from crewpost.model import jsontext
from crewpost.model.finding import Finding
from crewpost.model.records import Deletion
from crewpost.model.roster import Roster
from crewpost.store.contract import RosterStore
from crewpost.store.files.inboxes import FileInboxes
from crewpost.store.files.layout import PRIVATE_MODE
from crewpost.store.files.roster import FileRoster
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.locks import FileLocks

# These are imported on first use, so that a command that sends mail does not pay for them.
if TYPE_CHECKING:
    from crewpost.store.files.checkup import Checkup
    from crewpost.store.files.tasks import FileTasks


class FileStore:
    """A team's config, inboxes and task files, with the ledger that backs them."""

    host = ""

    def __init__(self, files: TeamFiles, roster: RosterStore | None = None) -> None:
        self._files = files
        self.ledger = files.ledger
        self.log_folder = f"{files.ledger_folder}/logs"
        self.locks = FileLocks(files.lock_folder)
        self.roster: RosterStore = roster or FileRoster(files)
        self.inboxes = FileInboxes(files, self.roster)
        self._task_stores: list[FileTasks] = []

    @property
    def tasks(self) -> "FileTasks":
        if not self._task_stores:
            from crewpost.store.files.tasks import FileTasks

            self._task_stores.append(FileTasks(self._files))
        # Two threads may each have made one. They must share the first, because its lock nests.
        return self._task_stores[0]

    @cached_property
    def checkup(self) -> "Checkup":
        from crewpost.store.files.checkup import Checkup

        return Checkup(self._files, self.roster, self.inboxes, self.tasks)

    def write_folders(self, roster: Roster) -> None:
        """Makes the team's folders. The config comes last, because it makes the team visible."""
        files = self._files
        files.disk.make_folder(files.task_folder, PRIVATE_MODE)
        files.disk.make_folder(files.team_folder, PRIVATE_MODE)
        files.disk.make_folder(files.inbox_folder)
        files.disk.replace(files.config_file, jsontext.encode_indented(roster.record))

    def restore(self, roster: Roster) -> None:
        """Writes the team's files again from its ledger."""
        self.ledger.records.drop(Deletion)
        self.ledger.mail.return_all_to_outbox()
        self.tasks.restore()
        self.write_folders(roster)
        for recipient in self.ledger.mail.outbox_recipients():
            self.inboxes.deliver(recipient)

    def delete(self) -> None:
        for name in self.inboxes.names():
            self.inboxes.archive(name)
        with self.tasks.exclusive():
            with self.ledger.transaction():
                self.ledger.tasks.put(self.tasks.all().values())
                self.ledger.records.put(Deletion(self.ledger.now()))
            # The config goes first, so that a kill leaves either a whole team or no team.
            self._remove_folder(self._files.team_folder)
            self._remove_folder(os.path.dirname(self._files.inbox_folder))
            self._remove_folder(self._files.task_folder)

    def watched_paths(self, member: str) -> list[str]:
        files = self._files
        return [files.inbox_file(member), files.config_file, files.inbox_folder, files.task_folder]

    def damaged(self) -> list[str]:
        return self.checkup.damaged_files()

    def missing_roster(self) -> Finding | None:
        return self.checkup.missing_config()

    def examine(self) -> Iterable[Finding]:
        return self.checkup.of_team()

    def close(self) -> None:
        self.inboxes.close()
        self.ledger.close()

    def _remove_folder(self, folder: str) -> None:
        import shutil

        # The rename takes the whole folder out of sight in one step.
        hidden = f"{folder}.deleted-{time.time_ns()}"
        with suppress(FileNotFoundError):
            os.rename(folder, hidden)
            self._files.disk.sync_folder(os.path.dirname(folder))
            shutil.rmtree(hidden)
