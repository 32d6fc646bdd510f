"""Requests for permission. Each ends exactly once: allowed, denied, timed out or withdrawn."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from crewpost.errors import Conflict, NotAllowed, NotFound
from crewpost.protocol import envelope, jsontext, names, payloads, stamps
from crewpost.protocol.envelope import Message
from crewpost.protocol.events import Event
from crewpost.protocol.jsontext import Record
from crewpost.protocol.payloads import Payload
from crewpost.protocol.roster import Roster
from crewpost.store.contract import Store
from crewpost.store.ledger import RequestRow
from crewpost.team.mail import Mail
from crewpost.team.presence import Presence

ALLOWED = "allowed"
DENIED = "denied"
TIMED_OUT = "timed out"
WITHDRAWN = "withdrawn"


class Ending(NamedTuple):
    outcome: str
    by: str
    reason: str = ""
    input: Record | None = None
    """What the tool is to be given in place of what it asked for."""

    @property
    def allow(self) -> bool:
        return self.outcome == ALLOWED


class Request(NamedTuple):
    id: str
    asker: str
    payload: Payload
    opened: float
    deadline: float | None = None
    ending: Ending | None = None

    @property
    def kind(self) -> str:
        return self.payload.type

    @property
    def subject(self) -> str:
        """What is asked for, in full: whoever answers must see all of it."""
        return _FLOWS[self.kind].describe(self.payload.fields)

    def to_json(self) -> Record:
        fields = self.payload.fields
        return {
            "id": self.id,
            "kind": self.kind,
            "from": self.asker,
            "subject": self.subject,
            "tool": fields.get("tool_name"),
            "input": fields.get("input"),
            "since": stamps.iso(self.opened),
            "deadline": self.deadline and stamps.iso(self.deadline),
            "outcome": self.ending and self.ending.outcome,
        }


class _Flow(NamedTuple):
    answer_type: str
    describe: Callable[[Record], str]
    write_answer: Callable[[Record, Ending], Record]
    read_answer: Callable[[Record], tuple[bool, object, object]]
    """Whether it allows, the reason, and the changed input."""


def _describe_tool(asked: Record) -> str:
    given = asked.get("input")
    if isinstance(given, dict) and given.keys() - {"description", "timeout"} == {"command"}:
        return f"{asked['tool_name']}: {given['command']}"
    return f"{asked['tool_name']}: {jsontext.encode_text(given)}"


def _tool_answer(asked: Record, ending: Ending) -> Record:
    if not ending.allow:
        return {"subtype": "error", "error": ending.reason or "Permission denied"}
    given = asked.get("input") if ending.input is None else ending.input
    return {"subtype": "success", "response": {"updated_input": given}}


def _read_tool_answer(answer: Record) -> tuple[bool, object, object]:
    response = answer.get("response")
    changed = response.get("updated_input") if isinstance(response, dict) else None
    return answer["subtype"] == "success", answer.get("error"), changed


_FLOWS = {
    "permission_request": _Flow(
        "permission_response", _describe_tool, _tool_answer, _read_tool_answer
    ),
    "sandbox_permission_request": _Flow(
        "sandbox_permission_response",
        lambda asked: f"Network: {asked['host_pattern'].get('host')}",
        lambda asked, ending: {"host": asked["host_pattern"].get("host"), "allow": ending.allow},
        lambda answer: (answer["allow"], None, None),
    ),
    "plan_approval_request": _Flow(
        "plan_approval_response",
        lambda asked: f"Plan: {asked['plan_content']}",
        lambda _, ending: (
            {"approved": True, "permission_mode": "default"}
            if ending.allow
            else {"approved": False, "feedback": ending.reason or "Plan rejected"}
        ),
        lambda answer: (answer["approved"], answer.get("feedback"), None),
    ),
}
ANSWER_TYPES = frozenset(flow.answer_type for flow in _FLOWS.values())


class Requests:
    def __init__(self, store: Store, mail: Mail, presence: Presence) -> None:
        self._store = store
        self._mail = mail
        self._presence = presence

    def ask(self, asker: str, kind: str, timeout: float, **fields: object) -> Request:
        """Open a request and mail it to the lead. `fields` are those of its payload."""
        ledger = self._store.ledger
        now = ledger.now()
        request_id = f"perm-{int(now * 1000)}-{os.urandom(4).hex()[:7]}"
        payload = payloads.build(kind, request_id=request_id, **fields)
        request = Request(request_id, asker, payload, now, now + timeout)
        letter = self._mail.letter(asker, self._store.roster.read().lead, payload)
        with ledger.transaction():
            self._adopt(request)
            ledger.post([letter])
        self._mail.deliver_owed()
        return request

    def open(self) -> list[Request]:
        """Those that can still be answered, oldest first. Claude Code's own are included."""
        roster, now = self._store.roster.read(), self._store.ledger.now()
        known = map(_request, self._store.ledger.open_requests())
        found = {request.id: request for request in (*known, *self._unrecorded(roster))}
        answered = {
            name: self._answers_to(name, roster) for name in {r.asker for r in found.values()}
        }
        return [
            request
            for request in found.values()
            if request.id not in answered[request.asker] and not self._lapse(request, roster, now)
        ]

    def get(self, request_id: str) -> Request | None:
        row = self._store.ledger.request(request_id)
        return _request(row) if row else None

    def approve(self, request_id: str, *, by: str = names.HUMAN) -> Request:
        return self._answer(request_id, Ending(ALLOWED, by))

    def deny(self, request_id: str, reason: str = "", *, by: str = names.HUMAN) -> Request:
        envelope.check_text(reason, "The reason")
        return self._answer(request_id, Ending(DENIED, by, reason or f"Denied by {by}."))

    def withdraw(self, request: Request, reason: str) -> None:
        self._end(request, Ending(WITHDRAWN, names.SYSTEM, reason), mail=False)

    def end_lapsed(self) -> None:
        """Deny what is overdue, and withdraw what the dead have asked."""
        roster, now = self._store.roster.read(), self._store.ledger.now()
        for request in map(_request, self._store.ledger.open_requests()):
            if ending := self._lapse(request, roster, now):
                self._end(request, ending, mail=ending.outcome == TIMED_OUT)

    def apply(self, recipient: str, messages: list[Message]) -> None:
        """Record the requests and answers in mail that is about to be handed to its reader."""
        for message in messages:
            roster, payload = self._store.roster.read(), message.payload
            if payload is None or payload.type not in payloads.SHAPES:
                continue
            fault = payload.fault(from_lead=roster.leads(message.sender))
            if not fault and payload.type in ANSWER_TYPES:
                fault = self._apply_answer(recipient, message, payload)
            elif not fault and payload.type in _FLOWS and roster.leads(recipient):
                with self._store.ledger.transaction():
                    self._adopt(self._from_mail(message, payload))
            if fault:
                details = {"kind": payload.type, "to": recipient, "reason": fault}
                refusal = Event("payload_refused", ascii(message.sender)[1:-1], message.id, details)
                self._store.ledger.record(refusal)

    def _apply_answer(self, recipient: str, message: Message, answer: Payload) -> str | None:
        request = self.get(answer.request_id)
        if request is None or request.asker != recipient:
            return f"{recipient} made no such request"
        flow = _FLOWS[request.kind]
        if answer.type != flow.answer_type or message.sender == request.asker:
            return "it is not an answer that this request can have"
        allow, reason, changed = flow.read_answer(answer.fields)
        given = changed if isinstance(changed, dict) else None
        ending = Ending(ALLOWED if allow else DENIED, message.sender, str(reason or ""), given)
        lapse = self._lapse(request, self._store.roster.read(), self._store.ledger.now())
        if request.ending is None:
            self._end(request, lapse or ending, mail=False)
            return "it came too late" if lapse else None
        return None if request.ending.allow == allow else "the request had ended already"

    def _answer(self, request_id: str, ending: Ending) -> Request:
        roster = self._store.roster.read()
        person = "Leave it to the person or the lead."
        if teammate := self._presence.teammate_above(roster):
            raise NotAllowed(f"This process belongs to the member {teammate}.", person)
        if not roster.leads(ending.by):
            raise NotAllowed(f"{ending.by} may not answer requests.", person)
        request = self.get(request_id) or next(
            (request for request in self._unrecorded(roster) if request.id == request_id), None
        )
        if request is None:
            raise NotFound(f"There is no request {request_id[:80]!r}.", "See `crewpost requests`.")
        if request.asker == ending.by:
            raise NotAllowed(f"{ending.by} may not answer its own request.", person)
        self.end_lapsed()
        answered = request.id in self._answers_to(request.asker, roster)
        if answered or not self._end(request, ending, mail=True):
            first = (self.get(request_id) or request).ending
            how = f"{first.outcome}, by {first.by}" if first else "answered"
            raise Conflict(
                f"The request {request_id} has ended: {how}.", "The first answer stands."
            )
        return request._replace(ending=ending)

    def _end(self, request: Request, ending: Ending, *, mail: bool) -> bool:
        """The one place where a request ends. False if it had ended before."""
        ledger, flow = self._store.ledger, _FLOWS[request.kind]
        with ledger.transaction():
            self._adopt(request)
            if not ledger.end_request(request.id, ending._asdict()):
                return False
            details = {"asker": request.asker, "outcome": ending.outcome, "reason": ending.reason}
            ledger.record(Event("request_ended", ending.by, request.id, details))
            if mail:
                fields = flow.write_answer(request.payload.fields, ending)
                answer = payloads.build(flow.answer_type, request_id=request.id, **fields)
                # Claude Code honours an answer only under the lead's name.
                lead = self._store.roster.read().lead
                ledger.post([self._mail.letter(lead, request.asker, answer)])
        self._mail.deliver_owed()
        return True

    def _adopt(self, request: Request) -> None:
        text = request.payload.encode()
        row = RequestRow(request.id, request.asker, text, request.opened, request.deadline, None)
        if self._store.ledger.add_request(row):
            details = {"kind": request.kind, "subject": request.subject}
            self._store.ledger.record(Event("request_opened", request.asker, request.id, details))

    def _lapse(self, request: Request, roster: Roster, now: float) -> Ending | None:
        if request.asker not in roster.members or self._presence.is_gone(request.asker, roster):
            return Ending(WITHDRAWN, names.SYSTEM, f"{request.asker} is no longer running.")
        if request.deadline is not None and request.deadline <= now:
            waited = request.deadline - request.opened
            return Ending(TIMED_OUT, names.SYSTEM, f"Nobody answered within {waited:.0f} seconds.")
        return None

    def _unrecorded(self, roster: Roster) -> Iterator[Request]:
        """Requests that Claude Code's teammates wrote straight to the lead's inbox."""
        for message, payload in self._control(roster.lead, roster):
            if payload.type in _FLOWS and not self._store.ledger.request(payload.request_id):
                yield self._from_mail(message, payload)

    def _answers_to(self, asker: str, roster: Roster) -> set[str]:
        control = self._control(asker, roster)
        return {p.request_id for m, p in control if p.type in ANSWER_TYPES and m.sender != asker}

    def _control(self, name: str, roster: Roster) -> Iterator[tuple[Message, Payload]]:
        for message in self._store.inboxes.peek(name, handled_too=True):
            payload = message.payload
            if payload and not payload.fault(from_lead=roster.leads(message.sender)):
                yield message, payload

    def _from_mail(self, message: Message, payload: Payload) -> Request:
        opened = stamps.seconds(message.timestamp) or self._store.ledger.now()
        return Request(payload.request_id, message.sender, payload, opened)


def _request(row: RequestRow) -> Request:
    payload = payloads.parse(row.payload)
    assert payload is not None
    ending = Ending(**row.ending) if row.ending else None
    return Request(row.id, row.asker, payload, row.opened, row.deadline, ending)
