"""One team, kept up to date for all the pages that show it."""

import threading
import time
from collections import deque

from crewpost.errors import NotFound
from crewpost.model.events import tasks as task_events
from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
from crewpost.model.events.teams import BranchLanded, RunStarted
from crewpost.model.task import Task
from crewpost.team.permissions.requests import Request
from crewpost.team.team import Team
from crewpost.web.live import survey
from crewpost.web.live.board import BoardIndex
from crewpost.web.live.recent import Recent

_MOST_EVENTS_READ = 5_000
"""After more than these, as when no page was open, the team is read anew."""
_SURVEY_SECONDS = 1.0
_BRANCH_SECONDS = 5.0
_REST_FACTOR = 8
"""After a survey, the next one waits so many times as long as that one took."""
_MOST_TASKS_REREAD = 200
_MOVES_A_BRANCH = task_events.TaskMerged, task_events.TaskRejected, BranchLanded, RunStarted


class LiveTeam:
    """Follows a team's log, which is quick at any size, and now and then surveys the whole team.

    Hold `mutex` while reading `board` or `recent`.
    """

    def __init__(self, team: Team) -> None:
        self.team = team
        self.mutex = threading.RLock()
        self.board = BoardIndex()
        self._seen = team.history.last_seq()
        self.recent = Recent(team, self._seen)
        self.lost_requests: deque[Request] = deque(maxlen=5)
        """Requests that were open and are not now, though the ledger has no decision on them."""
        self._changes = 0
        self._reread: set[str] = set()
        """The tasks that were read again since the last survey began."""
        self._surveying = threading.Lock()
        self._is_survey_wanted = False
        self._branch_due = 0.0

        self.board.match(team.tasks.by_id())
        self.branch = survey.branch_of(team)
        began = time.monotonic()
        self.survey = survey.take(team)
        self._surveyed_at = time.monotonic()
        self._survey_seconds = self._surveyed_at - began

    @property
    def revision(self) -> str:
        return f"{self._seen}.{self.board.revision}.{self._changes}"

    def watch(self) -> None:
        """For a caller that waits for changes. A survey never delays the news from the log."""
        has_news = self._read_log()
        wait = _REST_FACTOR * self._survey_seconds
        if not self._is_survey_wanted:
            wait = max(wait, _SURVEY_SECONDS)
        is_due = time.monotonic() - self._surveyed_at >= wait
        if is_due and not has_news and self._surveying.acquire(blocking=False):
            try:
                self._take_survey()
            finally:
                self._surveying.release()

    def catch_up(self, *, patience: float) -> None:
        """For a page. It gets a new survey if that takes no longer, or if nobody was watching."""
        self._read_log()
        usual_age = _SURVEY_SECONDS + _REST_FACTOR * self._survey_seconds
        if self._survey_seconds < patience or time.monotonic() - self._surveyed_at > 2 * usual_age:
            with self._surveying:
                self._take_survey()
            self._read_log()  # A survey copies Claude Code's own mail to the log.

    def _read_log(self) -> bool:
        """Returns whether the board has changed."""
        with self.mutex:
            last_seq, revision = self.team.history.last_seq(), self.board.revision
            if last_seq == self._seen:
                return False
            if last_seq - self._seen > _MOST_EVENTS_READ:
                self.recent, self._seen = Recent(self.team, last_seq), last_seq
                self._is_survey_wanted, self._branch_due = True, 0.0
            changed: dict[str, None] = {}
            for entry in self.team.history.after(self._seen):
                self._seen = entry.seq
                self.recent.note(entry)
                if entry.is_a(*_MOVES_A_BRANCH):
                    self._branch_due = 0.0
                if not entry.is_a(MemberSaid, ToolCalled, ToolReturned):
                    self._is_survey_wanted = True
                if entry.ref and _is_about_a_task(entry):
                    changed.pop(entry.ref, None)
                    changed[entry.ref] = None
            # The rest of a large batch is left to the next survey.
            for task_id in list(changed)[-_MOST_TASKS_REREAD:]:
                self._reread.add(task_id)
                self.board.put(task_id, self._task(task_id))
                self.recent.note_attempts(task_id, self.team.attempts.of(task_id))
            return self.board.revision != revision

    def _task(self, task_id: str) -> Task | None:
        try:
            return self.team.tasks.get(task_id)
        except NotFound:
            return None

    def _take_survey(self) -> None:
        with self.mutex:
            self._reread.clear()
            self._is_survey_wanted = False
        began = time.monotonic()
        found, tasks = survey.take(self.team), self.team.tasks.by_id(max_age=60)
        self._survey_seconds = time.monotonic() - began
        branch = self.branch
        if began >= self._branch_due:
            self._branch_due = began + _BRANCH_SECONDS
            branch = survey.branch_of(self.team)
        with self.mutex:
            self.board.match(tasks, except_for=self._reread)
            if (found, branch) != (self.survey, self.branch):
                self._note_lost_requests(found)
                self.survey, self.branch = found, branch
                self._changes += 1
        self._surveyed_at = time.monotonic()

    def _note_lost_requests(self, found: survey.Survey) -> None:
        still_open = {request.id for request in found.requests}
        for request in self.survey.requests:
            if request.id not in still_open:
                stored = self.team.requests.get(request.id)
                if stored is None or stored.decision is None:
                    decision = self.team.requests.mailed_decision(request)
                    self.lost_requests.appendleft(request._replace(decision=decision))


def _is_about_a_task(entry: LogEntry) -> bool:
    return entry.type.startswith(("task_", "candidate_"))
