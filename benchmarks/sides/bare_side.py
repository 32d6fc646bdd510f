"""The floor: the writes and syncs that the promises need, with no rule, check or recovery."""

import json
import os
import sqlite3
from pathlib import Path

SYNC = os.environ["CREWPOST_DURABILITY"] == "power"


class Side:
    def __init__(self):
        self.ledger = sqlite3.connect("ledger.db")
        self.ledger.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {'FULL' if SYNC else 'NORMAL'};"
            "CREATE TABLE mail (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, entry TEXT, state INTEGER)"
        )
        Path("inbox").write_bytes(b"[]")
        self.inbox, self.count = os.open("inbox", os.O_RDWR), 0
        self.folder = os.open(".", os.O_RDONLY)

    def fill(self, texts, handled):
        self.send_many(texts)
        if handled:
            self.read()

    def send(self, text):
        self.send_many([text])

    def send_many(self, texts):
        head = {"from": "writer", "timestamp": "2027-01-01T00:00:00.000Z", "read": False}
        ids = [f"{number:036}" for number in range(self.count, self.count + len(texts))]
        rows = [
            (i, json.dumps(head | {"text": t, "msg_id": i}))
            for i, t in zip(ids, texts, strict=True)
        ]
        self.count += len(rows)
        with self.ledger:
            self.ledger.executemany("INSERT INTO mail VALUES (NULL, ?, ?, 0)", rows)
        os.mkdir("lock")
        end = os.fstat(self.inbox).st_size - 1
        os.pwrite(self.inbox, f"{',' * (end > 1)}{','.join(row[1] for row in rows)}]".encode(), end)
        os.rmdir("lock")
        if SYNC:
            os.fdatasync(self.inbox)

    def read(self):
        texts = [entry["text"] for entry in json.loads(Path("inbox").read_bytes())]
        for state in (1, 2):  # taken, then handled
            with self.ledger:
                sql = "UPDATE mail SET state = ? WHERE seq > ?"
                self.ledger.execute(sql, (state, self.count - len(texts)))
        os.mkdir("lock")
        os.pwrite(self.inbox, b"[]", 0)
        os.ftruncate(self.inbox, 2)
        os.rmdir("lock")
        return texts

    def add_task(self, subject, _after):
        self.count += 1
        self._write_task(task := str(self.count), subject)
        if SYNC:
            os.fsync(self.folder)
        return task

    def claim(self, task):
        self._write_task(task, "in_progress")

    def complete(self, task):
        self._write_task(task, "completed")

    def _write_task(self, task, state):
        record = json.dumps({"id": task, "state": state}).ljust(300)
        os.mkdir("lock")
        with self.ledger:
            self.ledger.execute("INSERT INTO mail VALUES (NULL, NULL, ?, 0)", [record])
        file = os.open(f"{task}.json", os.O_WRONLY | os.O_CREAT)
        os.write(file, record.encode())
        if SYNC:
            os.fdatasync(file)
        os.close(file)
        os.rmdir("lock")
