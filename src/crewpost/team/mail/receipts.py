"""How far a message has got, claiming no more than the evidence shows."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import BadInput, Conflict, NotAllowed, NotFound, StoreError, choices
from crewpost.model import envelope, names
from crewpost.model.envelope import Message
from crewpost.model.events.base import MESSAGE
from crewpost.model.events.mail import MailAcknowledged, MailArchived, MailHandled, MailTaken
from crewpost.model.jsontext import Record
from crewpost.system.waiting import wait_until
from crewpost.team.history.log import History
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Draft, Mail

QUEUED = "queued"
DELIVERED = "delivered"
HANDLED = "handled"
ACKNOWLEDGED = "acknowledged"
STAGES = (QUEUED, DELIVERED, HANDLED, ACKNOWLEDGED)

_STAGE_SHOWN_BY = {
    MailTaken.type_name(): DELIVERED,
    MailHandled.type_name(): HANDLED,
    MailAcknowledged.type_name(): ACKNOWLEDGED,
}


def stage_of(event_types: Iterable[str], unread: bool) -> str:
    """The furthest stage that a message's events show."""
    types = set(event_types)
    shown = [_STAGE_SHOWN_BY[name] for name in types if name in _STAGE_SHOWN_BY]
    # A message that has left its inbox was taken by some reader, unless crewpost moved it.
    least = QUEUED if unread or MailArchived.type_name() in types else DELIVERED
    return max([*shown, least], key=STAGES.index)


class Progress(NamedTuple):
    """The stage that one message has reached, and what that means in plain words."""

    message: Message
    to: str
    stage: str
    unread: bool
    story: str

    def reached(self, stage: str) -> bool:
        return STAGES.index(self.stage) >= STAGES.index(stage)

    def to_json(self) -> Record:
        return {"id": self.message.id, "to": self.to, "receipt": self.stage, "story": self.story}


class Receipts:
    """The progress of a team's messages."""

    def __init__(
        self, mail: Mail, history: History, presence: Presence, mail_of_team: Callable[[str], Mail]
    ) -> None:
        self._mail = mail
        self._history = history
        self._presence = presence
        self._mail_of_team = mail_of_team

    def of(self, message_id: str) -> Progress:
        """The message's `stage`, and its `story` in plain words."""
        sent = next((e for e in self._mail.store.ledger.events.about(message_id) if e.target), None)
        if not (sent and sent.target and sent.type == MESSAGE):
            raise NotFound(f"No message {message_id[:80]!r} was sent.", "See `crewpost log`.")
        to = sent.target
        try:
            unread = any(message.id == message_id for message in self._mail.peek(to))
        except (StoreError, BadInput):
            # Nobody else can read that inbox either.
            unread = True
        event_types = [event["type"] for event in self._history.about(message_id)]
        stage = stage_of(event_types, unread)
        message = envelope.read(sent.data, message_id)
        if MailArchived.type_name() in event_types and stage == QUEUED:
            story = f"The message was moved unread from the inbox of {to} to the team's history."
            return Progress(message, to, stage, unread, story)
        return Progress(message, to, stage, unread, self._story(to, stage, unread))

    def wait(self, message_id: str, stage: str, timeout: float) -> Progress:
        """Returns once the message has reached the stage, or as it stands after `timeout`."""
        if stage not in STAGES:
            raise BadInput(f"{stage!r} is not a receipt.", choices(stage, STAGES, "receipts"))
        wait_until(lambda: self.of(message_id).reached(stage), timeout)
        return self.of(message_id)

    def acknowledge(self, name: str, message_id: str, reply: str | None = None) -> Progress:
        """The recipient says that it has acted on the message."""
        self._mail.store.inboxes.back_up_unread(name)
        progress = self.of(message_id)
        if progress.to != name:
            raise NotAllowed(
                f"The message {message_id} is for {progress.to}, not for {name}.",
                f"Only {progress.to} can acknowledge that message.",
            )
        if not progress.reached(ACKNOWLEDGED):
            self._history.record(MailAcknowledged(actor=name, ref=message_id))
        if progress.unread:
            # If the inbox has a live reader, that reader will take the message.
            with suppress(Conflict), self._mail.consume(name):
                self._mail.mark_handled(name, self._mail.take(name, lambda m: m.id == message_id))
        if reply:
            senders_mail, to = self.reply_address(progress.message.sender)
            signature = name if senders_mail is self._mail else f"{name}@{self._mail.team_name}"
            senders_mail.send(signature, [Draft(to, reply, key=f"ack:{message_id}")])
        return self.of(message_id)

    def reply_address(self, sender: str) -> tuple[Mail, str]:
        """The team's mail and the member's name for a sender that signed `NAME` or `NAME@TEAM`."""
        name, _, team = sender.partition("@")
        mail = self._mail_of_team(team) if team else self._mail
        return mail, name

    def _story(self, to: str, stage: str, unread: bool) -> str:
        presence, roster = self._presence, self._mail.store.roster.read()
        if stage == ACKNOWLEDGED:
            return f"{to} has said that it acted on the message."
        if stage == HANDLED:
            return f"{to} took the message and finished reading it."
        if not unread:
            return (
                f"The message is no longer unread in the inbox of {to}, so that member's own "
                "program has taken it. Whether the model acted on the message is not known."
            )
        if stage == DELIVERED:
            return f"{to} has not finished with the message. If {to} fails, it is offered again."
        if to not in roster.members and to != names.HUMAN:
            return f"The message was never read, and {to} has left. A new {to} would get it."
        if presence.is_gone(to, roster):
            return f"The message waits in the inbox of {to}, which is not running."
        state = presence.state(to, roster)
        return f"The message waits in the inbox of {to}, whose state is {state}."
