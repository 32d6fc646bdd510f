"""Beads' `issues.jsonl`: one issue on each line."""

import time

import msgspec

from crewpost.backlog.items import Backlog, Item, Progress
from crewpost.errors import BadInput
from crewpost.model import jsontext, limits, stamps
from crewpost.model.plaintext import brief

_PROGRESS = {
    "open": Progress.OPEN,
    "in_progress": Progress.OPEN,
    "closed": Progress.FINISHED,
    "tombstone": Progress.FINISHED,
}
_HEADING_TYPES = ("epic", "milestone", "molecule")
_BOOKKEEPING_TYPES = ("message", "event", "gate", "agent", "role", "rig", "convoy", "merge-request")


class _Dependency(msgspec.Struct):
    """A link from one issue to another."""

    depends_on_id: str
    type: str = "blocks"


class _Issue(msgspec.Struct):
    """The fields of an issue that say what is to be done, and when."""

    id: str
    title: str
    description: str | None = None
    design: str | None = None
    acceptance_criteria: str | None = None
    notes: str | None = None
    spec_id: str | None = None
    status: str | None = None
    priority: int | None = None
    issue_type: str | None = None
    defer_until: str | None = None
    pinned: bool | None = None
    is_template: bool | None = None
    ephemeral: bool | None = None
    dependencies: list[_Dependency] | None = None

    def targets(self, kind: str) -> list[str]:
        return [each.depends_on_id for each in self.dependencies or () if each.type == kind]


def read(text: str) -> Backlog:
    issues: dict[str, _Issue] = {}
    items: dict[str, Item] = {}
    for number, line in enumerate(text.split("\n"), 1):
        issue = _parse(line, number)
        if issue:
            # A merge can leave an issue on two lines, and the later line is then the newer.
            issues[issue.id], items[issue.id] = issue, _as_item(issue, number)
        if len(issues) > limits.TASKS:
            raise BadInput(f"It has more than {limits.TASKS:,} items.", "Split the backlog.")
    if not issues:
        # An import would take a failed export to mean that every issue has been closed.
        raise BadInput("It has no issues.", "Write the file anew with `bd export`.")
    warnings = _Linker(issues, items).link()
    return Backlog("Beads", list(items.values()), warnings, has_permanent_labels=True)


def _parse(line: str, number: int) -> _Issue | None:
    """None for a blank line, and for a record that is no issue."""
    if not line.strip():
        return None
    try:
        record = jsontext.decode(line)
        if isinstance(record, dict) and record.get("_type", "issue") != "issue":
            return None
        return msgspec.convert(record, _Issue, strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        raise BadInput(
            f"Line {number} is not a Beads issue: {str(error).partition(': line ')[0]}.",
            "Fix that line, or write the file anew with `bd export`.",
        ) from None


def _as_item(issue: _Issue, line: int) -> Item:
    sections = {
        "": issue.description,
        "Design:\n": issue.design,
        "Acceptance criteria:\n": issue.acceptance_criteria,
        "Notes:\n": issue.notes,
    }
    return Item(
        issue.title,
        _progress_of(issue),
        issue.id,
        "\n\n".join(heading + text.strip() for heading, text in sections.items() if text),
        line=line,
        status=brief(" ".join(filter(None, [issue.status, issue.issue_type])), 40),
        priority=issue.priority or 0,
        specs=(issue.spec_id,) if issue.spec_id else (),
    )


def _progress_of(issue: _Issue) -> Progress:
    progress = _PROGRESS.get((issue.status or "open").strip().lower(), Progress.HELD)
    if progress is not Progress.OPEN:
        return progress
    kind = (issue.issue_type or "").strip().lower()
    is_no_work = kind in _BOOKKEEPING_TYPES or issue.pinned or issue.is_template or issue.ephemeral
    is_deferred = (stamps.seconds(issue.defer_until or "") or 0) > time.time()
    # An issue with such a link is to be done only if another issue fails.
    if is_no_work or is_deferred or issue.targets("conditional-blocks"):
        return Progress.HELD
    return Progress.HEADING if kind in _HEADING_TYPES else Progress.OPEN


class _Linker:
    """Turns the links between issues into the order in which Beads calls them ready."""

    def __init__(self, issues: dict[str, _Issue], items: dict[str, Item]) -> None:
        self._issues = issues
        self._items = items
        self._warnings: list[str] = []
        self._parents = {
            issue.id: parent
            for issue in issues.values()
            for parent in issue.targets("parent-child")
            if parent in issues
        }
        self._inherited: dict[str, list[str]] = {}
        self._children: dict[str, list[str]] = {}
        for child, parent in self._parents.items():
            self._children.setdefault(parent, []).append(child)

    def link(self) -> list[str]:
        """Returns the warnings."""
        for issue_id, item in self._items.items():
            if item.progress is Progress.HEADING and issue_id not in self._children:
                item.progress = Progress.HELD
        for issue_id, item in self._items.items():
            if item.progress is not Progress.FINISHED:
                self._link(issue_id, item)
        return self._warnings

    def _link(self, issue_id: str, item: Item) -> None:
        ancestors = self._ancestors(issue_id)
        blockers = [*self._blockers(issue_id), *self._children.get(issue_id, ())]
        for unknown in (blocker for blocker in blockers if blocker not in self._items):
            self._warnings.append(
                f"Line {item.line} names the dependency {brief(unknown, 60)!r}, which is ignored "
                "since it is no item."
            )
        for ancestor in ancestors:
            above = self._items[ancestor]
            if above.progress is Progress.HELD:
                item.after.append(above)
            elif above.progress is not Progress.FINISHED:
                blockers += self._inherited_from(ancestor)
        family = {issue_id, *ancestors}
        item.after += [self._items[b] for b in blockers if b in self._items and b not in family]
        if ancestors:
            parent = self._issues[ancestors[0]]
            item.section = " > ".join(brief(self._items[each].title) for each in ancestors[::-1])
            if parent.description:
                item.details += f"\n\nThe issue is a part of {parent.id}:\n{parent.description}"

    def _inherited_from(self, parent: str) -> list[str]:
        """What holds a parent up holds its children up, unless it is one of them."""
        if parent not in self._inherited:
            outside = (b for b in self._blockers(parent) if parent not in self._ancestors(b))
            self._inherited[parent] = list(outside)
        return self._inherited[parent]

    def _blockers(self, issue_id: str) -> list[str]:
        issue = self._issues[issue_id]
        awaited = [self._children.get(parent, []) for parent in issue.targets("waits-for")]
        return [*issue.targets("blocks"), *(child for children in awaited for child in children)]

    def _ancestors(self, issue_id: str) -> list[str]:
        """The nearest ancestor comes first."""
        ancestors: list[str] = []
        current = issue_id
        while current in self._parents:
            current = self._parents[current]
            ancestors.append(current)
            if len(ancestors) > limits.NESTING:
                raise BadInput(
                    f"The parents of {brief(issue_id)} form a cycle, or are nested more than "
                    f"{limits.NESTING} levels deep.",
                    "Remove one of their parent-child dependencies.",
                )
        return ancestors
