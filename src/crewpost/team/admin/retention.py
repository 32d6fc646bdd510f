"""Deletes old history. Unhandled mail and unfinished tasks always stay."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from crewpost.model import graph, limits, names, stamps
from crewpost.model.events.mail import MailHandled, MailTaken
from crewpost.model.events.members import ShutdownEnded, ShutdownRequested
from crewpost.model.events.tasks import TaskChecked
from crewpost.model.events.teams import HistoryTrimmed
from crewpost.model.records import Deadline
from crewpost.store.ledger import Ledger
from crewpost.store.selection import backend_from_environment
from crewpost.team import settings
from crewpost.team.permissions.answers import FORMS
from crewpost.team.team import Team

_KEPT_HANDLED = 10
_BATCH_SIZE = 5_000
_LONGEST_LOG = 16 * limits.MIB
# These events are the only record of a request to shut down.
_NEVER_FORGOTTEN = (ShutdownRequested, ShutdownEnded)


class Forgotten(NamedTuple):
    """How much history was deleted."""

    events: int = 0
    log_bytes: int = 0


def trim_inboxes(team: Team, *, dry_run: bool = False) -> dict[str, int]:
    """Moves old handled mail from the inboxes to the ledger, and returns how much, by inbox."""
    age = settings.get("retention.max_age").value
    count = settings.get("retention.max_count").value
    oldest = team.store.ledger.now() - settings.seconds(age) if age else 0
    most = _KEPT_HANDLED if count is None and not age else count
    return {name: len(ids) for name, ids in _trim(team, oldest, most, dry_run).items()}


def forget(only: Team | None, age: float, *, dry_run: bool = False) -> Forgotten:
    """Deletes history and logs that are older than `age` seconds, of one team or of all."""
    backend, events, log_bytes = backend_from_environment(), 0, 0
    in_files: set[str] = set()
    for team in [only] if only else map(Team.open, backend.names()):
        team.presence.require_authority(names.HUMAN, "delete history")
        in_files |= _trim_files(team, age, dry_run)
        if not only:
            team.close()
    for ledger, log_folder in backend.every_ledger(only.name if only else None):
        with closing(ledger):
            tasks = ledger.tasks.all()
            unfinished = {task.id for task in tasks if graph.is_unfinished(task)}
            events += _forget_events(ledger, ledger.now() - age, in_files | unfinished, dry_run)
        log_bytes += _forget_logs(Path(log_folder), time.time() - age, dry_run)
        log_bytes += _forget_ignored(Path(log_folder), time.time() - age, unfinished, dry_run)
    return Forgotten(events, log_bytes)


def _trim(team: Team, oldest: float, most: int | None, dry_run: bool) -> dict[str, set[str]]:
    roster = team.roster
    team.presence.sessions.discover(roster)
    moved = {}
    for name in team.store.inboxes.names():
        # A running Claude Code is the only one that may remove entries from its inbox.
        if roster.is_native(name) and not team.presence.is_gone(name, roster):
            continue
        mail = team.store.inboxes.peek(name, handled_too=True)
        handled = [message for message in mail if message.entry.get("read") is True][::-1]
        old = set()
        for rank, message in enumerate(handled):
            sent = stamps.seconds(message.timestamp) or oldest
            if sent < oldest or (most is not None and rank >= most):
                old.add(message.id)
        if old:
            moved[name] = old
            if not dry_run:
                team.store.inboxes.prune(name, old)
    return moved


def _trim_files(team: Team, age: float, dry_run: bool) -> set[str]:
    """Trims the inbox files, and returns the ids that stay in them.

    The ledger must keep those messages, or it would take them for new ones.
    """
    if team.store.host:
        return set()
    if not dry_run:
        # The ledger learns here what Claude Code has left unread or unfinished.
        team.back_up()
    inboxes, leaving = team.store.inboxes, _trim(team, time.time() - age, None, dry_run)
    return {
        message.id
        for name in inboxes.names()
        for message in inboxes.peek(name, handled_too=True)
        if message.id not in leaving.get(name, ())
    }


def _forget_events(ledger: Ledger, before: float, kept: set[str], dry_run: bool) -> int:
    old, count = _unneeded_events(ledger, before, kept), 0
    while batch := list(islice(old, _BATCH_SIZE)):
        if not (count or dry_run):
            # This comes first, so that the highest number stays in use and is not given out again.
            ledger.record(HistoryTrimmed(actor=names.HUMAN, to=stamps.iso(before)))
        if not dry_run:
            ledger.events.delete(batch)
        count += len(batch)
    if count and not dry_run:
        ledger.requests.erase_payloads(FORMS, before)
        # The output of a check goes with the last event that tells of that check.
        still_told = ledger.events.of_types([TaskChecked.type_name()])
        ledger.attempts.delete_checks(before, {entry.data["check"] for entry in still_told})
        ledger.database.vacuum()
    return count


def _unneeded_events(ledger: Ledger, before: float, kept: set[str]) -> Iterator[int]:
    needed = {
        *kept,
        *(key for name in ledger.mail.queue_lengths() for key in ledger.mail.queue_of(name)),
        *ledger.records.all(Deadline),
        *(request.id for request in ledger.requests.open()),
    }
    for event in takewhile(lambda event: event.at < before, ledger.events.after()):
        batch = event.data["ids"] if event.is_a(MailTaken, MailHandled) else ()
        if not event.is_a(*_NEVER_FORGOTTEN) and needed.isdisjoint([event.ref, *batch]):
            yield event.seq


def _forget_logs(folder: Path, before: float, dry_run: bool) -> int:
    """Empties old logs and cuts long ones to their end, in place, since a run may be writing."""
    freed = 0
    for path in (*folder.glob("*.log"), folder.parents[1] / "run.log"):
        with suppress(FileNotFoundError), open(path, "r+b") as log:
            status = os.fstat(log.fileno())
            kept_bytes = 0 if status.st_mtime < before else _LONGEST_LOG
            cut = max(status.st_size - kept_bytes, 0)
            freed += cut
            if cut and not dry_run:
                log.write(os.pread(log.fileno(), _LONGEST_LOG, cut))
                log.truncate()
    return freed


def _forget_ignored(folder: Path, before: float, unfinished: Collection[str], dry_run: bool) -> int:
    freed = 0
    for kept in folder.glob("ignored/task-*"):
        if kept.stat().st_mtime < before and kept.stem.removeprefix("task-") not in unfinished:
            freed += sum(file.lstat().st_size for file in kept.rglob("*") if not file.is_dir())
            if not dry_run:
                shutil.rmtree(kept)
    return freed
