"""The roster, inboxes and tasks. With no files to keep, they are the ledger's rows."""

import json
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager

from crewpost.errors import NotFound
from crewpost.model import envelope, task_file
from crewpost.model import task as tasks
from crewpost.model.envelope import Message
from crewpost.model.events.base import Event
from crewpost.model.events.mail import MailHandled, MailTaken
from crewpost.model.roster import Roster
from crewpost.model.task import State, Task
from crewpost.store.contract import Change, TakenMail, commit
from crewpost.store.ledger import Ledger
from crewpost.store.postgres.database import PostgresDatabase
from crewpost.store.postgres.listener import Listener

_HANDLED_SHOWN = 40
_FRESH_SECONDS = 0.02

# One statement sees one state. Mail that arrived between two statements would pass for handled.
_UNREAD_AND_LATEST = (
    "SELECT ref, data, (SELECT taken FROM queue WHERE recipient = ? AND seq = mail.seq)"
    " FROM events AS mail WHERE seq = ANY(ARRAY("
    "SELECT seq FROM queue WHERE recipient = ? UNION"
    " (SELECT seq FROM events WHERE target = ? ORDER BY seq DESC"
    f" LIMIT {_HANDLED_SHOWN} + (SELECT count(*) FROM queue WHERE recipient = ?))"
    ")) ORDER BY seq"
)


class PostgresRoster:
    def __init__(self, team_id: int, name: str, database: PostgresDatabase, ledger: Ledger) -> None:
        self._team_id = team_id
        self._name = name
        self._db = database
        self._ledger = ledger
        self._cached: tuple[int, Roster] | None = None

    def read(self) -> Roster:
        sql = "SELECT revision FROM crewpost.teams WHERE id = ? AND live"
        found = self._db.execute(sql, [self._team_id])
        if not found:
            raise NotFound(
                f"The team {self._name!r} was deleted or replaced.", "See `crewpost teams list`."
            )
        if self._cached is None or self._cached[0] != found[0][0]:
            self._cached = found[0][0], Roster(self._ledger.records.roster(), self._name)
        return self._cached[1]

    def update(self, change: Callable[[Roster], tuple[Roster, list[Event]]]) -> Roster:
        def steps() -> Roster:
            roster, events = change(self.read())
            self._ledger.records.put_roster(roster.record)
            self._ledger.record(*events)
            sql = "UPDATE crewpost.teams SET revision = nextval('crewpost.revisions') WHERE id = ?"
            self._db.execute(sql, [self._team_id])
            return roster

        return self._db.retrying(steps)

    def back_up(self) -> None:
        pass


class PostgresInboxes:
    def __init__(self, database: PostgresDatabase, ledger: Ledger, listener: Listener) -> None:
        self._db = database
        self._ledger = ledger
        self._listener = listener

    def names(self) -> list[str]:
        # Hops from each name to the next in the index, however much mail lies between.
        first = "SELECT min(target) FROM events WHERE target IS NOT NULL"
        rows = self._db.execute(
            f"SELECT name FROM (WITH RECURSIVE hop(name) AS ({first} UNION ALL"
            f" SELECT ({first} AND target > name) FROM hop WHERE name IS NOT NULL)"
            " SELECT name FROM hop) AS hops WHERE name IS NOT NULL"
        )
        return sorted(name for (name,) in rows)

    def with_mail(self) -> Collection[str]:
        return self._ledger.backlog()

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        if not handled_too:
            return list(self._unread(name).values())
        messages = []
        for ref, data, taken in self._db.execute(_UNREAD_AND_LATEST, [name] * 4):
            entry = json.loads(data)
            is_handled = taken is None
            if is_handled:
                entry["read"] = True
            messages.append(envelope.read(entry, ref, redelivered=bool(taken)))
        return messages

    def take(self, name: str, wanted: Callable[[Message], bool] | None = None) -> TakenMail:
        # Only the holder of the inbox's seat takes, so the read needs no lock.
        taken = {row: m for row, m in self._unread(name).items() if wanted is None or wanted(m)}
        if taken:
            with self._ledger.transaction():
                self._ledger.mark_taken(name, taken)
                self._ledger.record_receipt(MailTaken, name, taken.values())
        return TakenMail(list(taken.values()), list(taken))

    def mark_handled(self, name: str, delivery: TakenMail, *, prune: bool) -> None:
        if delivery.messages:
            with self._ledger.transaction(durable=False):
                self._ledger.settle(name, delivery.rows)
                self._ledger.record_receipt(MailHandled, name, delivery.messages)

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        return self._listener.subscribe(self._db.schema, notify)

    # The rest keep a file in step with the ledger, and there is no file.

    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        pass

    def remember(self, name: str) -> None:
        pass

    def archive(self, name: str) -> None:
        pass

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        pass

    def remove(self, name: str) -> None:
        pass

    def _unread(self, name: str) -> dict[int, Message]:
        body = "(SELECT data FROM events WHERE seq = open.seq)"
        sql = f"SELECT seq, id, taken, {body} FROM queue AS open WHERE recipient = ? ORDER BY seq"
        return {
            seq: envelope.read(json.loads(data), ref, bool(taken))
            for seq, ref, taken, data in self._db.execute(sql, [name])
        }


class PostgresTasks:
    def __init__(self, database: PostgresDatabase, ledger: Ledger) -> None:
        self._db = database
        self._ledger = ledger
        self._tasks: dict[str, Task] = {}
        self._revision = 0
        self._read_at = -float("inf")

    def all(self, max_age: float = 0) -> dict[str, Task]:
        with self._db.reading() as in_transaction:
            known, revision = self._tasks, self._revision
            # Asking what has changed costs little, and other hosts change the board all the time.
            if in_transaction or time.monotonic() - self._read_at >= min(max_age, _FRESH_SECONDS):
                sql = (
                    "SELECT id, record, fields, revision FROM tasks WHERE revision > ? ORDER BY id"
                )
                known = _revised(known.copy(), rows := self._db.execute(sql, [revision]))
                if not in_transaction:  # which may yet be undone
                    self._tasks, self._read_at = known, time.monotonic()
                    self._revision = max((row[3] for row in rows), default=revision)
            return known.copy()

    def get(self, task_id: str) -> Task | None:
        task = self._ledger.recall_task(task_id) if tasks.is_id(task_id) else None
        return task if task and task.state is not State.DELETED else None

    def count(self) -> int:
        return len(self.all())

    def exclusive(self) -> AbstractContextManager[object]:
        return self._ledger.transaction()

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        created = self._db.retrying(
            lambda: commit(self._ledger, build(self._ledger.last_task_id() + 1))
        )
        self._read_at = -float("inf")
        return sorted(created, key=lambda task: int(task.id))

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        def steps() -> Task | None:
            current = self.get(task_id)
            return current and commit(self._ledger, [change(current)])[0]

        try:
            return self._db.retrying(steps)
        finally:
            self._read_at = -float("inf")

    def back_up(self) -> None:
        pass

    def restore(self) -> None:
        pass


def _revised(known: dict[str, Task], rows: list[tuple[int, str, str, int]]) -> dict[str, Task]:
    for number, record, fields, _ in rows:
        task = known[str(number)] = task_file.read(
            str(number), json.loads(record), json.loads(fields)
        )
        if task.state is State.DELETED:
            del known[task.id]
    return known
