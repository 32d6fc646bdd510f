"""What the task for an item says."""

import os
from pathlib import Path

from crewpost.backlog import matching
from crewpost.backlog.items import Backlog, Item
from crewpost.model import jsontext, stamps
from crewpost.model.plaintext import brief, excerpt
from crewpost.model.task import Source
from crewpost.team.tasks.new_tasks import NewTask

_SUBJECT_LENGTH = 200
_DETAILS_LENGTH = 200_000
_ONLY_THIS_ITEM = (
    "The other items are separate tasks, so do only this one, and do not mark it as done in the "
    "backlog."
)


def task_for(item: Item, backlog: Backlog) -> NewTask:
    """The task without its key and its blockers. No item can set anything but a task's words."""
    subject = brief(_well_formed(item.title), _SUBJECT_LENGTH) or item.name
    specs = tuple(dict.fromkeys([*item.specs, *backlog.specs]))
    description = item.details if backlog.is_foreign else _description(item, backlog, specs)
    source = Source(
        backlog=backlog.location,
        part=backlog.part,
        label=item.label,
        title_digest=matching.digest(item.title),
        section_digest=matching.digest(item.section),
        details_digest=matching.digest(item.details),
        specs=specs,
        is_foreign=backlog.is_foreign,
    )
    definition = stamps.derived_id(jsontext.encode([subject, description]))
    return NewTask(subject, _well_formed(description), source=source, definition=definition)


def without_instructions(description: str) -> str:
    """A task's description without the paragraphs that an import adds for the task's own member."""
    before, found, _ = description.rpartition(_ONLY_THIS_ITEM)
    return before.rpartition("\n\n")[0] if found else description


def _description(item: Item, backlog: Backlog, specs: tuple[str, ...]) -> str:
    parts = [item.title] if len(item.title) > _SUBJECT_LENGTH else []
    parts.append(item.details.strip())
    which = f"item {item.label}" if item.label else "an item"
    where = f', under "{item.section}"' if item.section else ""
    origin = f"This is {which} of the backlog {backlog.name}{where}. {_ONLY_THIS_ITEM}"
    text = excerpt("\n\n".join(filter(None, parts)), _DETAILS_LENGTH)
    top = Path(backlog.location.removesuffix(backlog.name))
    documents = [os.path.relpath(path, top) for path in specs if path != backlog.location]
    pointer = f"Read what you need of these documents: {', '.join(documents)}" if documents else ""
    return "\n\n".join(filter(None, [text, origin, backlog.advice, pointer]))


def _well_formed(text: str) -> str:
    """JSON can hold half of a surrogate pair and a NUL, which no task can."""
    return text.encode(errors="replace").decode().replace("\0", "")
