"""Reading the log: all of it, a search, or the story of one id."""

import time
from collections.abc import Iterator
from itertools import islice

from crewpost.errors import NotFound
from crewpost.model.events.base import Event, LogEntry
from crewpost.model.events.teams import HistoryTrimmed, Notice, TeamDeleted
from crewpost.model.jsontext import Record
from crewpost.store.ledger import Ledger

_MOST_PREFILTERS = 8
_BATCH = 1_000
_LOOK_SECONDS = 0.1
_SHORTEST_COMMIT_ID = 7


class History:
    """The log of one team, which can still be read after the team is deleted."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.last_seq = ledger.events.last_seq
        self.after = ledger.events.after

    def record(self, event: Event) -> None:
        self._ledger.record(event)

    def record_entry(self, entry: LogEntry) -> None:
        """For an event of a type that a plug-in has made up."""
        self._ledger.events.append([entry])

    def announce(self, text: str) -> None:
        """Tells whoever is watching the run."""
        self.record(Notice(text=text))

    def events(self, *, search: str = "", after: int = 0) -> Iterator[Record]:
        """The events, oldest first. With `search`, those that hold all its words, in any case."""
        for event in self._ledger.events.after(after, search.split()[:_MOST_PREFILTERS]):
            shown = event.to_json()
            if holds(shown, search):
                yield shown

    def batches(self, after: int = 0, *, follow: bool = False) -> Iterator[list[LogEntry]]:
        """The later events in batches. An empty batch says that there are no more for now.

        That ends the iteration, unless `follow` is set and the team has not been deleted.
        """
        while True:
            batch = list(islice(self._ledger.events.after(after), _BATCH))
            yield batch
            if batch:
                follow = follow and not batch[-1].is_a(TeamDeleted)
                after = batch[-1].seq
            elif follow:
                time.sleep(_LOOK_SECONDS)
            else:
                return

    def of_types(self, *kinds: type[Event]) -> list[LogEntry]:
        """Oldest first."""
        return self._ledger.events.of_types([kind.type_name() for kind in kinds])

    def latest_mail(self, search: str = "", *, before: int | None = None) -> Iterator[LogEntry]:
        """Newest first. A message that lacks a word of `search` may be left out."""
        return self._ledger.events.latest_messages(search.split()[:_MOST_PREFILTERS], before=before)

    def last_roster(self) -> Record:
        return self._ledger.records.roster()

    def trimmed_to(self) -> str | None:
        """The latest time before which `cleanup` has deleted finished history."""
        return max((entry.data["to"] for entry in self.of_types(HistoryTrimmed)), default=None)

    def about(self, ref: str) -> list[Record]:
        """What became of a message, request or task."""
        ref = ref.removeprefix("#")
        events = self._ledger.events.about(ref)
        if not events and len(ref) >= _SHORTEST_COMMIT_ID:
            task_id = self._task_merged_as(ref)
            events = self._ledger.events.about(task_id) if task_id else []
        if not events:
            trimmed = self.trimmed_to()
            loss = f" `cleanup` has deleted finished history before {trimmed}." if trimmed else ""
            raise NotFound(
                f"The log has no message, request, task or commit {ref[:80]!r}.{loss}",
                "See `crewpost log`.",
            )
        for message in [event for event in events if event.target]:
            batches = self._ledger.events.receipts_of(message)
            events += [event._replace(data={"ids": [ref]}) for event in batches]
        return [event.to_json() for event in sorted(events, key=lambda event: event.seq)]

    def _task_merged_as(self, commit: str) -> str | None:
        from crewpost.model.events.tasks import TaskMerged

        for entry in self._ledger.events.after(0, [commit]):
            merged = entry.read(TaskMerged)
            if merged and merged.commit.startswith(commit):
                return merged.ref
        return None


def holds(event: Record, search: str) -> bool:
    """Whether the event has all the words of `search`, in any case."""
    text = _searchable(event) if search else ""
    return all(word in text for word in search.casefold().split())


def _searchable(event: Record) -> str:
    values = (value for name, value in event.items() if name not in ("seq", "time"))
    return " ".join(str(value) for value in values if value is not None).casefold()
