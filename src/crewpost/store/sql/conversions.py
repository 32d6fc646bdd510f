"""Rewrites the rows that an earlier format stored.

A conversion works on plain JSON and has queries of its own, so that later changes cannot alter it.
"""

import json

from crewpost.model.jsontext import Record, encode_text
from crewpost.store.sql.database import Database
from crewpost.store.sql.query import Read, Write

_TASKS = Read("SELECT id, record, fields FROM tasks")
_SET_TASK_FIELDS = Write("UPDATE tasks SET fields = {fields} WHERE id = {id}")
_EVENTS_OF_ATTEMPTS = Read(
    "SELECT ref, type, actor, at, data FROM events WHERE ref IS NOT NULL AND type IN ("
    "'task_claimed', 'usage', 'task_passed', 'task_reviewed', 'task_completed', 'task_failed',"
    " 'task_attempt_failed', 'task_released', 'task_deleted') ORDER BY seq"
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
}
_WORK_FIELDS = ("branch", "commit", "result", "author", "backend", "reviewed_by", "rounds")


def to_lifecycle(database: Database) -> None:
    """Gives each task a state, and makes records of the attempts that only the log knew."""
    logs: dict[str, _AttemptLog] = {}
    for task_id, kind, actor, at, data in database.fetch(_EVENTS_OF_ATTEMPTS):
        logs.setdefault(task_id, _AttemptLog(task_id)).feed(kind, actor, at, json.loads(data))

    for number, record, old_fields in database.fetch(_TASKS):
        fields = _task_fields(json.loads(record), json.loads(old_fields))
        log = logs.get(str(number)) or _AttemptLog(str(number))
        log.agree_with(fields)
        database.execute(_SET_TASK_FIELDS, id=number, fields=encode_text(fields))
        for attempt in log.attempts:
            data = encode_text(attempt)
            database.execute(_ADD_ATTEMPT, task=number, number=attempt["number"], data=data)

    for (data,) in database.fetch(_SPENDING):
        database.execute(_SET_SPENDING, data=encode_text({"usage": json.loads(data)}))


def _task_fields(record: Record, old: Record) -> Record:
    fields = dict(old)
    claimant, work = fields.pop("holder", None), fields.pop("work_record", None)
    claim = {
        "member": claimant,
        "at": fields.pop("claimed_at", 0.0),
        "expires": fields.pop("expires", None),
        "supervised": fields.pop("supervised", False),
    }
    if claimant:
        fields["last_claim"] = claim
    if fields.pop("assigned", False):
        fields["assignee"] = claimant
    fields["state"] = _state(record, old, work)
    if work:
        fields["work"] = {name: work[name] for name in _WORK_FIELDS if work.get(name) is not None}
        if fields["state"] == "merged":
            fields["work"]["merged_as"] = work.get("landing")
        elif fields["state"] == "queued":
            fields["work"]["landing"] = work.get("landing")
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


class _AttemptLog:
    """Rebuilds one task's attempts from its events. Version 1 logged a review as one more claim."""

    def __init__(self, task_id: str) -> None:
        self._task_id = task_id
        self.attempts: list[Record] = []
        self._handed_in: Record | None = None
        """The attempt whose work is with the reviewer."""
        self._last_heard = 0.0

    def feed(self, kind: str, actor: str, at: float, data: Record) -> None:
        self._last_heard = at
        if kind == "task_claimed":
            self._end_latest("cut short")
            attempt = {"task": self._task_id, "number": data["fence"], "member": actor}
            is_review = self._handed_in is not None
            self.attempts.append(attempt | {"started": at, "is_review": is_review})
        elif not self.attempts:
            # `cleanup` has deleted the claim, or the task was finished without one.
            return
        elif kind == "usage":
            _add_usage(self.attempts[-1].setdefault("usage", {}), data)
        elif kind == "task_reviewed":
            self._end_latest("approved" if data["approved"] else "sent back", data["feedback"])
            if not data["approved"]:
                self._judge("sent back", data["feedback"])
        elif kind == "task_passed":
            if data["reason"] is None:
                self._end_latest("handed in")
                self._handed_in = self.attempts[-1]
        else:
            was_approved = self.attempts[-1].get("outcome") == "approved"
            self._end_latest(_OUTCOME_OF_EVENT[kind], data.get("result"), data.get("reason"))
            # The reviewer also checked and merged the work that it had approved.
            if was_approved and kind != "task_released":
                self._judge(_OUTCOME_OF_EVENT[kind], data.get("reason"))

    def agree_with(self, fields: Record) -> None:
        """Ends the attempts that the task's state shows to be over, and ties its work to one."""
        authored = [attempt for attempt in self.attempts if not attempt["is_review"]]
        if "work" not in fields or not authored:
            return
        fields["work"]["attempt"] = authored[-1]["number"]
        if fields["state"] in ("review", "queued", "merged"):
            self._end_latest("cut short")
            authored[-1]["outcome"] = "merged" if fields["state"] == "merged" else "handed in"
            authored[-1] |= {"report": fields["work"].get("result"), "reason": None}

    def _end_latest(
        self, outcome: str, report: str | None = None, reason: str | None = None
    ) -> None:
        if self.attempts and "outcome" not in self.attempts[-1]:
            self.attempts[-1] |= {"ended": self._last_heard, "outcome": outcome}
            self.attempts[-1] |= {"report": report, "reason": reason}

    def _judge(self, outcome: str, reason: str | None) -> None:
        if self._handed_in:
            self._handed_in |= {"outcome": outcome, "reason": reason}
        self._handed_in = None


def _add_usage(total: Record, turn: Record) -> None:
    added = {
        "turns": 1,
        "input_tokens": turn["input_tokens"],
        "output_tokens": turn["output_tokens"],
    }
    if turn["cost_usd"] is None:
        added["unpriced_tokens"] = turn["input_tokens"] + turn["output_tokens"]
    else:
        added["cost_usd"] = turn["cost_usd"]
    for name, value in added.items():
        total[name] = total.get(name, 0) + value
