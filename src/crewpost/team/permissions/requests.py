"""Requests for permission. Each ends exactly once: allowed, denied, timed out or withdrawn."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from crewpost.errors import BadInput, Conflict, NotAllowed, NotFound, StoreError
from crewpost.model import envelope, limits, names, payloads, stamps, stored
from crewpost.model.envelope import Message
from crewpost.model.events.permissions import RequestEnded, RequestOpened, UserReturned
from crewpost.model.flows import ALLOWED, DENIED, TIMED_OUT, WITHDRAWN
from crewpost.model.jsontext import Record
from crewpost.model.payloads import Payload
from crewpost.model.records import Grants
from crewpost.model.roster import Roster
from crewpost.store.contract import Store
from crewpost.store.ledger.requests import RequestRow
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.permissions.answers import (
    ANSWER_TYPES,
    FORMS,
    PLAN,
    TOOL,
    Decision,
    describe_update,
)
from crewpost.team.permissions.modes import check_mode


class Request(NamedTuple):
    """What one member has asked for, and the decision once there is one."""

    id: str
    asker: str
    payload: Payload
    opened: float
    deadline: float | None = None
    decision: Decision | None = None

    @property
    def kind(self) -> str:
        return self.payload.type

    @property
    def subject(self) -> str:
        """What is asked for, in full: whoever answers must see all of it."""
        return FORMS[self.kind].describe(self.payload.fields)

    @property
    def always(self) -> str | None:
        """What an answer of "always" would grant besides."""
        offered = self.payload.fields.get("permission_suggestions")
        if not isinstance(offered, list):
            return None
        return "; ".join(map(describe_update, offered)) or None

    def to_json(self) -> Record:
        fields = self.payload.fields
        return {
            "id": self.id,
            "kind": self.kind,
            "from": self.asker,
            "subject": self.subject,
            "tool": fields.get("tool_name"),
            "input": fields.get("input"),
            "always": self.always,
            "since": stamps.iso(self.opened),
            "deadline": stamps.iso(self.deadline) if self.deadline else None,
            "outcome": self.decision.outcome if self.decision else None,
        }


class Requests:
    """Opens, lists and ends the requests of one team."""

    def __init__(self, store: Store, mail: Mail, presence: Presence) -> None:
        self._store = store
        self._mail = mail
        self._presence = presence

    def ask(self, asker: str, kind: str, timeout: float | None, **fields: object) -> Request:
        """Open a request and mail it to the lead. `fields` are those of its payload."""
        ledger = self._store.ledger
        now = ledger.now()
        request_id = f"{FORMS[kind].prefix}-{int(now * 1000)}-{os.urandom(4).hex()[:7]}"
        payload = payloads.build(kind, request_id=request_id, **fields)
        request = Request(
            request_id, asker, payload, now, None if timeout is None else now + timeout
        )
        message = self._mail.compose(asker, self._store.roster.read().lead, payload)
        with ledger.transaction():
            self._adopt(request)
            ledger.mail.post([message])
        self._mail.flush_outbox()
        return request

    def submit_plan(self, asker: str, plan: str, timeout: float | None) -> Request:
        if not plan.strip():
            raise BadInput("The plan is empty.", "Say what you mean to change, and how.")
        return self.ask(asker, PLAN, timeout, sender=asker, plan_file_path="", plan_content=plan)

    def open(self) -> list[Request]:
        """The requests that can still be answered, oldest first. Claude Code's own are included."""
        roster, now = self._store.roster.read(), self._store.ledger.now()
        known = map(_request, self._store.ledger.requests.open())
        found = {request.id: request for request in (*known, *self._unrecorded(roster))}
        answered = {
            name: self._answers_to(name, roster) for name in {r.asker for r in found.values()}
        }
        return [
            request
            for request in found.values()
            if request.id not in answered[request.asker] and not self._lapse(request, roster, now)
        ]

    def latest_ended(self, most: int) -> list[Request]:
        """The latest first, without those whose content `cleanup` has deleted."""
        ledger, roster = self._store.ledger, self._store.roster.read()
        requests = list(map(_request, ledger.requests.latest_decided(most)))
        # Without a run, nothing records that a request has lapsed until someone answers one.
        for request in map(_request, ledger.requests.open()):
            requests.append(request._replace(decision=self._lapse(request, roster, ledger.now())))
        ended = [request for request in requests if request.decision and request.payload.fields]
        return sorted(ended, key=lambda request: request.opened, reverse=True)[:most]

    def mailed_decision(self, request: Request) -> Decision | None:
        """An answer that Claude Code put in the asker's inbox, for as long as it stays there."""
        form = FORMS[request.kind]
        for message, answer in self._control(request.asker, self._store.roster.read()):
            is_answer = (answer.type, answer.request_id) == (form.answer_type, request.id)
            if is_answer and message.sender != request.asker:
                return form.read(answer.fields, message.sender)
        return None

    def get(self, request_id: str) -> Request | None:
        row = self._store.ledger.requests.get(request_id)
        return _request(row) if row else None

    def approve(
        self,
        request_id: str,
        *,
        by: str = names.HUMAN,
        input: Record | None = None,
        always: bool = False,
        mode: str | None = None,
        note: str = "",
    ) -> Request:
        """A tool may be given another `input`, or allowed `always`. A plan may grant a `mode`.

        The agent hears the `note` before its next step.
        """
        note = envelope.check_text(note, "The note").strip()
        if len(note) > limits.NOTE_LENGTH:
            raise BadInput(
                f"The note has {len(note):,} characters, and the limit is {limits.NOTE_LENGTH:,}.",
                "Shorten the note, or mail the rest with `crewpost send`.",
            )
        request = self._answerable(request_id, by)
        if (input is not None and request.kind != TOOL) or (mode and request.kind != PLAN):
            raise BadInput(
                "`--input` is only for a tool request, and `--mode` only for a plan.",
                "Leave that option out.",
            )
        offered = request.payload.fields.get("permission_suggestions") if always else None
        # A changed input was approved in place of the one that the suggestions describe.
        updates = offered if isinstance(offered, list) and input is None else None
        granted = check_mode(mode) if mode else None
        return self._answer(request, Decision(ALLOWED, by, "", input, updates, granted, note))

    def deny(self, request_id: str, reason: str = "", *, by: str = names.HUMAN) -> Request:
        """The agent is told the reason. Raises Conflict if the request has ended."""
        envelope.check_text(reason, "The reason")
        decision = Decision(DENIED, by, reason or f"Denied by {by}.")
        return self._answer(self._answerable(request_id, by), decision)

    def withdraw(self, request: Request, reason: str) -> None:
        self._end(request, Decision(WITHDRAWN, names.SYSTEM, reason), mail=False)

    def grants_of(self, member: str) -> Grants:
        """The mode and the rules that the member was given. They outlast its restarts."""
        return self._store.ledger.records.get(Grants, member) or Grants()

    def record_grants(self, member: str, grants: Grants) -> None:
        self._store.ledger.records.put(grants, member)

    def end_lapsed(self) -> None:
        """Deny what is overdue, and withdraw what the dead have asked."""
        roster, now = self._store.roster.read(), self._store.ledger.now()
        for request in map(_request, self._store.ledger.requests.open()):
            if decision := self._lapse(request, roster, now):
                self._end(request, decision, mail=decision.outcome == TIMED_OUT)

    def apply_request(self, message: Message, payload: Payload) -> None:
        """Record a request that came as mail alone."""
        with self._store.ledger.transaction():
            self._adopt(self._from_mail(message, payload))

    def apply_answer(self, recipient: str, message: Message, answer: Payload) -> str | None:
        """Returns why it has no effect, if it has none."""
        request = self.get(answer.request_id)
        if request is None or request.asker != recipient:
            return f"{recipient} made no such request"
        form = FORMS[request.kind]
        if answer.type != form.answer_type or message.sender == request.asker:
            return "it is not an answer that this request can have"
        decision = form.read(answer.fields, message.sender)
        lapse = self._lapse(request, self._store.roster.read(), self._store.ledger.now())
        if request.decision is None:
            self._end(request, lapse or decision, mail=False)
            return "it came too late" if lapse else None
        return None if request.decision.allow == decision.allow else "the request had ended already"

    def _answerable(self, request_id: str, by: str) -> Request:
        roster = self._store.roster.read()
        self._presence.require_authority(by, "answer requests")
        request = self.get(request_id) or next(
            (request for request in self._unrecorded(roster) if request.id == request_id), None
        )
        if request is None:
            raise NotFound(f"There is no request {request_id[:80]!r}.", "See `crewpost requests`.")
        if self._presence.wants_signature(request.asker, roster):
            raise NotAllowed(
                f"{request.asker} accepts only answers that its lead's Claude Code has signed.",
                "Answer in that Claude Code's window.",
            )
        if request.asker == by:
            raise NotAllowed(f"{by} may not answer its own request.", "Leave it to the user.")
        return request

    def _answer(self, request: Request, decision: Decision) -> Request:
        roster = self._store.roster.read()
        self.end_lapsed()
        answered = request.id in self._answers_to(request.asker, roster)
        if answered or not self._end(request, decision, mail=True):
            first = (self.get(request.id) or request).decision
            if first and first.outcome == TIMED_OUT:
                self._store.ledger.record(UserReturned(actor=names.HUMAN, ref=request.id))
            how = f"{first.outcome}, by {first.by}" if first else "answered"
            raise Conflict(
                f"The request {request.id} has ended: {how}.", "The first answer stands."
            )
        return request._replace(decision=decision)

    def _end(self, request: Request, decision: Decision, *, mail: bool) -> bool:
        """The one place where a request ends. False if it had ended before."""
        ledger, form = self._store.ledger, FORMS[request.kind]
        with ledger.transaction():
            self._adopt(request)
            if not ledger.requests.decide(request.id, stored.dump(decision)):
                return False
            ledger.record(
                RequestEnded(
                    actor=decision.by,
                    ref=request.id,
                    asker=request.asker,
                    outcome=decision.outcome,
                    reason=decision.reason,
                    note=decision.note,
                )
            )
            if mail:
                fields = form.write(request.payload.fields, decision)
                answer = payloads.build(form.answer_type, request_id=request.id, **fields)
                # Claude Code honours an answer only under the lead's name.
                roster = self._store.roster.read()
                sender = names.HUMAN if request.asker == roster.lead else roster.lead
                # A run reads the note from the ledger. Claude Code's answers have no room for one.
                if decision.note and self._presence.is_claude_code(request.asker, roster):
                    text = f"A note with the approval of {request.id}: {decision.note}"
                    ledger.mail.post([self._mail.compose(decision.by, request.asker, text)])
                ledger.mail.post([self._mail.compose(sender, request.asker, answer)])
        self._mail.flush_outbox()
        return True

    def _adopt(self, request: Request) -> None:
        text = request.payload.encode()
        row = RequestRow(request.id, request.asker, text, request.opened, request.deadline, None)
        if self._store.ledger.requests.add(row):
            opened = RequestOpened(
                actor=request.asker, ref=request.id, kind=request.kind, subject=request.subject
            )
            self._store.ledger.record(opened)

    def _lapse(self, request: Request, roster: Roster, now: float) -> Decision | None:
        if request.asker not in roster.members or self._presence.is_gone(request.asker, roster):
            return Decision(WITHDRAWN, names.SYSTEM, f"{request.asker} is no longer running.")
        if request.deadline is not None and request.deadline <= now:
            waited = request.deadline - request.opened
            return Decision(
                TIMED_OUT, names.SYSTEM, f"Nobody answered within {waited:.0f} seconds."
            )
        return None

    def _unrecorded(self, roster: Roster) -> Iterator[Request]:
        """Requests that Claude Code's teammates wrote straight to the lead's inbox."""
        for message, payload in self._control(roster.lead, roster):
            if payload.type in FORMS and not self._store.ledger.requests.get(payload.request_id):
                yield self._from_mail(message, payload)

    def _answers_to(self, asker: str, roster: Roster) -> set[str]:
        control = self._control(asker, roster)
        return {p.request_id for m, p in control if p.type in ANSWER_TYPES and m.sender != asker}

    def _control(self, name: str, roster: Roster) -> Iterator[tuple[Message, Payload]]:
        try:
            mail = self._store.inboxes.peek(name, handled_too=True)
        except (StoreError, BadInput):
            return  # `status` and `doctor` name the damaged file.
        for message in mail:
            payload = message.payload
            if payload and not payload.fault(from_lead=roster.leads(message.sender)):
                yield message, payload

    def _from_mail(self, message: Message, payload: Payload) -> Request:
        opened = stamps.seconds(message.timestamp) or self._store.ledger.now()
        return Request(payload.request_id, message.sender, payload, opened)


def _request(row: RequestRow) -> Request:
    payload = payloads.parse(row.payload)
    assert payload is not None
    decision = stored.load(Decision, row.decision) if row.decision else None
    return Request(row.id, row.asker, payload, row.opened, row.deadline, decision)
