"""Kiro's `tasks.md`: numbered items such as `- [ ] 2.1 Create the model`, and perhaps waves."""

import re

import msgspec

from crewpost.backlog.checklist import USUAL_MARKS, Checklist, Step, put_in_sequence, put_under
from crewpost.backlog.items import Backlog, Item, Progress, join_of
from crewpost.backlog.references import References
from crewpost.model.plaintext import brief

LINE = re.compile(r"\*{0,2}(\d{1,9}(?:\.\d{1,9}){1,9}|\d{1,9}(?=\\?\.))\\?\.?\*{0,2} +(.*)")
_LABEL = r"\d{1,9}(?:\.\d{1,9}){0,9}+(?![a-z\d%])"
# Kiro marks an item `[-]` while it works on it, and `[~]` while the item is queued.
_MARKS = USUAL_MARKS | {"-": Progress.OPEN, "~": Progress.OPEN}
_REQUIREMENTS = re.compile(r"^[-*_ ]*Requirements\b.*", re.MULTILINE)


class _Wave(msgspec.Struct):
    """Items that may run at once."""

    tasks: list[str | int]


class _Graph(msgspec.Struct):
    """The block of JSON with which newer files end."""

    waves: list[_Wave]


def read(checklist: Checklist) -> Backlog:
    """Items run in the file's order, or wave by wave if the file has waves."""
    optional: set[Item] = set()
    parents: dict[Item, Item] = {}
    by_label: dict[str, Item] = {}
    for box in checklist.document.boxes:
        found = LINE.match(box.text)
        if found is None and box.parent:
            continue
        label, title = found.groups() if found else ("", box.text)
        item = checklist.add(box, label, title.strip("*"), _MARKS)
        # The number and not the indentation says what an item is part of.
        parent = by_label.get(label.rpartition(".")[0])
        if parent:
            parents[item] = parent
            put_under(parent, item)
        if box.is_optional or parent in optional:
            optional.add(item)
        if parent in optional and parent.progress is Progress.SKIPPED:
            item.progress = Progress.SKIPPED
        if label:
            by_label[label] = item
    checklist.fill_in_details()
    items = list(checklist.items.values())

    References(checklist, _LABEL).link_items()
    _link_families(parents, optional)
    work = [item for item in items if item.progress is not Progress.HEADING]
    waves = _waves(checklist, by_label, parents)
    if waves:
        _put_in_waves(work, waves, optional)
    else:
        put_in_sequence([Step(item, is_optional=item in optional) for item in work])
    return Backlog("Kiro", items, checklist.warnings(), is_sequence=True)


def _link_families(parents: dict[Item, Item], optional: set[Item]) -> None:
    """A parent that only names its children is a heading. Any other parent is done before them."""
    for child, parent in parents.items():
        is_required = child not in optional or parent in optional
        if is_required and not _REQUIREMENTS.sub("", parent.details).strip():
            parent.progress = Progress.HEADING
    for child, parent in parents.items():
        if parent.progress is not Progress.HEADING:
            child.after.append(parent)
        else:
            child.after = [blocker for blocker in child.after if blocker is not parent]
            if child not in optional:
                parent.after.append(child)


def _waves(
    checklist: Checklist, by_label: dict[str, Item], parents: dict[Item, Item]
) -> dict[Item, int]:
    """The number of each item's wave. It is empty for a file that has no waves."""
    waves: dict[Item, int] = {}
    for line, code in checklist.document.code_blocks:
        if '"waves"' not in code:
            continue
        try:
            graph = msgspec.json.decode(code, type=_Graph)
        except (msgspec.DecodeError, RecursionError) as error:
            checklist.warn(line, f"begins waves that are ignored, since they are faulty: {error}.")
            continue
        for number, wave in enumerate(graph.waves):
            for label in map(str, wave.tasks):
                if label in by_label:
                    waves.setdefault(by_label[label], number)
                else:
                    checklist.warn(line, f"begins waves with {brief(label)!r}, which is no item.")

    # Waves usually list only the innermost items, and sometimes only their parents.
    for child, parent in parents.items():
        if parent in waves:
            waves.setdefault(child, waves[parent])
    for child, parent in reversed(parents.items()):
        if child in waves:
            waves[parent] = min(waves.get(parent, waves[child]), waves[child])
    return waves


def _put_in_waves(work: list[Item], waves: dict[Item, int], optional: set[Item]) -> None:
    in_waves = sorted((item for item in work if item in waves), key=waves.__getitem__)
    put_in_sequence([Step(item, waves[item], item in optional) for item in in_waves])
    # Checkpoints are in no wave. Each of them waits for everything above it in the file.
    above: list[Item] = []
    for item in work:
        if item not in waves and above:
            item.after.append(join_of(above))
        if item in optional:
            continue
        if item not in waves:
            above = []
        above.append(item)
