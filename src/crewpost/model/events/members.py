"""What members do, say and use."""

from crewpost.model.events.base import Event


class MemberJoined(Event, frozen=True, kw_only=True):
    """A member joined the team."""

    wording = ("{actor} joined",)

    role: str


class MemberLeft(Event, frozen=True, kw_only=True):
    """A member left the team."""

    wording = ("{actor} left",)


class MemberStateChanged(Event, frozen=True, kw_only=True, tag="member_state"):
    """A member of a run changed its state."""

    wording = ("{actor}: {state}", ". {detail}")

    state: str
    detail: str | None
    cause: str | None = None
    until: str | None = None


class MemberHeldUp(Event, frozen=True, kw_only=True):
    """A usage limit or an outage keeps a member from its model for a minute or more."""

    wording = ("{actor}: {text}",)

    cause: str
    until: str
    text: str


class ConversationReplaced(Event, frozen=True, kw_only=True):
    """A member began a new conversation: for another task, or because of the error in `reason`."""

    wording = ("{actor} begins a new conversation", ", since the last one failed: {reason}")

    reason: str | None


class MemberStalled(Event, frozen=True, kw_only=True):
    """A member is alive, but is getting nowhere."""

    wording = ("{actor} is stalled. {reason}",)

    reason: str


class MemberRetrying(Event, frozen=True, kw_only=True):
    """An agent's program is calling its model again after an error."""

    wording = ("{actor} is retrying its model: {reason}",)

    reason: str | None


class SessionStarted(Event, frozen=True, kw_only=True):
    """An agent session that the user started became a member."""

    wording = ("{actor} is an agent session, in process {pid}",)

    pid: int


class SessionEnded(Event, frozen=True, kw_only=True):
    """Such a session ended."""

    wording = ("The session of {actor} ended",)

    pid: int


class ShutdownRequested(Event, frozen=True, kw_only=True):
    """A member was asked to leave."""

    wording = ("{actor} asks {member} to shut down ({id})",)

    member: str


class ShutdownEnded(Event, frozen=True, kw_only=True):
    """A member answered a request to leave."""

    wording = ("{actor} {verdict} the request to shut down", ". {reason}")

    approved: bool
    reason: str


class TurnStarted(Event, frozen=True, kw_only=True):
    """A model began a turn."""

    wording = ("{actor} begins a turn",)


class TurnInterrupted(Event, frozen=True, kw_only=True):
    """A turn was ended by the lead or the user."""

    wording = ("{actor} was interrupted",)


class MailTurnFailed(Event, frozen=True, kw_only=True, tag="turn_failed"):
    """A member failed on its mail."""

    wording = ("{actor} failed on its mail: {reason}",)

    reason: str


class TurnUsage(Event, frozen=True, kw_only=True, tag="usage"):
    """A turn ended, having used this much. An unknown cost is null."""

    wording = ("{actor} used {input_tokens} tokens in and {output_tokens} out",)

    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    cached_tokens: int = 0
    provider: str | None = None
    model: str | None = None


class ModelCalled(Event, frozen=True, kw_only=True):
    """A model answered one request. An unknown cost is null."""

    wording = ("{actor} called its model, with {input_tokens} tokens in and {output_tokens} out",)

    provider: str | None
    model: str | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_usd: float | None


class Step(Event, frozen=True, kw_only=True):
    """The base of the events that make up an attempt's transcript."""

    attempt: int | None = None


class MemberSaid(Step, frozen=True, kw_only=True):
    """An agent said something."""

    wording = ("{actor}: {text}",)

    text: str


class ToolCalled(Step, frozen=True, kw_only=True):
    """An agent called a tool. `on` is the command, path or host, and `input` is the whole input."""

    wording = ("{actor} calls {tool}", " {on}")

    tool: str
    on: str
    call: str = ""
    input: str = ""


class ToolReturned(Step, frozen=True, kw_only=True):
    """A tool gave its result to the call with the same `call`."""

    wording = ("{actor} {returned}", ": {output}")

    call: str
    output: str
    failed: bool = False


class EventUnknown(Event, frozen=True, kw_only=True):
    """An agent's program sent a kind of event that crewpost does not know."""

    wording = ("{actor} sent an event that crewpost does not know: {kind}",)

    kind: str


class LineIgnored(Event, frozen=True, kw_only=True):
    """An agent's program wrote a line that could not be read."""

    wording = ("{actor} wrote a line that could not be read: {line}",)

    line: str
    reason: str
