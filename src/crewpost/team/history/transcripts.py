"""What members said and did, a page at a time. A page costs the same however long the log is."""

from itertools import islice
from typing import NamedTuple

from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import ToolCalled
from crewpost.model.events.tasks import TaskClaimed
from crewpost.store.ledger import Ledger

PAGE_SIZE = 60
_MOST_RESULTS_SEARCHED = 1_000
_END = 1 << 62


class Step(NamedTuple):
    """A member's words, its claim of a task, or its call of a tool with the result."""

    entry: LogEntry
    result: LogEntry | None = None


class Page(NamedTuple):
    """Some steps, oldest first."""

    steps: list[Step]
    earlier: int | None
    """The `before` that gives the page before this one. None if this is the first."""


class Transcripts:
    """Reads the steps in a team's log."""

    def __init__(self, ledger: Ledger) -> None:
        self._events = ledger.events

    def of_member(self, name: str, *, before: int | None = None) -> Page:
        """The member's latest steps, or those before the event with that sequence number."""
        return self._page(self._events.steps_of_member(name, before or _END, PAGE_SIZE + 1))

    def of_attempt(self, task_id: str, number: int, *, before: int | None = None) -> Page:
        claims = [entry for entry in self.milestones(task_id) if entry.is_a(TaskClaimed)]
        own = next((claim for claim in claims if claim.data["fence"] == number), None)
        if own is None:
            return Page([], None)
        later = [claim.seq for claim in claims if claim.actor == own.actor and claim.seq > own.seq]
        end = min([before or _END, *later])
        return self._page(
            self._events.steps_of_task(task_id, own.actor, own.seq, end, PAGE_SIZE + 1)
        )

    def last_of(self, member: str) -> LogEntry | None:
        return next(iter(self._events.steps_of_member(member, _END, 1)), None)

    def step(self, member: str, seq: int) -> Step | None:
        found = self._events.steps_of_member(member, seq + 1, 1)
        return self._page(found).steps[0] if found and found[0].seq == seq else None

    def milestones(self, task_id: str) -> list[LogEntry]:
        """The events about a task other than its steps, oldest first."""
        return self._events.milestones_of(task_id)

    def _page(self, newest_first: list[LogEntry]) -> Page:
        entries = newest_first[:PAGE_SIZE][::-1]
        results = self._results([entry for entry in entries if entry.is_a(ToolCalled)])
        steps = [Step(entry, results.get(entry.seq)) for entry in entries]
        return Page(steps, entries[0].seq if len(newest_first) > PAGE_SIZE else None)

    def _results(self, calls: list[LogEntry]) -> dict[int, LogEntry]:
        """By the call's sequence number. An agent may give a later call the same id again."""
        results: dict[int, LogEntry] = {}
        coming = self._events.tool_results(calls[0].actor, calls[0].seq) if calls else iter(())
        for result in islice(coming, _MOST_RESULTS_SEARCHED):
            same = [c.seq for c in calls if c.seq < result.seq and _call_of(c) == _call_of(result)]
            if same:
                results.setdefault(same[-1], result)
            if len(results) == len(calls):
                break
        return results


def _call_of(entry: LogEntry) -> tuple[object, ...]:
    return entry.data.get("call"), entry.ref, entry.data.get("attempt")
