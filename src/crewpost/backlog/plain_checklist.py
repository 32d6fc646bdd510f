"""A Markdown checklist that follows no tool's conventions, such as a `TODO.md`."""

import re
from itertools import groupby

from crewpost.backlog.checklist import USUAL_MARKS, Checklist, Step, put_in_sequence, put_under
from crewpost.backlog.items import Backlog, Item
from crewpost.backlog.markdown import Box
from crewpost.backlog.references import References

_LABEL = r"(?-i:[A-Z]{1,10})-?\d{1,9}(?![a-z\d])"
_LINE = re.compile(rf"\**({_LABEL})\**:\** +(.*)")
_PHASE = re.compile(r"\W*(?:phase|stage|step|milestone) \d", re.IGNORECASE)


def read(checklist: Checklist) -> Backlog:
    """Items are independent, except for nested items, numbered lists and numbered phases."""
    for box in checklist.document.boxes:
        found = _LINE.match(box.text)
        label, title = found.groups() if found else ("", box.text)
        item = checklist.add(box, label, title, USUAL_MARKS)
        if box.parent:
            put_under(checklist.items[box.parent], item)
    checklist.fill_in_details()
    References(checklist, _LABEL).link_items()

    for box, item in checklist.items.items():
        if box.parent and checklist.items[box.parent] not in item.after:
            checklist.items[box.parent].after.append(item)
    _order_numbered_lists(checklist.items)
    _order_phases(checklist.items)
    return Backlog(
        "checklist", list(checklist.items.values()), checklist.warnings(), is_sequence=True
    )


def _order_numbered_lists(items: dict[Box, Item]) -> None:
    lists: dict[int, list[Box]] = {}
    for box in items:
        if box.numbered_list is not None:
            lists.setdefault(box.numbered_list, []).append(box)
    for boxes in lists.values():
        steps = []
        for box in boxes:
            # The items that are nested in one step start when the step before is finished.
            steps += [Step(items[nested], box, nested.is_optional) for nested in _within(box)]
            steps.append(Step(items[box], is_optional=box.is_optional))
        put_in_sequence(steps)


def _order_phases(items: dict[Box, Item]) -> None:
    steps = []
    for phase, boxes in groupby(items, _phase_of):
        if phase:
            steps += [Step(items[box], phase, box.is_optional) for box in boxes]
    put_in_sequence(steps)


def _phase_of(box: Box) -> str | None:
    return next((heading for heading in box.headings if _PHASE.match(heading)), None)


def _within(box: Box) -> list[Box]:
    return [nested for child in box.children for nested in (*_within(child), child)]
