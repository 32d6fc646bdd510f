"""Spec Kit's `tasks.md`: phases of items such as `- [ ] T012 [P] [US1] Create the model`."""

import re

from crewpost.backlog.checklist import USUAL_MARKS, Checklist, Step, put_in_sequence
from crewpost.backlog.items import Backlog
from crewpost.backlog.markdown import Box
from crewpost.backlog.references import References
from crewpost.model.plaintext import brief

_LABEL = r"T\d{2,9}(?:[a-z]|\.\d{1,3})?(?![a-z\d])"
_TAGS = r"(?:\[(?:P|US ?\d+)\]\**:? *)*+"
LINE = re.compile(rf"({_TAGS})[*\[]{{0,2}}({_LABEL})[*\]:.]{{0,3}} *({_TAGS})(.*)", re.IGNORECASE)
_UNLABELLED = re.compile(rf"({_TAGS})()()(.*)", re.IGNORECASE)

# Spec Kit has tests written first and seen to fail, and such a task could never pass a check.
_ADVICE = (
    "If you write tests for code that a later item adds, mark those tests as expected to fail, so "
    "that the suite still passes. If you add such code, remove the marks from its tests."
)


def read(checklist: Checklist) -> Backlog:
    """Items run in the file's order, and neighbours that are marked `[P]` run at once."""
    boxes = checklist.document.boxes
    task_sections = {box.headings for box in boxes if LINE.match(box.text)}
    steps = []
    for box in boxes:
        found = LINE.match(box.text)
        if found is None and _is_unlabelled_task(box, checklist, task_sections):
            found = _UNLABELLED.match(box.text)
        if found is None:
            continue
        item = checklist.add(box, found[2].upper()[:1] + found[2][1:], found[4], USUAL_MARKS)
        is_parallel = "[P]" in f"{found[1]}{found[3]}".upper() or "[P]" in found[4]
        steps.append(Step(item, box.headings if is_parallel else None, box.is_optional))
    checklist.fill_in_details()

    references = References(checklist, _LABEL)
    references.link_items()
    references.link_by_rules()
    put_in_sequence(steps)
    items = list(checklist.items.values())
    return Backlog("Spec Kit", items, checklist.warnings(), is_sequence=True, advice=_ADVICE)


def _is_unlabelled_task(box: Box, checklist: Checklist, sections: set[tuple[str, ...]]) -> bool:
    """Such a box counts among other tasks. Elsewhere it is a note, or part of a closing review."""
    if box.parent or box.mark == "p":
        return False
    if box.headings not in sections and box.mark == "":
        told = f"has no task id and is in no phase, so it is left out: {brief(box.text, 60)}"
        checklist.warn(box.line, told)
    return box.headings in sections
