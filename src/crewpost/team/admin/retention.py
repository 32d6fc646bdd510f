"""Letting go of old history. Mail that is not handled and work that is open always stay."""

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
_AT_ONCE = 5_000
_LONGEST_LOG = 16 * limits.MIB
# These are all that is known of a request to shut down.
_NEVER_FORGOTTEN = (ShutdownRequested, ShutdownEnded)


class Forgotten(NamedTuple):
    events: int = 0
    log_bytes: int = 0


def trim_inboxes(team: Team, *, dry_run: bool = False) -> dict[str, int]:
    """Move old handled mail from the inboxes to the ledger. Returns how much, by inbox."""
    age, count = (settings.get(f"retention.{key}").value for key in ("max_age", "max_count"))
    oldest = team.store.ledger.now() - settings.seconds(age) if age else 0
    most = _KEPT_HANDLED if count is None and not age else count
    return {name: len(ids) for name, ids in _trim(team, oldest, most, dry_run).items()}


def forget(only: Team | None, age: float, *, dry_run: bool = False) -> Forgotten:
    """Delete history and logs older than `age` seconds: of all teams, or those of one name."""
    backend, events, log_bytes = backend_from_environment(), 0, 0
    in_files: set[str] = set()
    for team in [only] if only else map(Team.open, backend.names()):
        team.presence.require_authority(names.HUMAN, "delete history")
        in_files |= _settle_files(team, age, dry_run)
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
    team.presence.sessions.discover(roster := team.roster)
    moved = {}
    for name in team.store.inboxes.names():
        if roster.is_native(name) and not team.presence.is_gone(name, roster):
            continue  # only an inbox's reader removes from it
        mail = team.store.inboxes.peek(name, handled_too=True)
        handled = [message for message in mail if message.entry.get("read") is True][::-1]
        doomed = {
            message.id
            for rank, message in enumerate(handled)
            if (most is not None and rank >= most)
            or (stamps.seconds(message.timestamp) or oldest) < oldest
        }
        if doomed:
            moved[name] = doomed
            if not dry_run:
                team.store.inboxes.prune(name, doomed)
    return moved


def _settle_files(team: Team, age: float, dry_run: bool) -> set[str]:
    """The ids that stay in inbox files. Forgotten, such mail would be taken for new."""
    if team.store.host:
        return set()
    if not dry_run:
        team.back_up()  # so that the ledger knows what Claude Code has left open
    inboxes, leaving = team.store.inboxes, _trim(team, time.time() - age, None, dry_run)
    return {
        message.id
        for name in inboxes.names()
        for message in inboxes.peek(name, handled_too=True)
        if message.id not in leaving.get(name, ())
    }


def _forget_events(ledger: Ledger, before: float, kept: set[str], dry_run: bool) -> int:
    old, count = _spent_events(ledger, before, kept), 0
    while batch := list(islice(old, _AT_ONCE)):
        if not (count or dry_run):
            # First, so that the highest number stays in use and is never given out again.
            ledger.record(HistoryTrimmed(actor=names.HUMAN, to=stamps.iso(before)))
        if not dry_run:
            ledger.events.delete(batch)
        count += len(batch)
    if count and not dry_run:
        ledger.requests.erase_payloads(FORMS, before)
        # The output of a check goes with the last event that tells of that check.
        told = ledger.events.after(0, [TaskChecked.type_name()])
        ledger.attempts.delete_checks(
            before, {e.data["check"] for e in told if e.is_a(TaskChecked)}
        )
        ledger.database.vacuum()
    return count


def _spent_events(ledger: Ledger, before: float, kept: set[str]) -> Iterator[int]:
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
    """An old one is emptied and a long one cut to its end, in place, since a run may be writing."""
    freed = 0
    for path in (*folder.glob("*.log"), folder.parents[1] / "run.log"):
        with suppress(FileNotFoundError), open(path, "r+b") as log:
            status = os.fstat(log.fileno())
            cut = status.st_size - (0 if status.st_mtime < before else _LONGEST_LOG)
            freed += max(cut, 0)
            if cut > 0 and not dry_run:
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
