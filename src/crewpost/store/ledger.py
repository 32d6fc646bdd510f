"""A team's memory: every SQL query, written once for every database."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Final, NamedTuple

from crewpost.model import task_file
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.events.base import MESSAGE, UNSENT_MESSAGE, Event, LogEntry
from crewpost.model.events.mail import MailBatch
from crewpost.model.jsontext import Record, encode_text
from crewpost.model.task import Task
from crewpost.store.attempts import AttemptStore
from crewpost.store.records import Records
from crewpost.store.sql import schema
from crewpost.store.sql.database import Database

Queue = dict[str, tuple[str, int, int, int]]
"""Open mail by id. Plain tuples, since a backlog has very many."""
ROW: Final = 1
PLACED: Final = 2
TAKEN: Final = 3

TABLES = {
    "events": ("seq", "at", "type", "actor", "ref", "target", "data"),
    "queue": ("seq", "recipient", "id", "placed", "taken"),
    "tasks": ("id", "record", "fields"),
    "requests": ("id", "asker", "payload", "opened", "deadline", "ending"),
    "facts": ("kind", "name", "data"),
    "attempts": ("task", "number", "data"),
    "checks": ("id", "at", "data"),
}


_PAGE = 1_000
_EVENT = "SELECT type, actor, ref, data, target, seq, at FROM events"
_REQUEST = "SELECT id, asker, payload, opened, deadline, ending FROM requests"


class RequestRow(NamedTuple):
    id: str
    asker: str
    payload: str
    opened: float
    deadline: float | None
    ending: Record | None


class Ledger:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.records = Records(database)
        self.attempts = AttemptStore(database)
        self.transaction = database.transaction
        self.retrying = database.retrying
        self.reachable_since = database.reachable_since
        self.reclaim = database.reclaim
        self.now = database.now
        self.close = database.close

    # Whole tables

    def rows(self, table: str) -> Iterator[Sequence[object]]:
        sql = f"SELECT {', '.join(TABLES[table])} FROM {table}"
        if table != "events":
            yield from self._db.execute(sql)
            return
        after = 0
        while page := self._db.execute(f"{sql} WHERE seq > ? ORDER BY seq LIMIT {_PAGE}", (after,)):
            yield from page
            after = page[-1][0]

    def replace_rows(self, rows: Iterable[Sequence[Any]], version: int) -> None:
        """Each row begins with its table's name, and was stored in that version of the format."""
        with self.transaction():
            for table in TABLES:
                self._db.execute(f"DELETE FROM {table}")
            for table, own in itertools.groupby(rows, key=lambda row: row[0]):
                columns = TABLES[table]
                sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({_marks(columns)})"
                self._db.execute_many(sql, (row[1:] for row in own))
            self._db.resume_numbering()
            schema.convert_rows(version, self._db.execute)

    # Events

    def record_receipt(self, kind: type[MailBatch], name: str, messages: Iterable[Message]) -> None:
        self.record(kind(actor=name, ids=[message.id for message in messages]))

    def record(self, *events: Event) -> None:
        self.append([event.to_entry() for event in events])

    def append(self, events: Sequence[LogEntry]) -> None:
        now = self.now()
        with self.transaction(durable=False):
            self._db.execute_many(
                "INSERT INTO events (at, type, actor, ref, target, data) VALUES (?, ?, ?, ?, ?, ?)",
                [(now, e.type, e.actor, e.ref, e.target, encode_text(e.data)) for e in events],
            )

    def last_seq(self) -> int:
        """No event with this number or a lower one is still to commit."""
        return int(self._db.settled("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def events(self, after: int = 0, words: Sequence[str] = ()) -> Iterator[LogEntry]:
        """In order. Events that lack one of the words may be left out, to save decoding them."""
        condition, patterns = _holding(words, ("data", "type", "actor", "ref", "target"))
        sql = f"{_EVENT} WHERE seq > ? AND seq <= ?{condition} ORDER BY seq LIMIT {_PAGE}"
        last = self.last_seq()
        while after < last and (rows := self._db.execute(sql, (after, last, *patterns))):
            yield from map(_event, rows)
            after = rows[-1][5]

    def events_of_types(self, types: Sequence[str]) -> list[LogEntry]:
        sql = f"{_EVENT} WHERE type IN ({', '.join('?' for _ in types)}) ORDER BY seq"
        return [_event(row) for row in self._db.execute(sql, tuple(types))]

    def mail_backwards(
        self, words: Sequence[str] = (), to: str | None = None
    ) -> Iterator[LogEntry]:
        """Newest first. Messages that lack one of the words may be left out."""
        condition, patterns = _holding(words, ("data", "target"))
        if to:
            condition, patterns = f"{condition} AND target = ?", [*patterns, to]
        sql = (
            f"{_EVENT} WHERE seq < ? AND type = '{MESSAGE}'{condition} ORDER BY seq DESC LIMIT 100"
        )
        before = self.last_seq() + 1
        while rows := self._db.execute(sql, (before, *patterns)):
            yield from map(_event, rows)
            before = rows[-1][5]

    def receipts_of(self, message: LogEntry) -> Iterator[LogEntry]:
        """The events for the batches in which it was taken and handled, in order."""
        sql = "SELECT taken FROM queue WHERE recipient = ? AND seq = ?"
        if self._db.execute(sql, (message.target, message.seq)) == [(0,)]:
            return
        sql = (
            f"{_EVENT} WHERE seq > ?"
            " AND type IN ('mail_taken', 'mail_handled', 'mail_collected', 'mail_shelved')"
            " AND data LIKE ? ORDER BY seq LIMIT 1"
        )
        event = message
        while rows := self._db.execute(sql, (event.seq, _loose_pattern(message.ref or ""))):
            event = _event(rows[0])
            if event.actor == message.target and message.ref in event.data["ids"]:
                yield event
                if event.type != "mail_taken":
                    return

    def forget_events(self, numbers: Iterable[int]) -> None:
        with self.transaction(durable=False):
            self._db.execute_many(
                "DELETE FROM events WHERE seq = ? AND NOT EXISTS"
                " (SELECT 1 FROM queue WHERE recipient = events.target AND queue.seq = events.seq)",
                [(number,) for number in numbers],
            )

    def events_about(self, ref: str) -> list[LogEntry]:
        rows = self._db.execute(
            f"{_EVENT} WHERE ref = ? AND target IS NULL"
            f" UNION ALL {_EVENT} WHERE ref = ? AND target IS NOT NULL ORDER BY seq",
            (ref, ref),
        )
        return [_event(row) for row in rows]

    # Mail

    def post(self, letters: Sequence[OutgoingMessage], *, placed: bool = False) -> None:
        """Commit mail. It is owed to its recipients from here on."""
        with self.transaction():
            self.archive(letters)
            self._db.execute_many(
                "INSERT INTO queue SELECT target, seq, ref, ?, 0 FROM events"
                " WHERE ref = ? AND target = ?",
                [(int(placed), letter.id, letter.recipient) for letter in letters],
            )
            self._db.announce(letter.recipient for letter in letters)

    def archive(self, letters: Iterable[OutgoingMessage]) -> None:
        """Keep mail in the history, unless it is there."""
        now = self.now()
        self._db.execute_many(
            "INSERT INTO events (at, type, actor, ref, target, data)"
            f" VALUES (?, '{MESSAGE}', ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(now, m.sender, m.id, m.recipient, encode_text(m.entry)) for m in letters],
        )

    def knows(self, recipient: str, message_id: str) -> bool:
        sql = "SELECT 1 FROM events WHERE ref = ? AND target = ?"
        return bool(self._db.execute(sql, (message_id, recipient)))

    def has_had_mail(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM events WHERE target = ? LIMIT 1", (name,)))

    def backlog(self) -> dict[str, int]:
        """How much open mail each recipient has."""
        return dict(self._db.execute("SELECT recipient, count(*) FROM queue GROUP BY recipient"))

    def queued(self, recipient: str) -> Queue:
        sql = "SELECT id, seq, placed, taken FROM queue WHERE recipient = ?"
        return {row[0]: row for row in self._db.execute(sql, (recipient,))}

    def outbox(self, recipient: str, *, delivered_too: bool = False) -> list[tuple[int, str, str]]:
        """(row, id, entry as JSON), in order."""
        # The subquery keeps the planner on the small index of unplaced rows.
        rows = (
            f"SELECT seq FROM queue WHERE recipient = ?{'' if delivered_too else ' AND placed = 0'}"
        )
        sql = f"SELECT seq, ref, data FROM events WHERE seq IN ({rows}) ORDER BY seq"
        return self._db.execute(sql, (recipient,))

    def outbox_recipients(self) -> list[str]:
        sql = "SELECT DISTINCT recipient FROM queue WHERE placed = 0"
        return [row[0] for row in self._db.execute(sql)]

    def return_all_to_outbox(self) -> None:
        """For inboxes that are gone: all open mail is owed again."""
        with self.transaction():
            self._db.execute("UPDATE queue SET placed = 0")

    def mark_delivered(self, recipient: str, rows: Iterable[int]) -> None:
        self._each_span("UPDATE queue SET placed = 1", recipient, rows)

    def return_to_outbox(self, recipient: str, rows: Iterable[int]) -> None:
        self._each_span("UPDATE queue SET placed = 0", recipient, rows)

    def mark_taken(self, recipient: str, rows: Iterable[int]) -> None:
        self._each_span("UPDATE queue SET taken = 1", recipient, rows)

    def settle(self, recipient: str, rows: Iterable[int]) -> None:
        self._each_span("DELETE FROM queue", recipient, rows)

    def withdraw(self, recipient: str, message_ids: Iterable[str]) -> None:
        """Take back those of the messages that never reached the inbox."""
        wanted = set(message_ids)
        with self.transaction():
            rows = [row for row, name, _ in self.outbox(recipient) if name in wanted]
            self.settle(recipient, rows)
            sql = f"UPDATE events SET type = '{UNSENT_MESSAGE}' WHERE seq = ?"
            self._db.execute_many(sql, [(row,) for row in rows])

    def _each_span(self, statement: str, recipient: str, rows: Iterable[int]) -> None:
        # Mail mostly comes in runs of consecutive rows, and one statement serves a whole run.
        spans: list[list[Any]] = []
        last = -2
        for row in rows:
            if row == last + 1:
                spans[-1][2] = row
            else:
                spans.append([recipient, row, row])
            last = row
        with self.transaction(durable=False):
            self._db.execute_many(f"{statement} WHERE recipient = ? AND seq BETWEEN ? AND ?", spans)

    # Tasks

    def save_tasks(self, saved: Iterable[Task]) -> None:
        self._db.announce([""])
        self._db.execute_many(
            "INSERT INTO tasks VALUES (?, ?, ?) ON CONFLICT (id)"
            " DO UPDATE SET record = excluded.record, fields = excluded.fields",
            [(int(t.id), encode_text(t.record), encode_text(t.ledger_fields())) for t in saved],
        )

    def task_fields(self, task_ids: Iterable[str]) -> dict[str, Record]:
        by_number = {int(task_id): task_id for task_id in task_ids}
        sql = f"SELECT id, fields FROM tasks WHERE id IN ({_marks(by_number)})"
        return {by_number[n]: json.loads(text) for n, text in self._db.execute(sql, [*by_number])}

    def recall_task(self, task_id: str) -> Task | None:
        """The task as crewpost last wrote it, whatever has become of it since."""
        rows = self._db.execute("SELECT * FROM tasks WHERE id = ?", (int(task_id),))
        return _task(rows[0]) if rows else None

    def recall_tasks(self) -> dict[str, Task]:
        return {str(row[0]): _task(row) for row in self._db.execute("SELECT * FROM tasks")}

    def has_task(self, task_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM tasks WHERE id = ?", (int(task_id),)))

    def task_ids(self) -> list[str]:
        return [str(row[0]) for row in self._db.execute("SELECT id FROM tasks ORDER BY id")]

    def last_task_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM tasks")[0][0])

    # Requests

    def add_request(self, row: RequestRow) -> bool:
        """False if the id is known."""
        sql = (
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING RETURNING id"
        )
        return bool(self._db.execute(sql, row[:5]))

    def end_request(self, request_id: str, ending: Record) -> bool:
        """False if it has ended already: the first ending stands."""
        sql = "UPDATE requests SET ending = ? WHERE id = ? AND ending IS NULL RETURNING id"
        return bool(self._db.execute(sql, (encode_text(ending), request_id)))

    def forget_ended_requests(self, kinds: Iterable[str], before: float) -> None:
        """What was asked. The id stays, or mail that still holds it would open it again."""
        sql = "UPDATE requests SET payload = ? WHERE ending IS NOT NULL AND opened < ?"
        with self.transaction(durable=False):
            rows = [(f'{{"type":"{kind}"}}', before, f'{{"type":"{kind}",%') for kind in kinds]
            self._db.execute_many(f"{sql} AND payload LIKE ?", rows)

    def request(self, request_id: str) -> RequestRow | None:
        rows = self._db.execute(f"{_REQUEST} WHERE id = ?", (request_id,))
        return _request(rows[0]) if rows else None

    def open_requests(self) -> list[RequestRow]:
        sql = f"{_REQUEST} WHERE ending IS NULL ORDER BY opened"
        return [_request(row) for row in self._db.execute(sql)]


def _marks(values: Sized) -> str:
    return ", ".join("?" * len(values))


def _holding(words: Sequence[str], columns: Sequence[str]) -> tuple[str, list[str]]:
    any_column = " OR ".join(f"{column} LIKE ?" for column in columns)
    return f" AND ({any_column})" * len(words), [_loose_pattern(w) for w in words for _ in columns]


def _loose_pattern(word: str) -> str:
    # LIKE folds only ASCII, and JSON escapes some characters, so anything else is a wildcard.
    return "%" + re.sub(r"[^A-Za-z0-9_.,:/@#-]+", "%", word[:200]) + "%"


def _event(row: Any) -> LogEntry:
    return LogEntry(row[0], row[1], row[2], json.loads(row[3]), row[4], row[5], row[6])


def _task(row: Any) -> Task:
    return task_file.read(str(row[0]), json.loads(row[1]), json.loads(row[2]))


def _request(row: Any) -> RequestRow:
    return RequestRow(row[0], row[1], row[2], row[3], row[4], row[5] and json.loads(row[5]))
