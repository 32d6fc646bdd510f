"""Asking a member to leave, and clearing up after one that has."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from crewpost.errors import Conflict, NotFound
from crewpost.model import names, payloads
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.model.payloads import Payload
from crewpost.model.task import COMPLETED, UNREADABLE
from crewpost.system import processes
from crewpost.team import membership as rosters
from crewpost.team.liveness.control import wait_until

if TYPE_CHECKING:
    from crewpost.team.team import Team

ANSWERS = ("shutdown_approved", "shutdown_rejected")
_UNANSWERED = {"approved": True, "reason": "It was taken off the roster without its answer."}
_NOT_OURS = "crewpost ends only the processes that it started. --force takes it off the roster."
_LEFT = {"approved": True, "reason": ""}
GRACE_SECONDS = 30.0
ENDING_SECONDS = 15.0
"""What it may take, after the grace time, to end a process tree."""


def grace_of(request: Payload) -> float:
    stated = request.fields.get("grace")
    return stated if isinstance(stated, int | float) and 0 <= stated < 1e9 else GRACE_SECONDS


class Shutdowns:
    def __init__(self, team: "Team") -> None:
        self._team = team
        self._ledger = team.store.ledger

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
        team = self._team
        team.presence.require_authority(by, "stop a member")
        name = rosters.resolve(name, team.roster)
        supervised = team.presence.is_supervised(name)
        team.presence.sessions.discover(team.roster)
        session = team.presence.sessions.recorded(name)
        pane = session.process if session and session.ours and session.alive else None
        if name in (team.roster.lead, names.HUMAN) and not supervised:
            raise Conflict(f"{name} leads the team, and cannot be stopped.", "Name another member.")
        if team.presence.is_gone(name, team.roster):
            self.clear_up(name)
            return
        grace = 0 if force else grace
        request_id = self.request(name, reason, grace, by=by)
        patience = grace + ENDING_SECONDS * supervised
        # A Claude Code that leads may take the answer first. It then takes the member off too.
        wait_until(
            lambda: self.outcome(name, request_id) or name not in team.roster.members, patience
        )
        answer = self.outcome(name, request_id) or (None if name in team.roster.members else _LEFT)
        if answer and not answer["approved"]:
            raise Conflict(f"{name} will not stop: {answer['reason']}", "Add --force to end it.")
        if supervised and not wait_until(lambda: not team.presence.is_supervised(name), patience):
            raise Conflict(f"The run that holds {name} does not respond.", "See `crewpost status`.")
        if pane:
            processes.end([pane])
        elif (
            session
            and not wait_until(lambda: not session.alive, grace * bool(answer))
            and not force
        ):
            raise Conflict(f"{name} still runs, in process {session.process.pid}.", _NOT_OURS)
        elif not (answer or force or supervised):
            raise Conflict(f"{name} has not answered.", _NOT_OURS)
        if not supervised and not self.recorded(request_id):
            self._ledger.record(Event("shutdown_ended", name, request_id, answer or _UNANSWERED))
        self.clear_up(name)

    def request(
        self, name: str, reason: str = "", grace: float = GRACE_SECONDS, *, by: str = names.HUMAN
    ) -> str:
        """Returns the request's id. A member that a run supervises is ended after `grace`."""
        self._team.presence.require_authority(by, "stop a member")
        roster = self._team.roster
        name = rosters.resolve(name, roster)
        request_id = f"shutdown-{int(self._ledger.now() * 1000)}-{os.urandom(2).hex()}@{name}"
        # Claude Code honours a request only under the lead's name.
        sender = names.HUMAN if name == roster.lead else roster.lead
        asked = payloads.build(
            "shutdown_request", request_id=request_id, sender=sender, reason=reason, grace=grace
        )
        with self._ledger.transaction():
            self._ledger.record(Event("shutdown_requested", by, request_id, {"member": name}))
            self._team.mail.post(self._team.mail.compose(sender, name, asked))
        self._team.mail.flush_outbox()
        return request_id

    def answer(self, name: str, request_id: str, *, approve: bool, reason: str = "") -> bool:
        """False if the request was answered before: the first answer stands."""
        kind = "shutdown_approved" if approve else "shutdown_rejected"
        answer = payloads.build(kind, request_id=request_id, sender=name, reason=reason or None)
        with self._ledger.transaction():
            if self.recorded(request_id):
                return False
            details = {"approved": approve, "reason": reason}
            self._ledger.record(Event("shutdown_ended", name, request_id, details))
            self._team.mail.post(
                self._team.mail.compose(name, self._team.overseer_of(name), answer)
            )
        self._team.mail.flush_outbox()
        return True

    def answer_all(self, name: str, *, approve: bool, reason: str = "") -> None:
        """For a member that no run supervises, and that therefore takes itself off the team."""
        mail = self._team.store.inboxes.peek(name, handled_too=True)
        asked = [m.payload for m in mail if m.kind == "shutdown_request"]
        ids = [request.request_id for request in asked if request]
        if not [i for i in ids if self.answer(name, i, approve=approve, reason=reason)]:
            raise Conflict("No request to shut down waits for your answer.", "Go on.")
        if approve:
            self.clear_up(name)

    def outcome(self, name: str, request_id: str) -> Record | None:
        """`approved` and `reason`, once the member has answered."""
        if recorded := self.recorded(request_id):
            return recorded
        # Claude Code's own teammates answer in the lead's inbox.
        for message in self._team.store.inboxes.peek(self._team.roster.lead, handled_too=True):
            answer = message.payload if message.kind in ANSWERS else None
            if answer and message.sender == name and answer.request_id == request_id:
                approved = answer.type == "shutdown_approved"
                return {"approved": approved, "reason": str(answer.fields.get("reason") or "")}
        return None

    def clear_up(self, name: str) -> None:
        """Free a departed member's tasks and its name. Its mail is kept."""
        for task in self._team.tasks.all():
            if task.status == UNREADABLE:
                task = self._ledger.recall_task(task.id) or task
            if task.owner == name and task.status != COMPLETED:
                with suppress(Conflict, NotFound):
                    self._team.claims.release(names.HUMAN, task.id, by=names.SYSTEM)
        self._team.hosts.forget_spawned(name)
        for kind in ("granted", "session"):
            self._ledger.drop_fact(kind, name)
        if name != self._team.roster.lead:
            rosters.leave(self._team.store, name)
        self._team.requests.end_lapsed()

    def apply_answer(self, sender: str, answer: Payload) -> str | None:
        """For an answer that came as mail alone. Returns why it has no effect, if it has none."""
        events = self._ledger.events_about(answer.request_id)
        if self.recorded(answer.request_id):
            return None
        if not any(e.type == "shutdown_requested" and e.data["member"] == sender for e in events):
            return f"{sender} was sent no such request"
        approved = answer.type == "shutdown_approved"
        details = {"approved": approved, "reason": str(answer.fields.get("reason") or "")}
        self._ledger.record(Event("shutdown_ended", sender, answer.request_id, details))
        if approved and not self._team.presence.is_supervised(sender):
            self.clear_up(sender)
        return None

    def recorded(self, request_id: str) -> Record | None:
        events = self._ledger.events_about(request_id)
        return next((event.data for event in events if event.type == "shutdown_ended"), None)
