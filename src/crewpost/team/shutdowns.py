"""Asking a member to leave, and clearing up after one that has."""

import os
from contextlib import suppress

from crewpost.errors import Conflict, NotFound
from crewpost.model import contest, names, payloads
from crewpost.model.events.members import ShutdownEnded, ShutdownRequested
from crewpost.model.payloads import Payload
from crewpost.model.records import Grants
from crewpost.model.roster import Roster
from crewpost.model.task import State
from crewpost.store.contract import Store
from crewpost.system import processes
from crewpost.system.waiting import wait_until
from crewpost.team import membership
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.permissions.requests import Requests
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.claims import Claims

ANSWERS = ("shutdown_approved", "shutdown_rejected")
_UNANSWERED = "The member was taken off the roster without having answered."
_NOT_OURS = "crewpost ends only its own processes. Add --force to take the member off the roster."
GRACE_SECONDS = 30.0
ENDING_SECONDS = 15.0
"""How long ending a process tree may take, after the grace time."""


def grace_of(request: Payload) -> float:
    stated = request.fields.get("grace")
    return stated if isinstance(stated, int | float) and 0 <= stated < 1e9 else GRACE_SECONDS


class Shutdowns:
    """Requests to members to leave, from the request to the cleared roster."""

    def __init__(
        self,
        store: Store,
        mail: Mail,
        presence: Presence,
        board: Board,
        claims: Claims,
        requests: Requests,
    ) -> None:
        self._store = store
        self._ledger = store.ledger
        self._mail = mail
        self._presence = presence
        self._board = board
        self._claims = claims
        self._requests = requests

    @property
    def _roster(self) -> Roster:
        return self._store.roster.read()

    def stop(
        self,
        name: str,
        reason: str = "",
        grace: float = GRACE_SECONDS,
        *,
        force: bool = False,
        by: str = names.HUMAN,
    ) -> None:
        """Ask a member to leave, and return once it has. With `force`, it gets no say."""
        self._presence.require_authority(by, "stop a member")
        name = membership.resolve(name, self._roster)
        supervised = self._presence.is_supervised(name)
        self._presence.sessions.discover(self._roster)
        session = self._presence.sessions.recorded(name)
        pane = session.process if session and session.ours and session.alive else None
        if name in (self._roster.lead, names.HUMAN) and not supervised:
            raise Conflict(f"{name} leads the team, and cannot be stopped.", "Name another member.")
        if self._presence.is_gone(name, self._roster):
            self.clear_up(name)
            return
        grace = 0 if force else grace
        request_id = self.request(name, reason, grace, by=by)
        timeout = grace + ENDING_SECONDS if supervised else grace
        answer = self._await_answer(name, request_id, timeout)
        if answer and not answer.approved:
            raise Conflict(f"{name} will not stop: {answer.reason}", f"Add --force to end {name}.")
        if supervised and not wait_until(lambda: not self._presence.is_supervised(name), timeout):
            raise Conflict(
                f"The run that supervises {name} does not respond.", "See `crewpost status`."
            )
        if pane:
            processes.end([pane])
        elif not force:
            if session and not wait_until(lambda: not session.alive, grace if answer else 0):
                raise Conflict(f"{name} still runs, in process {session.process.pid}.", _NOT_OURS)
            if not (answer or supervised):
                raise Conflict(f"{name} has not answered.", _NOT_OURS)
        if not supervised and not self.recorded(request_id):
            self._ledger.record(
                answer or _ended(name, request_id, approved=True, reason=_UNANSWERED)
            )
        self.clear_up(name)

    def request(
        self, name: str, reason: str = "", grace: float = GRACE_SECONDS, *, by: str = names.HUMAN
    ) -> str:
        """Returns the request's id. A member that a run supervises is ended after `grace`."""
        self._presence.require_authority(by, "stop a member")
        roster = self._roster
        name = membership.resolve(name, roster)
        request_id = f"shutdown-{int(self._ledger.now() * 1000)}-{os.urandom(2).hex()}@{name}"
        # Claude Code honours a request only under the lead's name.
        sender = names.HUMAN if name == roster.lead else roster.lead
        asked = payloads.build(
            "shutdown_request", request_id=request_id, sender=sender, reason=reason, grace=grace
        )
        with self._ledger.transaction():
            self._ledger.record(ShutdownRequested(actor=by, ref=request_id, member=name))
            self._mail.post(self._mail.compose(sender, name, asked))
        self._mail.flush_outbox()
        return request_id

    def answer(self, name: str, request_id: str, *, approve: bool, reason: str = "") -> bool:
        """False if the request was answered before: the first answer stands."""
        kind = "shutdown_approved" if approve else "shutdown_rejected"
        answer = payloads.build(kind, request_id=request_id, sender=name, reason=reason or None)
        with self._ledger.transaction():
            if self.recorded(request_id):
                return False
            self._ledger.record(_ended(name, request_id, approved=approve, reason=reason))
            self._mail.post(self._mail.compose(name, self._roster.overseer_of(name), answer))
        self._mail.flush_outbox()
        return True

    def answer_all(self, name: str, *, approve: bool, reason: str = "") -> None:
        """For a member that no run supervises, and that therefore takes itself off the team."""
        mail = self._store.inboxes.peek(name, handled_too=True)
        asked = [m.payload for m in mail if m.kind == "shutdown_request"]
        ids = [request.request_id for request in asked if request]
        were_open = [self.answer(name, each, approve=approve, reason=reason) for each in ids]
        if not any(were_open):
            raise Conflict(
                "No request to shut down waits for your answer.", "Go on with your work."
            )
        if approve:
            self.clear_up(name)

    def outcome(self, name: str, request_id: str) -> ShutdownEnded | None:
        """The member's answer, once it has given one."""
        if recorded := self.recorded(request_id):
            return recorded
        # Claude Code's own teammates answer in the lead's inbox.
        for message in self._store.inboxes.peek(self._roster.lead, handled_too=True):
            answer = message.payload if message.kind in ANSWERS else None
            if answer and message.sender == name and answer.request_id == request_id:
                return _from_payload(name, answer)
        return None

    def clear_up(self, name: str) -> None:
        """Releases a departed member's tasks and its name. Its mail is kept."""
        for task in contest.all_parts(self._board.all()):
            if task.state is State.UNREADABLE:
                task = self._ledger.tasks.get(task.id) or task
            if task.claimant == name or (task.state is State.PENDING and task.owner == name):
                with suppress(Conflict, NotFound):
                    self._claims.release(
                        names.HUMAN, task if task.claim else task.id, by=names.SYSTEM
                    )
        self._presence.hosts.forget_spawned(name)
        self._ledger.records.drop(Grants, name)
        self._presence.sessions.forget(name)
        if name != self._roster.lead:
            membership.leave(self._store, name)
        self._requests.end_lapsed()

    def apply_answer(self, sender: str, answer: Payload) -> str | None:
        """For an answer that came as mail alone. Returns why it has no effect, if it has none."""
        if self.recorded(answer.request_id):
            return None
        asked = (e.read(ShutdownRequested) for e in self._ledger.events.about(answer.request_id))
        if not any(request and request.member == sender for request in asked):
            return f"{sender} was sent no such request"
        ended = _from_payload(sender, answer)
        self._ledger.record(ended)
        if ended.approved and not self._presence.is_supervised(sender):
            self.clear_up(sender)
        return None

    def recorded(self, request_id: str) -> ShutdownEnded | None:
        answers = (entry.read(ShutdownEnded) for entry in self._ledger.events.about(request_id))
        return next(filter(None, answers), None)

    def _await_answer(self, name: str, request_id: str, timeout: float) -> ShutdownEnded | None:
        def has_left() -> bool:
            return name not in self._roster.members

        wait_until(lambda: self.outcome(name, request_id) is not None or has_left(), timeout)
        answer = self.outcome(name, request_id)
        # A Claude Code that leads may have taken the answer first, and then removed the member.
        if answer is None and has_left():
            return _ended(name, request_id, approved=True)
        return answer


def _ended(name: str, request_id: str, *, approved: bool, reason: str = "") -> ShutdownEnded:
    return ShutdownEnded(actor=name, ref=request_id, approved=approved, reason=reason)


def _from_payload(name: str, answer: Payload) -> ShutdownEnded:
    approved = answer.type == "shutdown_approved"
    reason = str(answer.fields.get("reason") or "")
    return _ended(name, answer.request_id, approved=approved, reason=reason)
