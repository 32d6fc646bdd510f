"""Requests for permission, and the rules that answer them."""

from typing import Literal

from crewpost.model.events.base import Event
from crewpost.model.jsontext import Record


class RequestOpened(Event, frozen=True, kw_only=True):
    """A member asked for a tool, a host or the approval of a plan."""

    wording = ("{actor} asks ({id}) {subject}",)

    kind: str
    subject: str


class RequestEnded(Event, frozen=True, kw_only=True):
    """A request was allowed, denied, timed out or withdrawn."""

    wording = ("The request of {asker} ({id}): {outcome}, by {actor}", ". {reason}")

    asker: str
    outcome: str
    reason: str
    note: str = ""


class PolicyRuled(Event, frozen=True, kw_only=True):
    """A rule allowed or denied a call, and nobody was asked."""

    wording = ("{actor}: {outcome} by the rule {rule}: {tool}", " {on}")

    outcome: str
    tool: str
    on: str
    rule: str


class PermissionDenied(Event, frozen=True, kw_only=True):
    """A member, a set-up or a check was refused a call or a host."""

    wording = ("{actor} was denied {subject}", ". These rules would allow it: {rules}")

    subject: str
    """What was wanted, such as `net:pypi.org` or `run:make deploy`."""
    cause: Literal["rule", "mode", "user", "unanswered", "unattended"]
    reason: str
    """What the member was told."""
    rules: list[str]
    """The `allow` rules that would permit it. Empty if none can, as when a `deny` rule fits."""


class UserReturned(Event, frozen=True, kw_only=True):
    """The user tried to answer a request that had timed out, so requests are waited for again."""

    wording = ("{actor} answered {id} after its time was up",)


class ModeSet(Event, frozen=True, kw_only=True):
    """A member's permission mode changed."""

    wording = ("{actor} is now in the mode {mode}",)

    mode: str


class RulesAdded(Event, frozen=True, kw_only=True):
    """A member was given further rules."""

    wording = ("{actor} has a new rule: {behavior} {rules}",)

    behavior: str
    rules: list[str]


class UpdateIgnored(Event, frozen=True, kw_only=True):
    """A permission update from Claude Code had no effect."""

    wording = ("{actor} was sent a permission update that has no effect: {update}",)

    update: Record
