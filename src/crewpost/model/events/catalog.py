"""Every type of event by name, and any event as a sentence."""

from crewpost.model import jsontext
from crewpost.model.events import mail, members, permissions, tasks, teams
from crewpost.model.events.base import MESSAGE, UNSENT_MESSAGE, Event
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import brief

TYPES: dict[str, type[Event]] = {
    kind.type_name(): kind
    for module in (tasks, members, permissions, mail, teams)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Event) and hasattr(kind, "wording")
}

_WORDINGS = {name: kind.wording for name, kind in TYPES.items()} | {
    MESSAGE: ("{from} -> {to}: {text}",),
    UNSENT_MESSAGE: ("{from} -> {to}, not sent because the inbox could not be written: {text}",),
}


def as_sentence(event: Record) -> str:
    """`event` has the form that `crewpost log --json` prints."""
    if event["type"] not in _WORDINGS:
        details = {k: v for k, v in event.items() if k not in ("seq", "time", "type", "actor")}
        return f"{event['actor']}: {event['type']} {jsontext.encode_text(details)}"
    fields = event | _derived_words(event)
    sentence, *optional_parts = _WORDINGS[event["type"]]
    for part in optional_parts:
        field = part.partition("{")[2].partition("}")[0]
        if fields.get(field):
            sentence += part
    return sentence.format_map(fields)


def _derived_words(event: Record) -> Record:
    count, batch = len(event.get("ids", ())), event.get("batch", 1)
    passed = "was flaky, and then passed on" if event.get("flaky") else "passed on"
    return {
        "count": "1 message" if count == 1 else f"{count} messages",
        "verdict": "met" if event.get("approved") else "rejected",
        "reviewed": "approved it" if event.get("approved") else "sent it back",
        "started": "began to review" if event.get("review") else "started",
        "returned": "got an error" if event.get("failed") else "got a result",
        "checked": "failed on" if event.get("failure") else passed,
        # A long command would push the verdict off the end of the line.
        "short_command": brief(str(event.get("command")), 50),
        "batched": f"a batch of {batch} tasks that includes " if batch > 1 else "",
        # A call that has no command, path or host has its tool's name as its target.
        "on": "" if event.get("on") == event.get("tool") else event.get("on"),
        "rules": ", ".join(event.get("rules", ())),
    }
