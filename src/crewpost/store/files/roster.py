"""A team's `config.json`."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from crewpost.errors import NotFound
from crewpost.model import jsontext
from crewpost.model.events.base import Event
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.store import disk
from crewpost.store.disk import Disk, FileContent, Salvage, Signature
from crewpost.store.ledger import Ledger
from crewpost.store.locks import Guard

FILE = "config.json"
_REFILL_SECONDS = 5


def load(path: str, known: FileContent | None = None) -> FileContent | None:
    """Claude Code 2.1.37 empties the file, without a lock, and refills it when it next has time."""
    while (snapshot := disk.load(path, dict, known)) and _may_be_refilled(snapshot):
        time.sleep(0.01)
    return snapshot


def read_folder(folder: str, snapshot: FileContent | None) -> Roster | None:
    """The roster that a team's folder shows, whatever state its config is in."""
    name = os.path.basename(folder)
    if snapshot is None:
        # Claude Code leaves inboxes without a config when mail is sent outside any team.
        inboxes = [file for file in disk.list_folder(f"{folder}/inboxes") if file.endswith(".json")]
        members = [{"name": file.removesuffix(".json")} for file in sorted(inboxes)]
        return Roster({"name": name, "members": members}, name) if members else None
    return Roster(snapshot.value if snapshot.value is not None else _salvage(snapshot.data), name)


def repaired(salvaged: Roster, ledger: Ledger, created_at: int) -> Roster:
    """What is left of a damaged config, laid over the last one that the ledger saw."""
    last = Roster(ledger.records.roster(), salvaged.team)
    members = list((last.members | salvaged.members).values())
    record = last.record | salvaged.record | {"members": members}
    return Roster({"name": last.team, "createdAt": created_at} | record, last.team)


class FileRoster:
    def __init__(
        self,
        folder: str,
        created_at: int,
        guards: str,
        ledger: Ledger,
        writer: Disk,
        salvage: Salvage,
    ) -> None:
        self._folder = folder
        self._path = f"{folder}/{FILE}"
        self._created_at = created_at
        self._guard_path = f"{guards}/roster.guard"
        self._ledger = ledger
        self._disk = writer
        self._salvage = salvage
        self._cached: tuple[Signature | None, FileContent | None, Roster] | None = None

    def read(self) -> Roster:
        if cached := self._cached:
            with suppress(FileNotFoundError):
                if cached[0] == disk.signature(os.stat(self._path)):
                    return cached[2]
        return self._load()[1]

    def update(self, change: Callable[[Roster], tuple[Roster, list[Event]]]) -> Roster:
        self.read()
        with Guard(self._guard_path) as guard, guard.native(self._path) as lock:
            snapshot, current = self._load()
            roster, events = change(current)
            if snapshot and snapshot.value is None:
                self._salvage.set_aside(self._path, snapshot.data)
            self.remember(roster, *events)
            self._disk.replace(self._path, jsontext.encode_indented(roster.record), lock)
        return roster

    def back_up(self) -> None:
        roster = self.read()
        if roster.members and roster.record != self._ledger.records.roster():
            self.remember(roster)

    def remember(self, roster: Roster, *events: Event) -> None:
        with self._ledger.transaction():
            self._ledger.records.put_roster(roster.record)
            self._ledger.record(*events)

    def _load(self) -> tuple[FileContent | None, Roster]:
        cached = self._cached
        snapshot = load(self._path, cached[1] if cached else None)
        if snapshot and cached and snapshot.value is cached[2].record:
            roster: Roster | None = cached[2]
        else:
            roster = read_folder(self._folder, snapshot)
        if roster and snapshot and snapshot.value is None:
            roster = repaired(roster, self._ledger, self._created_at)
        if roster is None or roster.created_at != self._created_at:
            raise NotFound(
                f"The team {os.path.basename(self._folder)!r} was deleted or replaced.",
                "See `crewpost teams list`.",
            )
        self._cached = snapshot and disk.settled(snapshot.signature), snapshot, roster
        return snapshot, roster


class EmptyRoster:
    """For a task list that belongs to no team."""

    def __init__(self, name: str) -> None:
        self._roster = Roster({"name": name, "members": []}, name)

    def read(self) -> Roster:
        return self._roster

    def update(self, change: Callable[[Roster], tuple[Roster, list[Event]]]) -> Roster:
        raise NotFound(f"{self._roster.team} is a task list, not a team.")

    def back_up(self) -> None:
        pass


def _may_be_refilled(snapshot: FileContent) -> bool:
    _, size, changed = snapshot.signature
    return size == 0 and abs(time.time() - changed / 1e9) < _REFILL_SECONDS


def _salvage(data: bytes) -> Record:
    head, _, rest = data.partition(b'"members"')
    record: Record = {}
    for field in re.findall(rb'"\w+"\s*:\s*(?:"[^"\\]*"|\d+(?=\s*,))', head[:65536]):
        with suppress(ValueError):
            record = jsontext.decode(b"{%s}" % field) | record
    return record | {"members": jsontext.salvage(rest, lambda row: "name" in row)}
