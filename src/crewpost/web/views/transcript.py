"""What an agent said and did, a page at a time."""

from typing import NamedTuple

from crewpost.errors import NotFound
from crewpost.model import envelope, jsontext, names
from crewpost.model.events.base import LogEntry
from crewpost.team.history.transcripts import Step
from crewpost.web.rendering import View
from crewpost.web.views.visit import Visit

_LONGEST_INLINE = 2_000
"""A call with a longer input and result is fetched only when the user unfolds it."""


class Item(NamedTuple):
    """One step, or one message to the member or from it to the user."""

    entry: LogEntry
    result: LogEntry | None = None

    @property
    def message(self) -> envelope.Message:
        return envelope.read(self.entry.data, self.entry.ref or "")

    @property
    def arguments(self) -> dict[str, str]:
        """The call's input, field by field if it is a JSON object."""
        given = str(self.entry.data.get("input") or self.entry.data["on"])
        try:
            fields = jsontext.decode(given)
        except ValueError:
            fields = None
        return in_words(fields) if isinstance(fields, dict) else {"input": given}

    @property
    def is_short(self) -> bool:
        output = self.result.data["output"] if self.result else ""
        return len(self.entry.data.get("input", "")) + len(output) <= _LONGEST_INLINE


class Steps(NamedTuple):
    """A page of a transcript, oldest first."""

    items: list[Item]
    earlier: str | None
    """The address of the page before this one, if there is one."""


def in_words(fields: jsontext.Record) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else jsontext.encode_text(value)
        for name, value in fields.items()
    }


def of_member(visit: Visit, name: str, before: int | None) -> Steps:
    page = visit.team.transcripts.of_member(name, before=before)
    start = page.earlier or 0
    with visit.live.mutex:
        mail = [
            Item(entry)
            for entry in visit.live.recent.messages
            if _belongs_to(name, entry) and start < entry.seq < (before or entry.seq + 1)
        ]
    items = sorted([*_items(page.steps), *mail], key=lambda item: item.entry.seq)
    earlier = visit.link("parts", "steps", member=name, before=page.earlier)
    return Steps(items, earlier if page.earlier else None)


def fragment(visit: Visit) -> View:
    before, member = visit.number("before") or None, visit.text("member")
    if member:
        return View("parts/steps", {"steps": of_member(visit, member, before)})
    task, number = visit.text("task"), visit.number("attempt")
    page = visit.team.transcripts.of_attempt(task, number, before=before)
    earlier = visit.link("parts", "steps", task=task, attempt=number, before=page.earlier)
    steps = Steps(_items(page.steps), earlier if page.earlier else None)
    return View("parts/steps", {"steps": steps})


def call(visit: Visit) -> View:
    step = visit.team.transcripts.step(visit.text("member"), visit.number("seq"))
    if step is None:
        raise NotFound("This step is no longer in the team's log.")
    return View("parts/call", {"item": Item(*step)})


def _belongs_to(name: str, message: LogEntry) -> bool:
    """A member's automatic reply is left out, since it repeats the member's last words."""
    if (message.actor, message.target) == (name, names.HUMAN):
        return not envelope.is_automatic(envelope.read(message.data, ""))
    return message.target == name


def _items(steps: list[Step]) -> list[Item]:
    return [Item(*step) for step in steps]
