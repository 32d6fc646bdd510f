"""Finds damage and leftovers among a team's files."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import partial

from crewpost.errors import CrewpostError
from crewpost.model import names, task
from crewpost.model.finding import Finding
from crewpost.store.contract import Change, RosterStore
from crewpost.store.files import json_files
from crewpost.store.files import roster as roster_file
from crewpost.store.files.inboxes import FileInboxes
from crewpost.store.files.json_files import JsonFile
from crewpost.store.files.tasks import FileTasks
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.locks import STALE_SECONDS, NativeLock


class Checkup:
    """Looks at one team's files. Nothing changes until a finding's `fix` is called."""

    def __init__(
        self, files: TeamFiles, roster: RosterStore, inboxes: FileInboxes, tasks: FileTasks
    ) -> None:
        self._files = files
        self._roster = roster
        self._inboxes = inboxes
        self._tasks = tasks

    def of_team(self) -> Iterator[Finding]:
        for folder in (self._files.team_folder, self._files.inbox_folder, self._files.task_folder):
            for name in sorted(json_files.list_folder(folder)):
                yield from _stale_lock(f"{folder}/{name}")
        if finding := self.missing_config():
            yield finding
        yield from self._invalid_files()
        yield from self._other_spellings()

    def of_task_list(self) -> Iterator[Finding]:
        """For tasks whose team is gone, or which never had a team."""
        name = self._files.name
        open_tasks = [t for t in self._tasks.all().values() if not (t.completed or t.hidden)]
        if not open_tasks:
            return
        if self._files.ledger.records.roster():
            remedy = f"Run `crewpost teams resume {name}`."
        else:
            remedy = f"See `crewpost tasks list --team {name}`."
        text = f"The task list {name} has no team, and {len(open_tasks)} of its tasks are open."
        yield Finding("orphan_tasks", text, remedy, problem=False)

    def damaged_files(self) -> list[str]:
        config = roster_file.load(self._files.config_file)
        damaged = [self._files.config_file] if config and config.is_damaged else []
        return damaged + self._inboxes.damaged_files()

    def missing_config(self) -> Finding | None:
        files, name = self._files, self._files.name
        if os.path.exists(files.config_file):
            return None
        if files.layout.past_roster(name):
            text = f"{files.config_file} was removed, so the team's members are not known."
            return Finding("orphan_team", text, f"`crewpost teams resume {name}` restores it.")
        if json_files.list_folder(files.inbox_folder):
            text = f"{files.team_folder} has inboxes but no config, so it is not a live team."
            remedy = (
                f"Read its mail with `crewpost read NAME --team {name}`, "
                f"then run `crewpost teams delete {name}`."
            )
            return Finding("orphan_team", text, remedy)
        # These files are a task list that never had a team.
        return None

    def _invalid_files(self) -> Iterator[Finding]:
        # Any write to a file repairs it, so each fix is a write that changes nothing.
        files = self._files
        fix: Callable[[], object] = partial(self._roster.update, lambda roster: (roster, []))
        yield from _invalid_file(files.config_file, roster_file.load, fix)
        for name in self._inboxes.names():
            fix = partial(self._inboxes.prune, name, ())
            load = partial(json_files.load, shape=list)
            yield from _invalid_file(files.inbox_file(name), load, fix)
        for task_id in filter(task.is_id, json_files.stems_in(files.task_folder)):
            fix = partial(self._tasks.update, task_id, Change)
            load = partial(json_files.load, shape=dict)
            yield from _invalid_file(files.task_file(task_id), load, fix)

    def _other_spellings(self) -> Iterator[Finding]:
        files, layout = self._files, self._files.layout
        for name in layout.team_folders():
            folder = f"{layout.teams}/{name}"
            inboxes = f"{folder}/inboxes"
            if (
                names.fold_team(name) != names.fold_team(files.name)
                or inboxes == files.inbox_folder
            ):
                continue
            if name != files.name and layout.has_config(name):
                text = f"The team has a second roster under another spelling, in {folder}."
                yield Finding("split_team", text, "Delete the folder that is not in use.")
            elif json_files.list_folder(inboxes):
                text = f"Nobody reads the inboxes in {inboxes}, under another spelling of the team."
                fix = partial(self._inboxes.take_over_folder, inboxes)
                yield Finding("split_team", text, "--fix delivers their mail.", fix=fix)


def _invalid_file(
    path: str, load: Callable[[str], JsonFile | None], fix: Callable[[], object]
) -> Iterator[Finding]:
    try:
        file = load(path)
    except CrewpostError as error:
        yield Finding("unreadable_file", error.cause, error.remedy)
        return
    if file and file.is_damaged:
        remedy = "--fix keeps what is whole, and sets the damaged bytes aside."
        yield Finding("torn_file", f"{path} is not valid.", remedy, fix=fix)
    elif file and not file.is_plain_utf8:
        text = f"{path} has a byte-order mark or is not UTF-8, so Claude Code may discard it."
        yield Finding("torn_file", text, "--fix saves the file as plain UTF-8.", fix=fix)


def _stale_lock(path: str) -> Iterator[Finding]:
    # The file `.lock` in a task folder is not a lock. It is what `.lock.lock` locks.
    if not path.endswith((".json.lock", ".lock.lock")):
        return
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return
    if time.time() - status.st_mtime < STALE_SECONDS:
        return
    if stat.S_ISDIR(status.st_mode):
        text = f"The lock {path} is stale."
    else:
        text = f"The lock {path} is a file, which shuts Claude Code out for good."
    yield Finding("stale_lock", text, "--fix removes the lock.", fix=partial(_remove_lock, path))


def _remove_lock(path: str) -> None:
    # Taking the lock breaks it only if it is still stale, and waits for a program that is using it.
    with NativeLock(path):
        if os.path.isfile(path):
            os.unlink(path)
