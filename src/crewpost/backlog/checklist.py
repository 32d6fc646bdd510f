"""What the three kinds of Markdown checklist have in common."""

import heapq
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crewpost.backlog.items import Item, Progress, join_of
from crewpost.backlog.markdown import Box, Document
from crewpost.model.plaintext import brief

USUAL_MARKS = {"": Progress.OPEN, "x": Progress.FINISHED, "✓": Progress.FINISHED}

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.[a-z]{1,5}\b")


class Step(NamedTuple):
    """An item's place in a checklist that is worked through from top to bottom."""

    item: Item
    group: object = None
    """Neighbours of the same group may run at once. An item without a group runs alone."""
    is_optional: bool = False


class Checklist:
    """The items that a reader has made of a document's boxes so far."""

    def __init__(self, document: Document, *, skip_optional: bool) -> None:
        self.document = document
        self.items: dict[Box, Item] = {}
        self._skips_optional = skip_optional
        self._warnings = [
            (line, f"is not an item of a list, so it is left out: {brief(text, 60)}")
            for line, text in document.stray_boxes()
        ]

    def warn(self, line: int, predicate: str) -> None:
        """`predicate` completes a sentence that begins with "Line 7"."""
        self._warnings.append((line, predicate))

    def warnings(self) -> list[str]:
        return [f"Line {line} {predicate}" for line, predicate in sorted(self._warnings)]

    def add(self, box: Box, label: str, title: str, marks: Mapping[str, Progress]) -> Item:
        progress = marks.get(box.mark, Progress.SKIPPED)
        if box.mark not in marks:
            self.warn(box.line, f"is marked [{box.mark}], so it is left out: {brief(box.text, 60)}")
        elif progress is Progress.OPEN and not title:
            self.warn(box.line, "has a box and no text, so it is left out.")
            progress = Progress.SKIPPED
        elif progress is Progress.OPEN and self._is_unwanted(box, title):
            progress = Progress.SKIPPED
        section = " > ".join(brief(heading) for heading in box.headings)
        self.items[box] = Item(title, progress, label, section=section, line=box.line)
        return self.items[box]

    def fill_in_details(self) -> None:
        """A nested box that has not become an item stays one of its parent's steps."""
        for box, item in self.items.items():
            item.details = self.document.details_of(box, without=self.items)

    def _is_unwanted(self, box: Box, title: str) -> bool:
        is_struck_out = title.startswith("~~") and title.endswith("~~")
        return is_struck_out or (box.is_optional and self._skips_optional)


def put_under(parent: Item, child: Item) -> None:
    child.section = " > ".join(filter(None, [parent.section, brief(parent.title)]))


def put_in_sequence(steps: Sequence[Step]) -> None:
    """Makes each step wait for the group before it. No step waits for an optional one."""
    earlier: list[Item] = []
    current: list[Item] = []
    current_group: object = None
    last_to_name: dict[str, Item] = {}
    for item, group, is_optional in _blockers_first(steps):
        if current and (group is None or group != current_group):
            earlier, current, last_to_name = [join_of(current)], [], {}
        current_group = group
        item.after += earlier
        if is_optional:
            continue
        current.append(item)
        # Two items of a group that name the same file would only conflict.
        for file in dict.fromkeys(_FILE_NAME.findall(item.title)):
            if "/" in file and file in last_to_name:
                item.after.append(last_to_name[file])
            last_to_name[file] = item


def _blockers_first(steps: Sequence[Step]) -> list[Step]:
    """The steps in their order, except that one which waits for a later step moves behind it."""
    place = {step.item: number for number, step in enumerate(steps)}
    waiting: dict[int, list[int]] = {}
    open_blockers = []
    for number, step in enumerate(steps):
        blockers = {place[blocker] for blocker in step.item.after if blocker in place}
        open_blockers.append(len(blockers))
        for blocker in blockers:
            waiting.setdefault(blocker, []).append(number)

    ready = [number for number, count in enumerate(open_blockers) if count == 0]
    ordered = []
    while ready:
        number = heapq.heappop(ready)
        ordered.append(steps[number])
        for dependant in waiting.get(number, ()):
            open_blockers[dependant] -= 1
            if open_blockers[dependant] == 0:
                heapq.heappush(ready, dependant)
    # The steps of a cycle are missing here. They are reported once the whole graph is known.
    return ordered
