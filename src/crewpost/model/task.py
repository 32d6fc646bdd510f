"""A task: Claude Code's record of it, joined with what only the ledger knows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from crewpost.model.jsontext import Record
from crewpost.model.work import DEFAULT_ROUNDS, Work

PENDING = "pending"
IN_PROGRESS = "in_progress"
COMPLETED = "completed"
DELETED = "deleted"
UNREADABLE = "unreadable"

# Claude Code has no failed status. No member can have this name, so none claims such a task.
FAILED_OWNER = "crewpost:failed"

DEFAULT_ATTEMPTS = 2


class Task(NamedTuple):
    id: str
    subject: str
    description: str
    status: str
    owner: str | None
    blocked_by: tuple[str, ...]
    blocks: tuple[str, ...]
    record: Record
    """The native record as last read, unknown fields included."""

    # Claude Code drops fields that it does not know, so the rest live in the ledger.
    key: str | None = None
    group: str | None = None
    """The member, or role, that the task is for. None: anyone."""
    max_attempts: int = DEFAULT_ATTEMPTS
    check: str | None = None
    timeout: float | None = None
    paths: Sequence[str] = ()
    reviewer: str | None = None
    max_rounds: int = DEFAULT_ROUNDS
    definition: str | None = None
    """A digest of the task's entry in the team file, to notice when that changes."""

    attempts: int = 0
    result: str | None = None
    error: str | None = None
    work_record: Record | None = None

    fence: int = 0
    """Raised by every claim. Whoever holds a lower number has lost the task."""
    holder: str | None = None
    """Who made the latest claim. The four fields below describe that claim."""
    claimed_at: float = 0.0
    expires: float | None = None
    supervised: bool = False
    assigned: bool = False

    @property
    def failed(self) -> bool:
        return self.status == PENDING and self.owner == FAILED_OWNER

    @property
    def work(self) -> Work | None:
        return Work(**self.work_record) if self.work_record else None

    @property
    def needs_worktree(self) -> bool:
        return bool(self.reviewer or self.work_record)

    @property
    def leased(self) -> bool:
        """Whether the latest claim still stands. Claude Code may have overruled it."""
        return self.status == IN_PROGRESS and self.owner is not None and self.owner == self.holder

    @property
    def hidden(self) -> bool:
        """Deleted, or one of Claude Code's bookkeeping records."""
        metadata = self.record.get("metadata")
        return self.status == DELETED or (
            isinstance(metadata, dict) and bool(metadata.get("_internal"))
        )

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
        return {
            name: value
            for name, default in Task._field_defaults.items()
            if (value := getattr(self, name)) != default
        }

    def to_json(self) -> Record:
        return {
            "id": self.id,
            "key": self.key,
            "subject": self.subject,
            "description": self.description,
            "status": self.status,
            "failed": self.failed,
            "owner": self.owner,
            "for": self.group,
            "blockedBy": list(self.blocked_by),
            "blocks": list(self.blocks),
            "attempts": self.attempts,
            "fence": self.fence,
            "expires": self.expires if self.leased else None,
            "result": self.result,
            "error": self.error,
            "paths": list(self.paths),
            "reviewer": self.reviewer,
            "stage": self.work.stage if self.work and self.status != COMPLETED else None,
        }


def read(task_id: str, record: Record, ledger_fields: Mapping[str, Any]) -> Task:
    """The id is the file's name: a hand-written record may hold a number, or nothing."""
    return Task(
        task_id,
        str(record.get("subject") or ""),
        str(record.get("description") or ""),
        str(record.get("status") or PENDING).strip().lower(),
        str(record.get("owner") or "") or None,
        _ids(record.get("blockedBy") or record.get("blocked_by")),
        _ids(record.get("blocks")),
        record,
        **ledger_fields,
    )


def is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 15


def _ids(value: object) -> tuple[str, ...]:
    if not value:
        return ()
    return tuple(map(str, value)) if isinstance(value, list) else (str(value),)
