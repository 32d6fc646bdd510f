"""The report as typed data, which is what `crewpost report --json` prints.

No text in here holds a known secret. A renderer must still treat each as someone else's words.
"""

from enum import StrEnum

import msgspec
from msgspec import Struct

from crewpost.model.attempt import Outcome
from crewpost.model.causes import Cause
from crewpost.model.jsontext import Record
from crewpost.model.task import State
from crewpost.report.commits import CommitRange, FileStat


class CheckReport(Struct, kw_only=True):
    """The run of a check that decided about an attempt."""

    command: str
    failure: str | None
    """How the check failed, as in "exited with status 1". None if it passed."""
    seconds: float
    batch: int
    """How many tasks were checked together."""
    flaky: bool
    output: str
    """The end of the output."""


class AttemptReport(Struct, kw_only=True):
    """One try at a task, or one review of its work."""

    number: int
    member: str
    is_review: bool
    candidate: int | None
    outcome: Outcome | None
    """None while the attempt is under way."""
    seconds: float | None
    usage: Record | None
    words: str
    """The reviewer's remarks, or why the work did not finish the task."""
    check: CheckReport | None


class CandidateReport(Struct, kw_only=True):
    """One of the tries at a task that were made at once."""

    number: int
    member: str | None
    state: str
    chosen: bool
    changed_lines: int
    branch: str | None


class Rejection(Struct, kw_only=True):
    """The user took a task's merged commit off the team's branch."""

    commit: str | None
    reason: str


class Denial(Struct):
    """A call or a host that a member was refused, once or several times."""

    member: str
    task: str | None
    subject: str
    reason: str
    rules: list[str]
    """The `allow` rules that would permit it. Empty if none can."""
    count: int = 1


class TaskReport(Struct, kw_only=True):
    """What became of one task."""

    id: str
    key: str | None
    subject: str
    state: State
    standing: str
    """The state in the user's words, such as `merged`, `blocked` or `in review`."""
    author: str | None
    result: str
    reason: str
    """Why the task failed, or why its last attempt did."""
    waits_for: list[str]
    accepted_by: str | None
    commit: str | None
    """The task's commit on the team's branch."""
    branch: str | None
    """The branch that holds work which is not merged."""
    change: CommitRange | None
    files: list[FileStat]
    remarks: list[str]
    check: CheckReport | None
    attempts: list[AttemptReport]
    candidates: list[CandidateReport]
    rejections: list[Rejection]
    denials: list[Denial]
    usage: Record | None

    @property
    def seconds(self) -> float:
        return sum(attempt.seconds or 0 for attempt in self.attempts)


class MemberReport(Struct, kw_only=True):
    """A member of the team's runs."""

    name: str
    state: str
    detail: str
    usage: Record | None


class QueueReport(Struct, kw_only=True):
    """The merge queue."""

    waiting: list[str]
    """The ids of the tasks in the queue, first to last."""
    paused: str | None


class BranchReport(Struct, kw_only=True):
    """What the team's branch adds to the user's."""

    name: str
    into: str | None
    """The user's branch. None stands for a detached HEAD."""
    change: CommitRange
    commits: int
    files: list[FileStat]


class Suggestion(Struct):
    """A shell command, and what the user achieves with it."""

    purpose: str
    command: str


class Need(StrEnum):
    """The kinds of things that need the user, most urgent first."""

    REQUEST = "request"
    QUEUE_PAUSED = "queue_paused"
    STOPPED = "stopped"
    MEMBER_FAILED = "member_failed"
    TASK_FAILED = "task_failed"
    UNREADABLE = "unreadable"
    UNFINISHED = "unfinished"
    DENIED = "denied"
    WORTH_A_LOOK = "worth_a_look"
    READY = "ready"


class Attention(Struct, kw_only=True):
    """One thing that needs the user."""

    kind: Need
    summary: str
    """A sentence that holds none of anyone else's words."""
    task: str | None = None
    about: str = ""
    """The task's subject, or the member's name."""
    detail: str = ""
    commands: list[Suggestion] = []


class Report(Struct, kw_only=True):
    """All that a team has done, with what needs the user first."""

    team: str
    time: str
    running: bool
    stopped: str | None
    """Why the last run ended before its board was finished."""
    stop_cause: Cause | None = None
    needs_you: list[Attention] = []
    counts: dict[str, int]
    """The number of tasks of each standing."""
    usage: Record | None
    branch: BranchReport | None
    pull_requests: list[str] = []
    """The URLs of those that `crewpost pr` has opened. They may have been closed since."""
    queue: QueueReport
    tasks: list[TaskReport]
    members: list[MemberReport]
    denials: list[Denial]
    """Those that belong to no task."""

    def to_json(self) -> Record:
        record: Record = msgspec.to_builtins(self)
        return record
