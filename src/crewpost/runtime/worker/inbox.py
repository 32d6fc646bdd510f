"""A supervised member's mail. Control takes effect at once; chat waits for its next turn."""

from collections.abc import Callable
from contextlib import ExitStack

from crewpost.config.members import MemberSpec
from crewpost.errors import BadInput, NotFound
from crewpost.model import envelope
from crewpost.model.envelope import Message
from crewpost.model.payloads import Payload
from crewpost.team import effects
from crewpost.team.mail.mailbox import TakenMail
from crewpost.team.permissions.answers import ANSWER_TYPES, FORMS
from crewpost.team.team import Team

NO_MAIL = TakenMail([], [])

_CONTROL = ANSWER_TYPES | {
    "task_assignment",
    "mode_set_request",
    "team_permission_update",
    "shutdown_request",
}


class Inbox:
    """The one consumer of a member's inbox while a run holds that member."""

    def __init__(self, team: Team, spec: MemberSpec, obey: Callable[[Payload], None]) -> None:
        self._team = team
        self._spec = spec
        self._name = spec.name
        self._obey = obey
        self._consumer_lock = ExitStack()
        self._has_chat = False
        self._waited: set[str] = set()
        self.wakes = False
        """The inbox holds mail that is worth a turn."""

    def open(self) -> None:
        self._consumer_lock.enter_context(self._team.mail.consume(self._name))
        stale = self._team.mail.take(self._name, lambda m: m.kind == "shutdown_request")
        for message in stale.messages:
            reason = "it was sent before the member started"
            self._team.history.record(effects.refusal(self._name, message, reason))
        self.mark_handled(stale)
        self._waited = {message.id for message in self._team.mail.peek(self._name)}

    def close(self) -> None:
        self._consumer_lock.close()
        self._has_chat = self.wakes = False

    def poll(self) -> bool:
        """Obeys the control messages in the inbox. Returns whether there were any."""
        unread = self._team.mail.peek(self._name)
        chat = [message for message in unread if not self._is_control(message)]
        self._has_chat = bool(chat)
        self.wakes = any(map(self._is_worth_a_turn, chat))
        if len(chat) == len(unread):
            return False
        control = self._team.mail.take(self._name, self._is_control)
        roster = self._team.roster
        for message in control.messages:
            payload = message.payload
            if payload and not payload.fault(from_lead=roster.leads(message.sender)):
                self._obey(payload)
        self.mark_handled(control)
        return True

    def take(self) -> TakenMail:
        # Notifications lag, and mail sent by a blocker's last act belongs with the next task.
        self.poll()
        if not self._has_chat:
            return NO_MAIL
        messages, rows = self._team.mail.take(self._name, lambda m: not self._is_control(m))
        return TakenMail([m._replace(waited=m.id in self._waited) for m in messages], rows)

    def mark_handled(self, delivery: TakenMail) -> None:
        if delivery.messages:
            self._team.mail.mark_handled(self._name, delivery)
            self._has_chat = self.wakes = False

    def _is_worth_a_turn(self, message: Message) -> bool:
        return envelope.is_worth_a_turn(message) and not self._is_being_retried(message)

    def _is_being_retried(self, message: Message) -> bool:
        """A run tries a task again by itself, so a failed attempt is news that can wait."""
        notice = message.payload if message.kind == envelope.IDLE_NOTICE else None
        if notice is None or not notice.fields.get("completed_task_id"):
            return False
        if self._team.presence.activity(message.sender) is None:
            return False  # No run answers for the sender's tasks.
        try:
            return not self._team.tasks.get(str(notice.fields["completed_task_id"])).failed
        except (BadInput, NotFound):
            return False

    def _is_control(self, message: Message) -> bool:
        if message.kind not in FORMS:
            return message.kind in _CONTROL
        # A request is chat only for a model that can still answer it.
        payload = message.payload
        request = self._team.requests.get(payload.request_id) if payload else None
        is_decided = request is not None and request.decision is not None
        return is_decided or not self._spec.answers(message.kind, message.sender)
