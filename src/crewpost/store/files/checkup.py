"""Damage and leftovers in a Claude folder."""

import glob
import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from crewpost.errors import CrewpostError
from crewpost.model import names, task
from crewpost.model.finding import Finding
from crewpost.store import disk
from crewpost.store.contract import Change
from crewpost.store.files import roster as roster_file
from crewpost.store.locks import STALE_SECONDS, NativeLock

if TYPE_CHECKING:
    from crewpost.store.files.backend import FileBackend
    from crewpost.store.files.store import FileStore


def of_team(backend: "FileBackend", store: "FileStore") -> Iterator[Finding]:
    folders = store.team_folder, store.inbox_folder, store.task_folder
    for folder in folders:
        for name in sorted(disk.list_folder(folder)):
            if finding := _lock(f"{folder}/{name}"):
                yield finding
    if finding := store.missing_roster():
        yield finding
    yield from _torn(store)
    yield from _split(backend, store)


def of_site(backend: "FileBackend") -> Iterator[Finding]:
    """Deleted teams whose work or mail is left."""
    teams = {names.fold_team(name) for name in backend.names()}
    for name in sorted(disk.list_folder(f"{backend.claude}/tasks")):
        if names.fold_team(name) not in teams and (store := backend.open_task_list(name)):
            unfinished = [t for t in store.tasks.all().values() if not t.completed]
            restorable = store.ledger.records.roster()
            store.close()
            if count := sum(not each.hidden for each in unfinished):
                look = f"`crewpost tasks list --team {name}`"
                remedy = f"Run `crewpost teams resume {name}`." if restorable else f"See {look}."
                text = f"The task list {name} has {count} open, and no team."
                yield Finding("orphan_tasks", text, remedy, problem=False)


def _lock(path: str) -> Finding | None:
    # The task folder's own `.lock` is the thing that is locked, not a lock.
    if not path.endswith((".json.lock", ".lock.lock")):
        return None
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    if time.time() - status.st_mtime < STALE_SECONDS:
        return None
    if stat.S_ISDIR(status.st_mode):
        text = f"The lock {path} is stale."
    else:
        text = f"{path} is a file, which shuts Claude Code out for good."
    return Finding("stale_lock", text, "Remove it.", fix=partial(_unlock, path))


def _unlock(path: str) -> None:
    # Taking it breaks it only if it is stale still, and waits for a program that holds the file.
    with NativeLock(path):
        if os.path.isfile(path):
            os.unlink(path)


def _torn(store: "FileStore") -> Iterator[Finding]:
    salvage = "--fix keeps what is whole, and sets the damaged bytes aside."
    config = f"{store.team_folder}/{roster_file.FILE}"
    files: list[tuple[str, type, Callable[[], object]]] = []
    files.append((config, dict, partial(store.roster.update, lambda roster: (roster, []))))
    for name in store.inboxes.names():
        path = f"{store.inbox_folder}/{names.file_stem(name)}.json"
        files.append((path, list, partial(store.inboxes.prune, name, set())))
    for path in glob.glob(f"{glob.escape(store.task_folder)}/[0-9]*.json"):
        task_id = os.path.basename(path).removesuffix(".json")
        if task.is_id(task_id):
            files.append((path, dict, partial(store.tasks.update, task_id, Change)))
    for path, shape, fix in files:
        try:
            snapshot = roster_file.load(path) if path == config else disk.load(path, shape)
        except CrewpostError as error:
            yield Finding("unreadable_file", error.cause, error.remedy)
            continue
        if snapshot and snapshot.value is None:
            yield Finding("torn_file", f"{path} is not valid.", salvage, fix=fix)
        elif snapshot and not disk.is_plain_utf8(snapshot.data):
            text = f"{path} has a byte-order mark or is not UTF-8, so Claude Code may discard it."
            yield Finding("torn_file", text, "--fix saves it as plain UTF-8.", fix=fix)


def _split(backend: "FileBackend", store: "FileStore") -> Iterator[Finding]:
    own = names.fold_team(os.path.basename(store.team_folder))
    for name in backend.team_folders():
        folder = f"{backend.claude}/teams/{name}"
        inboxes = f"{folder}/inboxes"
        if names.fold_team(name) != own or inboxes == store.inbox_folder:
            continue
        if folder != store.team_folder and os.path.exists(f"{folder}/{roster_file.FILE}"):
            text = f"The team has a second roster under another spelling, in {folder}."
            yield Finding("split_team", text, "Delete the one that is not in use.")
        elif disk.list_folder(inboxes):
            text = f"Nobody reads the inboxes in {inboxes}, under another spelling of the team."
            fix = partial(store.absorb, inboxes)
            yield Finding("split_team", text, "--fix delivers their mail.", fix=fix)
