"""Reading the log: all of it, a search, or the story of one id."""

from collections.abc import Iterator

from crewpost.errors import NotFound
from crewpost.protocol.events import Event
from crewpost.protocol.jsontext import Record
from crewpost.store.ledger import Ledger

_MOST_PREFILTERS = 8


class History:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.last_seq = ledger.last_seq

    def record(self, kind: str, actor: str, ref: str | None = None, /, **details: object) -> None:
        self._ledger.record(Event(kind, actor, ref, details))

    def events(self, *, search: str = "", after: int = 0) -> Iterator[Record]:
        """Oldest first. With `search`, those that hold all its words, in any case."""
        words = search.split()
        folded = [word.casefold() for word in words]
        for event in self._ledger.events(after, words[:_MOST_PREFILTERS]):
            shown = event.to_json()
            text = _searchable(shown) if words else ""
            if all(word in text for word in folded):
                yield shown

    def usage_of(self, task_id: str) -> Record | None:
        """What models used on a task, over all its attempts."""
        from crewpost.team import usage

        events = self._ledger.events_about(task_id)
        return usage.total(event.data | {"turns": 1} for event in events if event.type == "usage")

    def about(self, ref: str) -> list[Record]:
        """What became of a message, request or task."""
        events = self._ledger.events_about(ref := ref.removeprefix("#"))
        if not events and len(ref) >= 7:
            merges = (e for e in self._ledger.events(0, [ref]) if e.type == "task_merged")
            if merge := next((e for e in merges if e.data["commit"].startswith(ref)), None):
                events = self._ledger.events_about(str(merge.ref))
        if not events:
            raise NotFound(
                f"The log has no message, request, task or commit {ref[:80]!r}.",
                "See `crewpost log`.",
            )
        if events[0].target:
            # Mail is taken and acknowledged in batches, one event for each batch.
            later = self._ledger.events(events[0].seq, [ref])
            batches = [e for e in later if not e.target and ref in e.data.get("ids", ())]
            events += [event._replace(data={"ids": [ref]}) for event in batches]
        return [event.to_json() for event in sorted(events, key=lambda event: event.seq)]


def _searchable(event: Record) -> str:
    values = (value for name, value in event.items() if name not in ("seq", "time"))
    return " ".join(str(value) for value in values if value is not None).casefold()
