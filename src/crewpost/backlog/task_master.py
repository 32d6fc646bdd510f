"""Task Master's `tasks.json`: lists of tasks under tags, each task with its subtasks."""

from pathlib import Path

import msgspec

from crewpost.backlog.items import Backlog, Item, Progress
from crewpost.errors import BadInput, choices
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import brief

_USUAL_TAG = "master"
_PROGRESS = {
    "pending": Progress.OPEN,
    "in-progress": Progress.OPEN,
    "review": Progress.FINISHED,
    "done": Progress.FINISHED,
    "completed": Progress.FINISHED,
}
_PRIORITIES = {"critical": 0, "high": 1, "medium": 2, "low": 3}


class _Task(msgspec.Struct, rename="camel"):
    """A task or a subtask."""

    id: int | str
    title: str
    description: str | None = None
    details: str | None = None
    test_strategy: str | None = None
    status: str | None = None
    priority: str | None = None
    dependencies: list[int | float | str] | None = None
    subtasks: list["_Task"] | None = None

    def text(self) -> str:
        tests = f"How to test it: {self.test_strategy}" if self.test_strategy else None
        return "\n\n".join(filter(None, [self.description, self.details, tests]))


def is_task_file(content: object) -> bool:
    return isinstance(content, dict) and bool(_lists_in(content))


def read(content: Record, path: Path, tag: str | None) -> Backlog:
    """A task with subtasks comes after them, and completes whatever they have left."""
    lists = _lists_in(content)
    tag = tag or _current_tag(path, list(lists))
    if tag not in lists:
        remedy = f"Choose one with --tag. {choices(tag, lists, 'tags')}"
        raise BadInput(f"It has no tag {tag!r}.", remedy)
    try:
        tasks = msgspec.convert(lists[tag], list[_Task])
    except (msgspec.ValidationError, UnicodeError) as error:
        where = str(error).replace("`$", "`tasks")
        raise BadInput(f"A task of the tag {tag!r} is faulty: {where}.", "Fix it.") from None

    items: dict[str, Item] = {}
    awaited: dict[Item, list[str]] = {}
    for task in tasks:
        family = _family(task)
        for item in family:
            if items.setdefault(item.label, item) is not item:
                raise BadInput(f"Two tasks have the id {brief(item.label)}.", "Renumber one.")
        awaited |= family

    warnings = []
    for item, labels in awaited.items():
        item.after += [items[label] for label in labels if label in items and label != item.label]
        if item.progress is Progress.OPEN:
            warnings += [
                f"Task {item.label} names the dependency {brief(label, 60)!r}, which is ignored "
                "since it is no item."
                for label in labels
                if label not in items
            ]
    part = "" if tag == _USUAL_TAG else tag
    return Backlog("Task Master", list(items.values()), warnings, part=part)


def _family(task: _Task) -> dict[Item, list[str]]:
    """The task's subtasks and then the task, each with the ids that it waits for."""
    priority = _PRIORITIES.get((task.priority or "").strip().lower(), _PRIORITIES["medium"])
    parent = Item(task.title, _progress_of(task), str(task.id), task.text(), priority=priority)
    parent.status = brief(task.status or "", 40)
    dependencies = [str(each) for each in task.dependencies or ()]
    inherited = [label for label in dependencies if not label.startswith(f"{task.id}.")]
    family: dict[Item, list[str]] = {}
    for subtask in task.subtasks or ():
        label = _in_full(subtask.id, task)
        progress = _progress_of(subtask) if parent.progress is Progress.OPEN else parent.progress
        details = f"{subtask.text()}\n\nIt is a part of this task:\n{task.text()}".strip()
        item = Item(subtask.title, progress, label, details, brief(task.title), priority=priority)
        item.status = (
            parent.status if parent.progress is Progress.HELD else brief(subtask.status or "", 40)
        )
        family[item] = inherited + [_in_full(each, task) for each in subtask.dependencies or ()]
        if progress is Progress.OPEN:
            parent.after.append(item)
    if task.subtasks:
        parent.details += "\n\nIts subtasks were separate tasks, and are not to be done again. "
        parent.details += "Complete what the task needs beyond them:"
        parent.details += "".join(f"\n- {subtask.title}" for subtask in task.subtasks)
    return family | {parent: dependencies}


def _in_full(subtask_id: float | str, parent: _Task) -> str:
    """Among subtasks, a bare id stands for a sibling."""
    return str(subtask_id) if "." in str(subtask_id) else f"{parent.id}.{subtask_id}"


def _progress_of(task: _Task) -> Progress:
    status = (task.status or "pending").strip().lower().replace("_", "-")
    return _PROGRESS.get(status, Progress.HELD)


def _lists_in(content: Record) -> dict[str, object]:
    """Older files have one list, and no tags."""
    if isinstance(content.get("tasks"), list):
        return {_USUAL_TAG: content["tasks"]}
    tagged = {tag: value for tag, value in content.items() if isinstance(value, dict)}
    return {tag: value["tasks"] for tag, value in tagged.items() if "tasks" in value}


def _current_tag(path: Path, tags: list[str]) -> str:
    """The only tag, or the one that `task-master use-tag` has chosen."""
    if len(tags) == 1:
        return tags[0]
    try:
        state = jsontext.decode((path.parent.parent / "state.json").read_bytes())
        return str(state["currentTag"])
    except (OSError, ValueError, LookupError, TypeError):
        return _USUAL_TAG
