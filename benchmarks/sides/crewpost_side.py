"""crewpost, through its library and its CLI."""

import sys
from pathlib import Path

from crewpost import Team

PROGRAM = str(Path(sys.executable).with_name("crewpost"))
LISTENER = """
from crewpost import Team
reader = Team.open("bench").member("reader")
while True:
    with reader.receive(timeout=600) as messages:
        for message in messages:
            print(message.text, flush=True)
"""


class Side:
    def __init__(self):
        self.team = Team.create("bench")
        self.writer, self.reader = self.team.join("writer"), self.team.join("reader")

    def fill(self, texts):
        self.writer.send_many([("reader", text) for text in texts])
        self.read()

    def send(self, text):
        self.writer.send("reader", text)

    def read(self):
        with self.reader.receive() as messages:
            return [message.text for message in messages]

    def send_command(self, text):
        return [PROGRAM, "send", "reader", text, "--team", "bench", "--as", "writer", "--json"]

    def read_command(self):
        return [PROGRAM, "read", "--team", "bench", "--as", "reader", "--json"]

    def listen_command(self):
        return [sys.executable, "-c", LISTENER]

    def add_task(self, subject, after):
        return self.team.tasks.add(subject, "Details.", after=after).id

    def claim(self, task):
        self.reader.claim(task)

    def complete(self, task):
        self.reader.complete(task)
