"""Reads a task from Claude Code's record of it and from its fields in the ledger."""

from crewpost.model import lifecycle, stored
from crewpost.model.jsontext import Record
from crewpost.model.task import Task, status_in


def read(task_id: str, record: Record, ledger_fields: Record) -> Task:
    """The id is the file's name, since a hand-written record may hold a number or no id at all."""
    task = stored.load(
        Task,
        ledger_fields,
        id=task_id,
        subject=str(record.get("subject") or ""),
        description=str(record.get("description") or ""),
        owner=str(record.get("owner") or "") or None,
        blocked_by=_ids(record.get("blockedBy") or record.get("blocked_by")),
        blocks=_ids(record.get("blocks")),
        record=record,
    )
    return lifecycle.follow_file(task, status_in(record))


def _ids(value: object) -> tuple[str, ...]:
    if not value:
        return ()
    return tuple(map(str, value)) if isinstance(value, list) else (str(value),)
