"""What the roster, the inboxes and the tasks of one local team share."""

import os
import time

from crewpost.model import names
from crewpost.model.events.teams import FileSalvaged
from crewpost.model.roster import Roster
from crewpost.store.files.layout import PRIVATE_MODE, Layout, has_inboxes_apart
from crewpost.store.locks import WriterLock


class TeamFiles:
    """One team's paths and ledger, and the means to write its files."""

    def __init__(self, layout: Layout, name: str, created_at: int, roster: Roster | None) -> None:
        """`name` is that of the team's folder, and the roster tells where the inboxes are."""
        self.layout = layout
        self.disk = layout.disk
        self.name = name
        self.created_at = created_at

        inbox_parent = name
        if roster and has_inboxes_apart(roster) and name == names.fold_team(roster.team):
            inbox_parent = names.file_stem(roster.team)
        self.team_folder = f"{layout.teams}/{name}"
        self.config_file = layout.config_of(name)
        self.inbox_folder = f"{layout.teams}/{inbox_parent}/inboxes"
        self.task_folder = f"{layout.task_lists}/{name}"

        self.lock_folder = layout.lock_folder(name)
        self.ledger_folder = layout.ledger_folder(name, created_at)
        self.ledger = layout.ledger_in(self.ledger_folder)

    def inbox_file(self, member: str) -> str:
        return f"{self.inbox_folder}/{names.file_stem(member)}.json"

    def task_file(self, task_id: str) -> str:
        return f"{self.task_folder}/{task_id}.json"

    def writer_lock(self, name: str) -> WriterLock:
        return WriterLock(f"{self.lock_folder}/{name}.guard")

    def salvage_path(self, path: str) -> str:
        """A new path at which to keep a file or folder that is about to be replaced."""
        folder = f"{self.ledger_folder}/salvaged"
        self.disk.make_folder(folder, PRIVATE_MODE)
        return f"{folder}/{time.time_ns()}-{os.path.basename(path)}"

    def set_aside(self, path: str, data: bytes) -> None:
        """Keeps the bytes of a damaged file before the file is rewritten."""
        copy = self.salvage_path(path)
        self.disk.replace(copy, data)
        self.ledger.record(FileSalvaged(file=path, copy=copy))
