"""cc-team 0.1.0. It has no claim, so a claim is its update of owner and status."""

import asyncio
import json
import sys
from pathlib import Path

from cc_team.inbox import InboxIO
from cc_team.task_manager import TaskManager
from cc_team.team_manager import TeamManager
from cc_team.types import InboxMessage

PROGRAM = [str(Path(sys.executable).with_name("cct")), "--team-name", "bench", "--json"]
SENT_AT = "2027-01-01T00:00:00.000Z"


class Side:
    def __init__(self):
        self.wait = asyncio.new_event_loop().run_until_complete
        team = TeamManager("bench")
        self.wait(team.create())
        self.wait(team.register_member(name="reader"))
        self.inbox, self.board = InboxIO("bench", "reader"), TaskManager("bench")

    def fill(self, texts):
        # Sending these one by one would take minutes and leave the same file.
        entries = [
            {"from": "writer", "text": text, "timestamp": SENT_AT, "read": True} for text in texts
        ]
        inbox = Path.home() / ".claude/teams/bench/inboxes/reader.json"
        inbox.write_text(json.dumps(entries, indent=2))

    def send(self, text):
        self.wait(self.inbox.write(InboxMessage("writer", text, SENT_AT)))

    def read(self):
        return [message.text for message in self.wait(self.inbox.mark_read())]

    def send_command(self, text):
        return [*PROGRAM, "message", "send", "--to", "reader", "--content", text]

    def read_command(self):
        return [*PROGRAM, "message", "read", "--agent", "reader"]

    def add_task(self, subject, after):
        task = self.wait(self.board.create(subject=subject, description="Details."))
        if after:
            self.wait(self.board.add_dependency(task.id, after))
        return task.id

    def claim(self, task):
        self.wait(self.board.update(task, owner="reader", status="in_progress"))

    def complete(self, task):
        self.wait(self.board.update(task, status="completed"))
