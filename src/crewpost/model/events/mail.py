"""What becomes of messages after they are sent."""

from crewpost.model.events.base import Event


class MailBatch(Event, frozen=True, kw_only=True):
    """The base of the events about several messages in the actor's inbox."""

    ids: list[str]


class MailTaken(MailBatch, frozen=True, kw_only=True):
    """Messages were handed to their reader."""

    wording = ("{actor} was handed {count}",)


class MailHandled(MailBatch, frozen=True, kw_only=True):
    """The reader has finished with these messages."""

    wording = ("{actor} handled {count}",)


class MailCollected(MailBatch, frozen=True, kw_only=True):
    """Messages left the inbox, taken by a reader that gives no receipts, such as Claude Code."""

    wording = ("{count} left the inbox of {actor}, taken by another reader",)


class MailArchived(MailBatch, frozen=True, kw_only=True):
    """Old idle notices moved unread from a large inbox to the history."""

    wording = ("{count} moved unread from the inbox of {actor} to the history",)


class MailAcknowledged(Event, frozen=True, kw_only=True):
    """The recipient says that it has acted on a message."""

    wording = ("{actor} acknowledged the message",)


class MailEscalated(Event, frozen=True, kw_only=True):
    """A message was not acted on in time, and went to someone else."""

    wording = ("The message was not acted on in time, so it went to {to}",)

    to: str


class PayloadRefused(Event, frozen=True, kw_only=True):
    """A control message had no effect."""

    wording = ("A {kind} from {actor} to {to} was ignored: {reason}",)

    kind: str
    to: str
    reason: str
