"""What the pages show of a team's latest events."""

from collections import deque
from itertools import groupby, islice

from crewpost.model import envelope
from crewpost.model.attempt import Attempt
from crewpost.model.events.base import MESSAGE, LogEntry
from crewpost.model.events.members import MemberSaid, ToolCalled
from crewpost.model.events.permissions import PermissionDenied
from crewpost.model.events.teams import RunStarted
from crewpost.team.team import Team

_MOST_MESSAGES = 1_000
_MOST_DENIALS = 200
_MOST_TASKS = 400


class Recent:
    """Each member's last step, the latest mail and denials, and the latest tasks' attempts."""

    def __init__(self, team: Team, last_seq: int) -> None:
        """Reads the team up to the event with that sequence number. `note` takes the later ones."""
        self.last_steps: dict[str, LogEntry] = {}
        self.messages: deque[LogEntry] = deque(maxlen=_MOST_MESSAGES)
        """Only those that someone wrote, and none of the protocol's."""
        self.last_message_seq = 0
        self.denials: deque[LogEntry] = deque(maxlen=_MOST_DENIALS)
        """Those of the latest run."""
        self.attempts: dict[str, list[Attempt]] = {}

        entries = team.history.of_types(PermissionDenied, RunStarted)
        entries += islice(team.history.latest_mail(before=last_seq + 1), _MOST_MESSAGES)
        entries += filter(None, map(team.transcripts.last_of, team.roster.members))
        for entry in sorted(entries, key=lambda entry: entry.seq):
            if entry.seq <= last_seq:
                self.note(entry)
        by_task = [list(own) for _, own in groupby(team.attempts.all(), lambda each: each.task)]
        for attempts in sorted(by_task, key=lambda attempts: attempts[-1].started):
            self.note_attempts(attempts[0].task, attempts)

    def note(self, entry: LogEntry) -> None:
        if entry.is_a(MemberSaid, ToolCalled):
            self.last_steps[entry.actor] = entry
        elif entry.type == MESSAGE:
            self.last_message_seq = entry.seq
            if envelope.read(entry.data, "").kind == envelope.TEXT:
                self.messages.append(entry)
        elif entry.is_a(PermissionDenied):
            self.denials.append(entry)
        elif entry.is_a(RunStarted):
            self.denials.clear()

    def note_attempts(self, task_id: str, attempts: list[Attempt]) -> None:
        self.attempts.pop(task_id, None)
        if attempts:
            self.attempts[task_id] = attempts
        if len(self.attempts) > _MOST_TASKS:
            del self.attempts[next(iter(self.attempts))]
