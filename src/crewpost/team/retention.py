"""Letting go of old history. Mail that is not handled and work that is open always stay."""

import glob
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import islice, takewhile
from typing import NamedTuple

from crewpost.protocol import limits, names, stamps
from crewpost.protocol.events import Event
from crewpost.protocol.task import COMPLETED, DELETED
from crewpost.store import site_from_environment
from crewpost.store.ledger import Ledger
from crewpost.team import settings
from crewpost.team.team import Team

_KEPT_HANDLED = 10
_AT_ONCE = 5_000
_LONGEST_LOG = 16 * limits.MIB


class Forgotten(NamedTuple):
    events: int = 0
    log_bytes: int = 0


def trim_inboxes(team: Team, *, dry_run: bool = False) -> dict[str, int]:
    """Move old handled mail from the inboxes to the ledger. Returns how much, by inbox."""
    age, count = (settings.get(f"retention.{key}").value for key in ("max_age", "max_count"))
    oldest = team.store.ledger.now() - settings.seconds(age) if age else 0
    most = _KEPT_HANDLED if count is None and not age else count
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
            moved[name] = len(doomed)
            if not dry_run:
                team.store.inboxes.prune(name, doomed)
    return moved


def forget(only: Team | None, age: float, *, dry_run: bool = False) -> Forgotten:
    """Delete history and logs older than `age` seconds: of all teams, or those of one name."""
    site, events, log_bytes = site_from_environment(), 0, 0
    for team in [only] if only else map(Team.open, site.names()):
        team.presence.require_authority(names.HUMAN, "delete history")
        team.snapshot()  # so that the ledger knows what Claude Code has left open
        if not only:
            team.close()
    for ledger, log_folder in site.every_ledger(only.name if only else None):
        with closing(ledger):
            events += _forget_events(ledger, ledger.now() - age, dry_run)
        log_bytes += _forget_logs(log_folder, time.time() - age, dry_run)
    return Forgotten(events, log_bytes)


def _forget_events(ledger: Ledger, before: float, dry_run: bool) -> int:
    old, count = _spent_events(ledger, before), 0
    while batch := list(islice(old, _AT_ONCE)):
        if not (count or dry_run):
            # First, so that the highest number stays in use and is never given out again.
            ledger.record(Event("history_trimmed", names.HUMAN, None, {"to": stamps.iso(before)}))
        if not dry_run:
            ledger.forget_events(batch)
        count += len(batch)
    if count and not dry_run:
        ledger.forget_ended_requests(before)
        ledger.reclaim()
    return count


def _spent_events(ledger: Ledger, before: float) -> Iterator[int]:
    open_mail = {key for name in ledger.backlog() for key in ledger.queued(name)}
    tasks = ledger.recall_tasks().values()
    needed = {
        *open_mail,
        *ledger.facts("deadline"),
        *(request.id for request in ledger.open_requests()),
        *(task.id for task in tasks if task.status not in (COMPLETED, DELETED)),
    }
    for event in takewhile(lambda event: event.at < before, ledger.events()):
        if not _concerns(event, needed):
            yield event.seq


def _concerns(event: Event, ids: Collection[str]) -> bool:
    batch = event.data["ids"] if event.type == "mail_taken" else ()
    return event.ref in ids or any(key in ids for key in batch)


def _forget_logs(folder: str, before: float, dry_run: bool) -> int:
    """An old one is emptied and a long one cut to its end, in place, since a run may be writing."""
    team_folder, freed = os.path.dirname(os.path.dirname(folder)), 0
    for path in (*glob.glob(f"{glob.escape(folder)}/*.log"), f"{team_folder}/run.log"):
        with suppress(FileNotFoundError), open(path, "r+b") as log:
            status = os.fstat(log.fileno())
            cut = status.st_size - (0 if status.st_mtime < before else _LONGEST_LOG)
            freed += max(cut, 0)
            if cut > 0 and not dry_run:
                end = os.pread(log.fileno(), _LONGEST_LOG, cut)
                log.write(end)
                log.truncate()
    for kept in glob.glob(f"{glob.escape(folder)}/ignored/*"):
        if os.stat(kept).st_mtime < before and not dry_run:
            shutil.rmtree(kept)
    return freed
