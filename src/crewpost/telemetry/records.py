"""Events without anyone's words."""

from crewpost.model import envelope, payloads
from crewpost.model.events.base import LogEntry
from crewpost.model.jsontext import Record

# A list of what may go out, so that a field added later stays in until someone decides.
_PLAIN = frozenset(
    {"seq", "time", "type", "actor", "id", "ids", "from", "to", "kind", "team", "state", "role"}
    | {"owner", "member", "asker", "outcome", "approved", "ok", "attempts", "fence", "mode"}
    | {"input_tokens", "output_tokens", "cost_usd", "commit", "branch", "note", "behavior"}
    | {"attempt", "review", "seconds", "batch", "flaky", "failed"}
    | {"cached_tokens", "model", "provider", "cause", "until"}
)


def of(event: LogEntry, *, bodies: bool) -> Record:
    shown = event.to_json()
    if not bodies and shown.get("kind", envelope.TEXT) not in (envelope.TEXT, *payloads.SHAPES):
        shown["kind"] = "other"  # The message's sender has chosen the kind, so it may be any text.
    return shown if bodies else {name: value for name, value in shown.items() if name in _PLAIN}
