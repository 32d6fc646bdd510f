"""What a payload does to the team as its mail is taken, before its reader sees it."""

from typing import TYPE_CHECKING

from crewpost.errors import Conflict, NotFound
from crewpost.model import payloads
from crewpost.model.envelope import Message
from crewpost.model.payloads import Payload
from crewpost.model.task import COMPLETED, PENDING
from crewpost.team import shutdowns
from crewpost.team.permissions.answers import ANSWER_TYPES, FORMS

if TYPE_CHECKING:
    from crewpost.team.team import Team


def apply(team: "Team", recipient: str, messages: list[Message]) -> None:
    for message in messages:
        payload = message.payload
        if payload and payload.type in payloads.SHAPES:
            try:
                fault = payload.fault(from_lead=team.roster.leads(message.sender))
                fault = fault or _apply(team, recipient, message, payload)
            except (Conflict, NotFound) as error:
                fault = error.cause
            if fault:
                refuse(team, recipient, message, fault)


def refuse(team: "Team", recipient: str, message: Message, reason: str) -> None:
    details = {"kind": message.kind, "to": recipient, "reason": reason}
    team.history.record("payload_refused", ascii(message.sender)[1:-1], message.id, **details)


def _apply(team: "Team", recipient: str, message: Message, payload: Payload) -> str | None:
    if payload.type in ANSWER_TYPES:
        return team.requests.apply_answer(recipient, message, payload)
    if payload.type == "task_assignment":
        return _assign(team, recipient, message.sender, str(payload.fields["task_id"]))
    if not team.roster.leads(recipient):
        return None
    if payload.type in shutdowns.ANSWERS:
        return team.shutdowns.apply_answer(message.sender, payload)
    if payload.type in FORMS:
        team.requests.apply_request(message, payload)
    elif payload.type == "task_completed":
        task = team.tasks.get(payload.fields["task_id"])
        if task.status != COMPLETED:
            team.claims.complete(message.sender, task.id)
    return None


def _assign(team: "Team", recipient: str, sender: str, task_id: str) -> str | None:
    """The board outranks a notice, so one counts only for a task that nobody has touched."""
    task = team.tasks.get(task_id)
    if task.owner == recipient:
        return None
    touched = any(e.type != "task_added" for e in team.store.ledger.events_about(task.id))
    if task.status != PENDING or task.owner or touched or not team.roster.leads(sender):
        return "the board says otherwise"
    team.tasks.assign(task, recipient, by=sender, notify=False)
    return None
