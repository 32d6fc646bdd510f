"""A task: the record that Claude Code knows, joined with what only the ledger knows."""

from enum import StrEnum

from crewpost.model import stored
from crewpost.model.jsontext import Record
from crewpost.model.stored import Stored

DEFAULT_ATTEMPTS = 2
DEFAULT_ROUNDS = 3

# Claude Code has no status for these. No member can have such a name, so none claims the task.
FAILED_OWNER = "crewpost:failed"
CANCELLED_OWNER = "crewpost:cancelled"


class Status(StrEnum):
    """The statuses of Claude Code's task files."""

    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    DELETED = "deleted"


class State(StrEnum):
    """Where a task is in its life. `model.lifecycle` has the moves between these."""

    PENDING = "pending"
    WORKING = "working"
    COMPETING = "competing"
    """Several members try the task at once."""
    REVIEW = "review"
    """The work waits for its reviewer."""
    REVIEWING = "reviewing"
    QUEUED = "queued"
    """The work waits in the merge queue."""
    MERGED = "merged"
    REJECTED = "rejected"
    """The user has rejected the merged work, which is being taken off the team's branch."""
    DONE = "done"
    """The task was finished in a shared folder, or by hand."""
    FAILED = "failed"
    CANCELLED = "cancelled"
    DELETED = "deleted"
    UNREADABLE = "unreadable"
    """The task's file is damaged, or has a status that crewpost does not know."""


STATUS_OF = {
    State.PENDING: Status.PENDING,
    State.WORKING: Status.IN_PROGRESS,
    State.COMPETING: Status.IN_PROGRESS,
    State.REVIEW: Status.IN_PROGRESS,
    State.REVIEWING: Status.IN_PROGRESS,
    State.QUEUED: Status.IN_PROGRESS,
    State.MERGED: Status.COMPLETED,
    State.REJECTED: Status.IN_PROGRESS,
    State.DONE: Status.COMPLETED,
    State.FAILED: Status.PENDING,
    State.CANCELLED: Status.PENDING,
    State.DELETED: Status.DELETED,
}
CLAIMED = frozenset({State.WORKING, State.REVIEWING})
HANDED_IN = frozenset({State.REVIEW, State.REVIEWING, State.QUEUED})
UNDER_WAY = frozenset({State.WORKING, State.COMPETING, *HANDED_IN})
COMPLETED = frozenset({State.MERGED, State.DONE})

_STAGES = {State.REVIEW: "in review", State.REVIEWING: "in review", State.QUEUED: "queued"}
_NATIVE_FIELDS = ("id", "subject", "description", "owner", "blocked_by", "blocks", "record")


class Claim(Stored, frozen=True):
    """A member's hold on a task, to work on it or to review it."""

    member: str
    at: float
    expires: float | None = None
    supervised: bool = False
    """A run holds the task for the member, and only that run can finish it."""
    is_judged: bool = False
    """That run will check or merge the work before the task counts as completed."""


class Work(Stored, frozen=True):
    """The changes of a task that is done in a worktree."""

    branch: str
    commit: str | None = None
    """What the author last handed in."""
    attempt: int = 0
    """The number of the attempt that handed it in."""
    author: str = ""
    backend: str = ""
    result: str = ""
    remarks: tuple[str, ...] = ()
    """What the reviewer and the user should know about the changes."""
    changed_lines: int = 0
    """The size of a candidate's diff."""

    reviewed_by: str | None = None
    accepted_by: str | None = None
    """Who has the work merged in spite of its check and its reviewer."""
    rejected_by: str | None = None
    rounds: int = 0
    """How often a reviewer has sent the work back."""
    failed_reviews: int = 0
    """How often a reviewer has come to no verdict."""

    conflicts: int = 0
    """How often the work has conflicted with the team's branch."""
    reserved: tuple[str, ...] = ()
    """The files of the latest conflict. Other work on these files waits until this has merged."""
    unresolved: dict[str, str] = {}
    """The files with conflicts that the author has yet to change, each with its object id."""

    queued_at: float = 0.0
    landing: str | None = None
    """The commit that the team's branch is about to move past. It may have done so already."""
    merged_as: str | None = None
    """The task's commit on the team's branch. None also if the task changed no file."""


class Candidate(Stored, frozen=True):
    """One of several tries at a task that are made at once."""

    state: State = State.PENDING
    fence: int = 0
    last_claim: Claim | None = None
    work: Work | None = None
    error: str | None = None

    @property
    def member(self) -> str | None:
        """Whose try this is, once someone has put anything into it."""
        is_begun = self.state is not State.PENDING or self.work is not None
        return self.last_claim.member if is_begun and self.last_claim else None


class Source(Stored, frozen=True, kw_only=True):
    """The backlog item that a task was imported from."""

    backlog: str
    """The real path of the backlog's file, or the address of a forge's issues."""
    part: str = ""
    """Which of the file's lists holds the item."""
    label: str = ""
    """The item's id in the backlog."""
    specs: tuple[str, ...] = ()
    """The real paths of the documents that the task's member must be able to read."""
    is_foreign: bool = False
    """Anyone may have written the item, and not only the user."""
    is_withdrawn: bool = False
    """An import has cancelled the task, since its item was no longer open."""

    # A later import recognises the item, and notices changes to it, by these digests.
    title_digest: str = ""
    section_digest: str = ""
    details_digest: str = ""
    blockers_digest: str = ""


class Task(Stored, frozen=True):
    """One piece of work on a team's board."""

    id: str
    subject: str
    description: str = ""
    owner: str | None = None
    """The assignee of a pending task, and the author of a task that has been begun."""
    blocked_by: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    record: Record = {}
    """Claude Code's record as it was last read, with any fields that other tools added."""

    # Claude Code drops fields that it does not know, so the rest live in the ledger.
    state: State = State.PENDING
    key: str | None = None
    group: str | None = None
    """The member or role that the task is for. None stands for anyone."""
    max_attempts: int = DEFAULT_ATTEMPTS
    check: str | None = None
    has_team_check: bool = False
    """The team's last run had a check for all tasks, which an edit of the file must not skip."""
    timeout: float | None = None
    paths: tuple[str, ...] = ()
    reviewer: str | None = None
    max_rounds: int = DEFAULT_ROUNDS
    candidates: int = 1
    """How many members try the task at once."""
    definition: str | None = None
    """A digest of the task's entry in the team file, by which a change to that entry is noticed."""
    source: Source | None = None

    attempts: int = 0
    """How many attempts have been counted against `max_attempts`."""
    result: str | None = None
    error: str | None = None
    feedback: tuple[str, ...] = ()
    """What the user or the lead said when reopening the task. Unlike `error`, this lasts."""
    fence: int = 0
    """Every claim raises this number. Whoever holds a lower one has lost the task."""
    last_claim: Claim | None = None
    assignee: str | None = None
    """Whom the task returns to if its attempt fails."""
    work: Work | None = None
    cancelled_with: str | None = None
    """The blocker whose cancellation also cancelled this task."""
    entries: tuple[Candidate, ...] = ()
    """The task's candidates, which are numbered from 1."""
    chosen: int = 0
    """The number of the candidate whose work became the task's."""
    candidate: int = 0
    """Set only where this object stands for one candidate. `model.contest` has the rules."""

    @property
    def status(self) -> str:
        """The task's status in Claude Code's terms."""
        if self.state is State.UNREADABLE:
            return status_in(self.record)
        return STATUS_OF[self.state].value

    @property
    def failed(self) -> bool:
        return self.state is State.FAILED

    @property
    def completed(self) -> bool:
        return self.state in COMPLETED

    @property
    def claim(self) -> Claim | None:
        """The claim that stands. Claude Code may have given the task to someone else."""
        claim = self.last_claim
        if claim is None or self.state not in CLAIMED:
            return None
        return claim if self.state is State.REVIEWING or self.owner == claim.member else None

    @property
    def claimant(self) -> str | None:
        """Who is working on the task, or reviewing it, right now."""
        if self.state is State.WORKING:
            return self.owner
        return self.claim.member if self.claim else None

    @property
    def member(self) -> str | None:
        """The owner, if that is a member's name and not a mark."""
        return None if self.owner in (FAILED_OWNER, CANCELLED_OWNER) else self.owner

    @property
    def author(self) -> str | None:
        """Who last worked on the task. A reviewer is never its author."""
        if self.state in (State.WORKING, State.DONE):
            return self.owner
        if self.work and self.work.author:
            return self.work.author
        return self.last_claim.member if self.last_claim else None

    @property
    def rivals(self) -> set[str]:
        """The members who have tried the task's other candidates."""
        own = self.candidate or self.chosen
        others = (entry for number, entry in enumerate(self.entries, 1) if number != own)
        return {entry.member for entry in others if entry.member}

    @property
    def needs_worktree(self) -> bool:
        return bool(self.reviewer or self.work or self.candidates > 1)

    @property
    def needs_a_run(self) -> bool:
        """Whether the task has a check, a review or a merge ahead, which only a run carries out."""
        return bool(self.check or self.has_team_check or self.reviewer or self.work)

    @property
    def hidden(self) -> bool:
        """Whether the task is deleted, or is one of Claude Code's bookkeeping records."""
        metadata = self.record.get("metadata")
        is_internal = isinstance(metadata, dict) and bool(metadata.get("_internal"))
        return self.state is State.DELETED or is_internal

    @property
    def label(self) -> str:
        return f"#{self.id} {self.subject}"

    def to_record(self) -> Record:
        # Claude Code does not list a task that lacks one of these, or whose owner is null.
        record = self.record | {
            "id": self.id,
            "subject": self.subject,
            "description": self.description,
            "activeForm": self.record.get("activeForm") or self.subject,
            "status": self.status,
            "owner": self.owner,
            "blocks": list(self.blocks),
            "blockedBy": list(self.blocked_by),
        }
        if self.owner is None:
            del record["owner"]
        return record

    def ledger_fields(self) -> Record:
        fields = stored.dump(self.replace(record={}))
        return {name: value for name, value in fields.items() if name not in _NATIVE_FIELDS}

    def to_json(self) -> Record:
        work = self.work
        is_open_work = work is not None and not self.completed
        return {
            "id": self.id,
            "key": self.key,
            "subject": self.subject,
            "description": self.description,
            "state": self.state.value,
            "status": self.status,
            "failed": self.failed,
            "owner": self.owner,
            "author": self.author,
            "for": self.group,
            "blockedBy": list(self.blocked_by),
            "blocks": list(self.blocks),
            "attempts": self.attempts,
            "fence": self.fence,
            "expires": self.claim.expires if self.claim else None,
            "result": self.result,
            "error": self.error,
            "paths": list(self.paths),
            "backlog": self.source.backlog if self.source else None,
            "reviewer": self.reviewer,
            "reviewedBy": work.reviewed_by if work else None,
            "stage": _STAGES.get(self.state, "open") if is_open_work else None,
            "branch": work.branch if work and is_open_work else None,
            "commit": work.merged_as if work else None,
            "remarks": list(work.remarks) if work else [],
            "candidates": [self._describe_candidate(n) for n in range(1, len(self.entries) + 1)],
        }

    def _describe_candidate(self, number: int) -> Record:
        entry = self.entries[number - 1]
        work = entry.work if entry.work and entry.work.commit else None
        return {
            "number": number,
            "state": "passed" if entry.state is State.QUEUED else entry.state.value,
            "chosen": number == self.chosen,
            "member": entry.member,
            "backend": entry.work.backend if entry.work else None,
            "branch": work.branch if work else None,
            "commit": work.commit if work else None,
            "changedLines": work.changed_lines if work else 0,
            "result": entry.work.result if entry.work else None,
            "error": entry.error,
        }


def status_in(record: Record) -> str:
    return str(record.get("status") or Status.PENDING).strip().lower()


def is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 15
