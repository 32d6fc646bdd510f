"""The small named records in a team's ledger. Each kind is kept by a name that its class states."""

from collections.abc import Collection
from enum import StrEnum
from typing import ClassVar, Literal

from crewpost.model.causes import Cause
from crewpost.model.jsontext import Record
from crewpost.model.stored import Stored
from crewpost.model.usage import Usage
from crewpost.system.processes import Process

_MOST_CHECKS_REMEMBERED = 100


class TeamRecord(Stored, frozen=True):
    """The base of the records that `Ledger.records` keeps."""

    record_kind: ClassVar[str]


class MemberState(StrEnum):
    """What a member is doing, as far as the evidence shows."""

    STARTING = "starting"
    IDLE = "idle"
    BUSY = "busy"
    WAITING = "waiting"
    RESTING = "resting"
    STOPPED = "stopped"
    FAILED = "failed"
    DEAD = "dead"
    STALLED = "stalled"
    ATTACHED = "attached"
    RUNNING = "running"
    UNKNOWN = "unknown"


class Activity(TeamRecord, frozen=True):
    """A run's account of one of its members. Kept by member."""

    record_kind = "member"

    state: MemberState
    since: float
    supervisor: Process
    process: Process | None = None
    detail: str | None = None
    cause: Cause | None = None
    """What keeps the member from working, if anything does."""
    until: float | None = None
    """When a resting member tries again."""
    session: str | None = None
    """The agent's conversation, which it resumes after a restart."""
    session_task: str | None = None
    """The task that the conversation was last given."""
    session_tokens: int = 0
    """The size of the conversation's largest model call."""
    usage: Usage | None = None
    heard: float = 0.0
    """When the member's program last wrote anything."""
    patience: float | None = None
    """How long the program may be silent while busy before it counts as stalled."""
    host: str = ""
    folder: str | None = None
    """Where the member works, which may be a workspace of its own."""
    confinement: str | None = None
    """What holds the member: `sandbox`, the `vendor`'s own sandbox, or `none`."""

    @property
    def is_of_a_program(self) -> bool:
        """Only a model's silence is timed."""
        return self.patience is None


class SessionRecord(TeamRecord, frozen=True):
    """An agent session that the user started, and that no run supervises. Kept by member."""

    record_kind = "session"

    process: Process
    id: str | None = None
    polls: bool = False
    """The session is a Claude Code that reads its inbox by itself."""
    ours: bool = False
    """crewpost started the process, and so may end it."""
    since: float = 0.0
    ended: bool = False
    host: str = ""


class SpawnedMember(TeamRecord, frozen=True):
    """A member that no team file describes, and that comes back with every run. Kept by member."""

    record_kind = "spawned"

    host: str
    table: Record
    """What a team file would say about the member."""


class Grants(TeamRecord, frozen=True):
    """The mode and the permission updates that a member was sent. Kept by member."""

    record_kind = "granted"

    mode: str = "default"
    updates: tuple[Record, ...] = ()


class SandboxTerms(Stored, frozen=True, kw_only=True):
    """What the set-ups and checks of a team may reach from inside the sandbox."""

    is_required: bool = False
    """A team file has `sandbox = true`, so these commands never run without the sandbox."""
    env: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


class RunRecord(TeamRecord, frozen=True, kw_only=True):
    """The last run on a host, with the settings that it had. Kept by host."""

    record_kind = "run"

    id: str
    at: float
    process: Process
    ended: bool = False
    stop_cause: Cause | None = None
    stop_reason: str | None = None
    """Why the run ended before its board was finished."""
    folder: str
    file: str | None = None
    members: tuple[str, ...] = ()
    goal: str | None = None
    worktrees: bool = False
    """Whether this run or an earlier one had worktrees."""
    workspace: str | None = None
    remote: str | None = None
    remote_outage: str | None = None
    """Why the run is waiting for its remote."""
    setup: str | None = None
    check: str | None = None
    reviewer: str | None = None
    """The member that reviews every task which names no other reviewer."""
    protect: tuple[str, ...] = ()
    policy: Record = {}
    limits: Record = {}
    merge: Record = {}
    sandbox: bool | None = None
    env: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    check_sandbox: SandboxTerms | None = None
    """None if no member's work has to be checked in the sandbox."""


class Invocation(TeamRecord, frozen=True, kw_only=True):
    """How the last run that had members of its own was started. Kept by host."""

    record_kind = "invocation"

    arguments: tuple[str, ...]
    """The words after `crewpost run` that carry on where that run ended."""
    started_in: str
    table: Record
    """The team file as that run read it, with what the command line added."""
    only: tuple[str, ...] = ()
    reviewer: str | None = None
    agents: tuple[str, ...] = ()
    """What `--reviewer` and `--agent` chose, which no key of a team file can state."""


class Heartbeat(TeamRecord, frozen=True):
    """The last sign of life from a host's run. Kept by host."""

    record_kind = "heartbeat"

    at: float = 0.0
    pid: int | None = None
    lease: float = 0.0
    """For how many seconds the host may be silent before it loses its tasks."""


class SpendingRecord(TeamRecord, frozen=True):
    """What the team's models have used over all runs, members who have left included."""

    record_kind = "spent"

    usage: Usage


class ControlCommand(TeamRecord, frozen=True, kw_only=True):
    """What a command asks of the running supervisor. Kept by a random id until it is taken."""

    record_kind = "order"

    kind: Literal["stop", "spawn", "interrupt", "attach"]
    by: str
    host: str = ""
    expires: float = 0.0
    name: str = ""
    """The member that the command is about."""
    table: Record = {}
    grace: float = 0.0


class TerminalCommand(Stored, frozen=True):
    """How the user opens a member's conversation in its vendor's own interface."""

    command: list[str]
    variables: dict[str, str]
    folder: str
    kept_secrets: list[str] | None = None
    """For a sandboxed member, the only secret variables that the command may inherit."""


class ControlReply(TeamRecord, frozen=True):
    """The supervisor's reply to a control command. Kept by that command's id."""

    record_kind = "answer"

    error: str | None = None
    """The name of the error's class, if the command failed."""
    words: tuple[str, ...] = ()
    terminal: TerminalCommand | None = None


class BranchRecord(TeamRecord, frozen=True):
    """What the merge queue knows of the team's branch."""

    record_kind = "branch"

    tip: str
    """Where crewpost last left the branch."""
    source: str | None = None
    """The user's branch, whose new commits each run brings in."""
    once_passed: tuple[str, ...] = ()
    """The checks that have passed on the branch."""
    next_tip: str | None = None
    """Where crewpost was last about to move the branch. A kill may have followed the move."""
    next_passed: tuple[str, ...] = ()
    """The checks that have passed on `next_tip`."""

    def moved_to(self, tip: str, passed: Collection[str] = ()) -> "BranchRecord":
        earlier = [command for command in self.once_passed if command not in passed]
        once_passed = (*earlier, *passed)[-_MOST_CHECKS_REMEMBERED:]
        return self.replace(tip=tip, once_passed=once_passed, next_tip=None, next_passed=())

    def found_at(self, tip: str) -> "BranchRecord":
        """No check is known to have passed on a commit to which the user has moved the branch."""
        if tip == self.next_tip:
            return self.moved_to(tip, self.next_passed)
        return self if tip == self.tip else BranchRecord(tip, self.source)


class PullRequestRecord(TeamRecord, frozen=True):
    """A pull request that `pr` has opened. Kept by its branch on the remote."""

    record_kind = "pull request"

    url: str
    number: int
    commit: str
    """What was proposed last."""
    merged: dict[str, str] = {}
    """For each base branch, the last commit that an earlier pull request has brought there."""
    handled: tuple[str, ...] = ()
    """The comments and the CI failures that have become tasks."""
    fixes: tuple[str, ...] = ()
    """The ids of those tasks."""


class RunningCheck(Stored, frozen=True):
    """A check that is under way."""

    command: str
    tasks: tuple[str, ...]
    """The tasks whose work is being checked. There are none for a check of the branch itself."""
    started: float
    limit: float
    last_lines: str = ""


class QueueRecord(TeamRecord, frozen=True):
    """Who runs the merge queue, and what the queue is doing."""

    record_kind = "queue"

    term: int = 0
    """Each run that takes the queue raises this. A run with a lower number has lost the queue."""
    host: str = ""
    supervisor: Process | None = None
    """The process that runs the queue. None once it has given the queue up."""
    checks: tuple[RunningCheck, ...] = ()
    held: dict[str, str] = {}
    """Why each entry that others may pass is waiting, by task."""
    paused: str | None = None


class Note(TeamRecord, frozen=True):
    """One of the team's shared decisions. Kept by its id."""

    record_kind = "note"

    id: int
    text: str
    by: str
    time: str

    def to_json(self) -> Record:
        return {"id": self.id, "text": self.text, "by": self.by, "time": self.time}


class LastNote(TeamRecord, frozen=True):
    """The highest id that a note has had."""

    record_kind = "last note"

    id: int = 0


class Deadline(TeamRecord, frozen=True, kw_only=True, rename={"sender": "from"}):
    """When a message is escalated unless it has been acted on. Kept by message."""

    record_kind = "deadline"

    sender: str
    within: float
    due: float
    step: int = 0
    notify: str | None = None


class ReadCursor(TeamRecord, frozen=True):
    """When a viewer last looked at an inbox. Kept by `INBOX/VIEWER`."""

    record_kind = "seen"

    at: float


class InboxReader(TeamRecord, frozen=True):
    """Marks an inbox from which crewpost has taken mail. Kept by member."""

    record_kind = "reader"


class Deletion(TeamRecord, frozen=True):
    """Marks a team that the user deleted, and that only the user brings back."""

    record_kind = "deleted"

    at: float
