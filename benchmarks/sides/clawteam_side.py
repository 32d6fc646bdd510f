"""ClawTeam 0.2.0. It never syncs, and has no batch call."""

from clawteam.team.mailbox import MailboxManager
from clawteam.team.manager import TeamManager
from clawteam.team.models import TaskStatus
from clawteam.team.tasks import TaskStore

PAGE = 500  # it keeps a file open for each message that it returns


class Side:
    def __init__(self):
        TeamManager.create_team("bench", "writer", "writer-id")
        TeamManager.add_member("bench", "reader", "reader-id")
        self.mailbox, self.board = MailboxManager("bench"), TaskStore("bench")

    def fill(self, texts, handled):
        self.send_many(texts)
        while handled and self.read():
            pass

    def send(self, text):
        self.mailbox.send("writer", "reader", text)

    def send_many(self, texts):
        for text in texts:
            self.send(text)

    def read(self):
        return [message.content for message in self.mailbox.receive("reader", limit=PAGE)]

    def add_task(self, subject, after):
        return self.board.create(subject, "Details.", blocked_by=after).id

    def ready(self):
        return self.board.list_tasks(status=TaskStatus.pending)

    def count_unread(self):
        return self.mailbox.peek_count("reader")
