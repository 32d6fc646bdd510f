"""A team's `config.json`, which holds its roster."""

import os
import re
import time
from contextlib import suppress

from crewpost.errors import NotFound
from crewpost.model import jsontext
from crewpost.model.events.base import Event
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.store.contract import RosterChange, team_gone
from crewpost.store.files import json_files
from crewpost.store.files.json_files import JsonFile, Signature
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.ledger import Ledger

_REFILL_SECONDS = 5


class FileRoster:
    """The roster of a local team. The file is parsed again only when it has changed."""

    def __init__(self, files: TeamFiles) -> None:
        self._files = files
        self._ledger = files.ledger
        self._last: tuple[Signature | None, JsonFile | None, Roster | None] = None, None, None

    def read(self) -> Roster:
        signature, _, roster = self._last
        with suppress(FileNotFoundError):
            if roster and signature == json_files.signature(os.stat(self._files.config_file)):
                return roster
        _, roster = self._load()
        return roster

    def update(self, change: RosterChange) -> Roster:
        # This raises for a deleted team, before a lock could be made in its folder.
        self.read()
        path = self._files.config_file
        with self._files.writer_lock("roster") as writer, writer.native_lock(path) as lock:
            config, current = self._load()
            roster, events = change(current)
            if config and config.is_damaged:
                self._files.set_aside(path, config.data)
            self._commit(roster, *events)
            self._files.disk.replace(path, jsontext.encode_indented(roster.record), lock)
        return roster

    def back_up(self) -> None:
        roster = self.read()
        if roster.members and roster.record != self._ledger.records.roster():
            self._commit(roster)

    def _commit(self, roster: Roster, *events: Event) -> None:
        with self._ledger.transaction():
            self._ledger.records.put_roster(roster.record)
            self._ledger.record(*events)

    def _load(self) -> tuple[JsonFile | None, Roster]:
        _, last_config, roster = self._last
        config = load(self._files.config_file, last_config)
        is_unchanged = config and roster and config.value is roster.record
        if not is_unchanged:
            roster = as_found(self._files.team_folder, config)
        if roster and config and config.is_damaged:
            roster = repaired(roster, self._ledger, self._files.created_at)
        if roster is None or roster.created_at != self._files.created_at:
            raise team_gone(self._files.name)
        self._last = json_files.settled_signature(config), config, roster
        return config, roster


class EmptyRoster:
    """The roster of a task list that belongs to no team."""

    def __init__(self, name: str) -> None:
        self._roster = Roster({"name": name, "members": []}, name)

    def read(self) -> Roster:
        return self._roster

    def update(self, change: RosterChange) -> Roster:
        raise NotFound(
            f"{self._roster.team} is a task list without a team, so it has no members.",
            "Create a team with `crewpost teams create NAME`.",
        )

    def back_up(self) -> None:
        """There is no roster to copy."""


def load(path: str, known: JsonFile | None = None) -> JsonFile | None:
    # Claude Code 2.1.37 empties the file without a lock, and refills it when it next has time.
    config = json_files.load(path, dict, known)
    while config and _may_be_refilled(config):
        time.sleep(0.01)
        config = json_files.load(path, dict, known)
    return config


def as_found(folder: str, config: JsonFile | None) -> Roster | None:
    """The roster that a team's folder shows, whatever state its config is in."""
    name = os.path.basename(folder)
    if config:
        return Roster(_salvage(config.data) if config.is_damaged else config.value, name)
    # Claude Code leaves inboxes without a config when mail is sent outside any team.
    members = [{"name": stem} for stem in sorted(json_files.stems_in(f"{folder}/inboxes"))]
    return Roster({"name": name, "members": members}, name) if members else None


def repaired(salvaged: Roster, ledger: Ledger, created_at: int) -> Roster:
    """What is left of a damaged config, laid over the last config that the ledger saw."""
    last = Roster(ledger.records.roster(), salvaged.team)
    members = list((last.members | salvaged.members).values())
    record = last.record | salvaged.record | {"members": members}
    return Roster({"name": last.team, "createdAt": created_at} | record, last.team)


def _may_be_refilled(config: JsonFile) -> bool:
    _, size, changed_at = config.signature
    return size == 0 and abs(time.time() - changed_at / 1e9) < _REFILL_SECONDS


def _salvage(data: bytes) -> Record:
    """The simple fields that stand before the members, and each member that is whole."""
    head, _, rest = data.partition(b'"members"')
    record: Record = {}
    for field in re.findall(rb'"\w+"\s*:\s*(?:"[^"\\]*"|\d+(?=\s*,))', head[:65536]):
        with suppress(ValueError):
            record = jsontext.decode(b"{%s}" % field) | record
    return record | {"members": jsontext.salvage(rest, lambda row: "name" in row)}
