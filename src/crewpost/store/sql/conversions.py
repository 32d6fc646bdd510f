"""Rewrites the rows that an earlier format stored.

A conversion works on plain JSON and has queries of its own, so that later changes cannot alter it.
"""

import json
from typing import Any

from crewpost.model.jsontext import Record, encode_text
from crewpost.store.sql.database import Database
from crewpost.store.sql.query import Read, Write

_TASKS = Read("SELECT id, record, fields FROM tasks")
_SET_TASK_FIELDS = Write("UPDATE tasks SET fields = {fields} WHERE id = {id}")
_EVENTS_OF_ATTEMPTS = Read(
    "SELECT type, actor, ref, at, data FROM events WHERE type IN ('task_claimed', 'usage',"
    " 'task_completed', 'task_failed', 'task_attempt_failed', 'task_released', 'task_deleted',"
    " 'task_passed') ORDER BY seq"
)
_ADD_ATTEMPT = Write(
    "INSERT INTO attempts (task, number, data) VALUES ({task}, {number}, {data})"
    " ON CONFLICT DO NOTHING"
)
_SPENDING = Read("SELECT data FROM facts WHERE kind = 'spent'")
_SET_SPENDING = Write("UPDATE facts SET data = {data} WHERE kind = 'spent'")

_OUTCOME_OF_EVENT = {
    "task_completed": "done",
    "task_failed": "gave up",
    "task_attempt_failed": "gave up",
    "task_released": "cut short",
    "task_deleted": "cancelled",
    "task_passed": "handed in",
}


def to_lifecycle(database: Database) -> None:
    """Gives each task a state, and makes records of the attempts that only the log knew."""
    for task_id, record, fields in database.fetch(_TASKS):
        converted = _task_fields(json.loads(record), json.loads(fields))
        database.execute(_SET_TASK_FIELDS, id=task_id, fields=encode_text(converted))

    for attempt in _attempts(database.fetch(_EVENTS_OF_ATTEMPTS)):
        task_id, number = int(attempt["task"]), attempt["number"]
        database.execute(_ADD_ATTEMPT, task=task_id, number=number, data=encode_text(attempt))

    for (data,) in database.fetch(_SPENDING):
        database.execute(_SET_SPENDING, data=encode_text({"usage": json.loads(data)}))


def _task_fields(record: Record, old: Record) -> Record:
    fields = dict(old)
    holder, work = fields.pop("holder", None), fields.pop("work_record", None)
    claim = {
        "member": holder,
        "at": fields.pop("claimed_at", 0.0),
        "expires": fields.pop("expires", None),
        "supervised": fields.pop("supervised", False),
    }
    if holder:
        fields["last_claim"] = claim
    if fields.pop("assigned", False):
        fields["assignee"] = holder
    fields["state"] = state = _state(record, old, work)
    if work:
        kept = ("branch", "commit", "result", "author", "backend", "reviewed_by", "rounds")
        fields["work"] = {name: work[name] for name in kept if work.get(name) is not None}
        fields["work"]["attempt"] = old.get("fence", 0)
        if state in ("merged", "queued"):
            fields["work"]["merged_as" if state == "merged" else "landing"] = work.get("landing")
    return fields


def _state(record: Record, fields: Record, work: Record | None) -> str:
    status = str(record.get("status") or "pending").strip().lower()
    stage = work["stage"] if work else "open"
    if status == "deleted":
        return "deleted"
    if status == "completed":
        return "merged" if stage != "open" and fields.get("supervised") else "done"
    if record.get("owner") == "crewpost:failed":
        return "failed"
    if stage == "in review" or (stage == "finished" and fields.get("reviewer")):
        return "review"
    if stage != "open":
        return "queued"
    return "working" if status == "in_progress" else "pending"


def _attempts(events: list[Any]) -> list[Record]:
    attempts: list[Record] = []
    latest: dict[str, Record] = {}
    for kind, actor, task_id, at, text in events:
        data = json.loads(text)
        if kind == "task_claimed":
            attempt = {"task": task_id, "number": data["fence"], "member": actor, "started": at}
            attempts.append(attempt)
            latest[task_id] = attempt
        elif task_id in latest and kind == "usage":
            _add_usage(latest[task_id].setdefault("usage", {}), data)
        elif task_id in latest and "outcome" not in latest[task_id]:
            ending = {"ended": at, "outcome": _OUTCOME_OF_EVENT[kind]}
            latest[task_id] |= ending | {"report": data.get("result"), "reason": data.get("reason")}
    return attempts


def _add_usage(total: Record, turn: Record) -> None:
    tokens = {name: turn[name] for name in ("input_tokens", "output_tokens")}
    if turn["cost_usd"] is None:
        priced = {"unpriced_tokens": sum(tokens.values())}
    else:
        priced = {"cost_usd": turn["cost_usd"]}
    for name, value in ({"turns": 1} | tokens | priced).items():
        total[name] = total.get(name, 0) + value
