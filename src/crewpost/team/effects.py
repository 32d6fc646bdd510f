"""What a payload does to the team as its message is taken, before its reader sees it."""

from crewpost.errors import Conflict, NotFound
from crewpost.model import payloads
from crewpost.model.envelope import Message
from crewpost.model.events.mail import PayloadRefused
from crewpost.model.events.tasks import TaskAdded
from crewpost.model.payloads import Payload
from crewpost.model.task import State
from crewpost.store.contract import Store
from crewpost.team import shutdowns
from crewpost.team.permissions.answers import ANSWER_TYPES, FORMS
from crewpost.team.permissions.requests import Requests
from crewpost.team.shutdowns import Shutdowns
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.claims import Claims


def refusal(recipient: str, message: Message, reason: str) -> PayloadRefused:
    """The event for a payload that has no effect."""
    sender = ascii(message.sender)[1:-1]
    return PayloadRefused(
        actor=sender, ref=message.id, kind=message.kind, to=recipient, reason=reason
    )


class PayloadEffects:
    """Hands each payload to the part of the team that it concerns."""

    def __init__(
        self, store: Store, board: Board, claims: Claims, requests: Requests, shutdowns: Shutdowns
    ) -> None:
        self._store = store
        self._board = board
        self._claims = claims
        self._requests = requests
        self._shutdowns = shutdowns

    def apply(self, recipient: str, messages: list[Message]) -> None:
        for message in messages:
            payload = message.payload
            if payload is None or payload.type not in payloads.SHAPES:
                continue
            try:
                fault = payload.fault(from_lead=self._leads(message.sender))
                fault = fault or self._apply_one(recipient, message, payload)
            except (Conflict, NotFound) as error:
                fault = error.cause
            if fault:
                self._store.ledger.record(refusal(recipient, message, fault))

    def _apply_one(self, recipient: str, message: Message, payload: Payload) -> str | None:
        """Returns why the payload has no effect, if it has none."""
        if payload.type in ANSWER_TYPES:
            return self._requests.apply_answer(recipient, message, payload)
        if payload.type == "task_assignment":
            return self._assign(recipient, message.sender, str(payload.fields["task_id"]))
        if not self._leads(recipient):
            return None
        if payload.type in shutdowns.ANSWERS:
            return self._shutdowns.apply_answer(message.sender, payload)
        if payload.type in FORMS:
            self._requests.apply_request(message, payload)
        elif payload.type == "task_completed":
            task = self._board.get(payload.fields["task_id"])
            if not task.completed:
                self._claims.complete(message.sender, task.id)
        return None

    def _assign(self, recipient: str, sender: str, task_id: str) -> str | None:
        """The board outranks a notice, so a notice counts only for an untouched task."""
        task = self._board.get(task_id)
        if task.owner == recipient:
            return None
        is_touched = not all(e.is_a(TaskAdded) for e in self._store.ledger.events.about(task.id))
        if task.state is not State.PENDING or task.owner or is_touched or not self._leads(sender):
            return "the board says otherwise"
        self._board.assign(task, recipient, by=sender, notify=False)
        return None

    def _leads(self, name: str) -> bool:
        return self._store.roster.read().leads(name)
