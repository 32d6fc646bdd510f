"""hcom 0.7.31. It has no library, so each call is a process."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("hcom"))


class Side:
    listens_once = True

    def __init__(self):
        for name in ("writer", "reader"):
            subprocess.run([PROGRAM, "start", "--as", name], check=True, capture_output=True)

    def send(self, text):
        subprocess.run(self.send_command(text), check=True, capture_output=True)

    def send_command(self, text):
        return [PROGRAM, "send", "@reader", "--name", "writer", "--quiet", "--", text]

    def read_command(self):
        return self.listen_command(seconds=0)

    def listen_command(self, seconds=600):
        return [PROGRAM, "listen", "--timeout", str(seconds), "--name", "reader", "--json"]

    def count_unread(self):
        # Its own reader shows only the first 50.
        with closing(sqlite3.connect(Path.home() / ".hcom/hcom.db")) as database:
            sql = "SELECT count(*) FROM events WHERE type = 'message' AND data LIKE '%sender-%'"
            return database.execute(sql).fetchone()[0]
