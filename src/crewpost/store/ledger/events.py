"""The ledger's log of events, which includes every message."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from crewpost.model.events.base import LogEntry
from crewpost.model.events.mail import MailTaken
from crewpost.model.jsontext import encode_text
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database


class EventTable:
    """The events of one team, in the order of their sequence numbers."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, entries: Sequence[LogEntry]) -> None:
        now = self._database.now()
        rows = [
            {
                "at": now,
                "type": entry.type,
                "actor": entry.actor,
                "ref": entry.ref,
                "target": entry.target,
                "data": encode_text(entry.data),
            }
            for entry in entries
        ]
        with self._database.transaction(durable=False):
            self._database.execute_many(queries.ADD_EVENT, rows)

    def last_seq(self) -> int:
        """The highest sequence number. No event with a lower number is still to be committed."""
        [(last,)] = self._database.fetch_committed(queries.LAST_EVENT_NUMBER)
        return int(last)

    def after(self, seq: int = 0, words: Sequence[str] = ()) -> Iterator[LogEntry]:
        """The later events, oldest first. An event that lacks one of the words may be left out."""
        query, patterns = queries.events_between(len(words)), _patterns(words)
        last = self.last_seq()
        while seq < last:
            page = self._database.fetch(query, after=seq, last=last, **patterns)
            if not page:
                return
            for entry in map(_entry, page):
                yield entry
                seq = entry.seq

    def about(self, ref: str) -> list[LogEntry]:
        """The events that concern one message, task or request, oldest first."""
        return [_entry(row) for row in self._database.fetch(queries.EVENTS_ABOUT, ref=ref)]

    def of_types(self, types: Sequence[str]) -> list[LogEntry]:
        """The events that have one of these types, oldest first."""
        numbered = {f"type{number}": name for number, name in enumerate(types)}
        rows = self._database.fetch(queries.events_of_types(len(types)), **numbered)
        return [_entry(row) for row in rows]

    def steps_of_member(self, member: str, before: int, limit: int) -> list[LogEntry]:
        """The member's claims, words and tool calls, newest first."""
        rows = self._database.fetch(
            queries.STEPS_OF_MEMBER, member=member, before=before, limit=limit
        )
        return [_entry(row) for row in rows]

    def steps_of_task(
        self, task: str, member: str, after: int, before: int, limit: int
    ) -> list[LogEntry]:
        """The member's words and tool calls for the task, newest first."""
        window = {"after": after, "before": before, "limit": limit}
        rows = self._database.fetch(queries.STEPS_OF_TASK, task=task, member=member, **window)
        return [_entry(row) for row in rows]

    def tool_results(self, member: str, after: int) -> Iterator[LogEntry]:
        """Oldest first."""
        while page := self._database.fetch(queries.TOOL_RESULTS, member=member, after=after):
            for entry in map(_entry, page):
                yield entry
                after = entry.seq

    def milestones_of(self, task: str) -> list[LogEntry]:
        """The events about the task, without those of which an attempt has very many."""
        return [_entry(row) for row in self._database.fetch(queries.MILESTONES_OF_TASK, task=task)]

    def latest_messages(
        self, words: Sequence[str] = (), recipient: str | None = None, before: int | None = None
    ) -> Iterator[LogEntry]:
        """The messages, newest first. A message that lacks one of the words may be left out."""
        query = queries.messages_before(len(words), has_recipient=bool(recipient))
        patterns = _patterns(words)
        before = before or self.last_seq() + 1
        while page := self._database.fetch(query, before=before, recipient=recipient, **patterns):
            for entry in map(_entry, page):
                yield entry
                before = entry.seq

    def receipts_of(self, message: LogEntry) -> Iterator[LogEntry]:
        """The events for the batches in which the message was taken and handled, oldest first."""
        if self._database.fetch(queries.IS_NEVER_TAKEN, recipient=message.target, seq=message.seq):
            return
        after, pattern = message.seq, _pattern(message.ref or "")
        while rows := self._database.fetch(queries.NEXT_RECEIPT, after=after, pattern=pattern):
            receipt = _entry(rows[0])
            after = receipt.seq
            if receipt.actor == message.target and message.ref in receipt.data["ids"]:
                yield receipt
                if not receipt.is_a(MailTaken):
                    return

    def delete(self, numbers: Iterable[int]) -> None:
        """Deletes the events with these sequence numbers, except for unhandled messages."""
        rows = [{"seq": number} for number in numbers]
        with self._database.transaction(durable=False):
            self._database.execute_many(queries.DELETE_EVENT_UNLESS_UNHANDLED, rows)


def _patterns(words: Sequence[str]) -> dict[str, str]:
    return {f"pattern{number}": _pattern(word) for number, word in enumerate(words)}


def _pattern(word: str) -> str:
    # LIKE ignores case only for ASCII, and JSON escapes some signs, so the rest become wildcards.
    return "%" + re.sub(r"[^A-Za-z0-9_.,:/@#-]+", "%", word[:200]) + "%"


def _entry(row: Any) -> LogEntry:
    kind, actor, ref, data, target, seq, at = row
    return LogEntry(kind, actor, ref, json.loads(data), target, seq, at)
