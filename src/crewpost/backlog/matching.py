"""Recognises the items that earlier imports made tasks of, after edits, moves and renumbering."""

import difflib
import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from crewpost.backlog.items import Backlog, Item, Progress
from crewpost.model import jsontext, stamps
from crewpost.model.task import Task

_MOST_WORDS = 60
_NEIGHBOURS = 15
"""A reworded item is looked for this far to each side, among the tasks that are left over."""
_ALIKE = 0.6


class _Traits(NamedTuple):
    """What an item is recognised by."""

    label: str
    title: str
    section: str
    details: str


def digest(text: str) -> str:
    """Texts that differ only in letter case or blanks have the same digest."""
    return stamps.derived_id(jsontext.encode(text.casefold().split()))[:13]


def match(backlog: Backlog, tasks: Sequence[Task], moved: Sequence[Task]) -> dict[Item, Task]:
    """`tasks` were imported from this backlog, and `moved` from a file that is no longer there."""
    matcher = _Matcher(backlog.items, tasks)
    if backlog.has_permanent_labels:
        matcher.offer(moved)
        matcher.pair_by(lambda traits: traits.label)
        return matcher.pairs
    matcher.pair_by(lambda traits: (traits.title, traits.section, traits.details))
    matcher.pair_by(lambda traits: (traits.title, traits.section))
    matcher.pair_by(lambda traits: (traits.title, traits.details))
    matcher.pair_by(lambda traits: traits.title)
    matcher.pair_reworded()
    matcher.pair_by(lambda traits: traits.label, only_unfinished=True)
    matcher.offer(moved)
    matcher.pair_by(lambda traits: (traits.title, traits.section, traits.details))
    return matcher.pairs


class _Matcher:
    """Pairs items with tasks in rounds. Each round gets what the stricter rounds have left."""

    def __init__(self, items: Sequence[Item], tasks: Sequence[Task]) -> None:
        self.pairs: dict[Item, Task] = {}
        self._items = {
            item: _Traits(
                item.label, digest(item.title), digest(item.section), digest(item.details)
            )
            for item in items
            if item.title or item.label
        }
        self._tasks: dict[str, tuple[Task, _Traits]] = {}
        self.offer(tasks)

    def offer(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            source = task.source
            assert source
            traits = _Traits(
                source.label, source.title_digest, source.section_digest, source.details_digest
            )
            self._tasks[task.id] = task, traits

    def pair_by(self, key: Callable[[_Traits], Hashable], *, only_unfinished: bool = False) -> None:
        alike: dict[Hashable, tuple[list[Item], list[Task]]] = {}
        for task, traits in self._tasks.values():
            if key(traits) and not (only_unfinished and task.completed):
                alike.setdefault(key(traits), ([], []))[1].append(task)
        for item, traits in self._items.items():
            if key(traits) in alike:
                alike[key(traits)][0].append(item)
        for items, tasks in alike.values():
            # Among twins, one that has appeared or gone is most likely one that is finished.
            if len(items) != len(tasks):
                items.sort(key=lambda item: item.progress is not Progress.OPEN)
                if len(items) < len(tasks):
                    tasks.sort(key=lambda task: task.completed)
            for item, task in zip(items, tasks, strict=False):
                self._pair(item, task)

    def pair_reworded(self) -> None:
        tasks = [(task, traits, _words(task.subject)) for task, traits in self._tasks.values()]
        places = {traits.label: n for n, (_, traits, _) in enumerate(tasks) if traits.label}
        scored: list[tuple[float, bool, int, Item, Task]] = []
        for number, (item, traits) in enumerate(self._items.items()):
            middle = places.get(item.label, number * len(tasks) // len(self._items))
            words = _words(item.title)
            for task, known, task_words in tasks[
                max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS
            ]:
                has_same_details = bool(item.details) and known.details == traits.details
                has_same_label = bool(item.label) and known.label == item.label
                likeness = _likeness(task_words, words)
                # A completed task must not swallow a new item, as "Add CSV export" would swallow
                # "Add JSON export". So words may be added, dropped or respelled, but not replaced.
                if (
                    task.completed
                    and likeness.has_replaced_words
                    and not (has_same_details and has_same_label)
                ):
                    continue
                if likeness.share >= _ALIKE or (likeness.share > 0 and has_same_details):
                    scored.append((-likeness.share, not has_same_label, len(scored), item, task))
        for *_, item, task in sorted(scored):
            if item in self._items and task.id in self._tasks:
                self._pair(item, task)

    def _pair(self, item: Item, task: Task) -> None:
        self.pairs[item] = task
        del self._items[item], self._tasks[task.id]


class _Likeness(NamedTuple):
    """How two titles compare."""

    share: float
    """The words that both have, as a share of the longer title's."""
    has_replaced_words: bool


def _words(title: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", title[:200].casefold())[:_MOST_WORDS])


def _likeness(old: frozenset[str], new: frozenset[str]) -> _Likeness:
    gone, added = old - new, new - old
    # Looking for misspellings is slow, and a title has few of them.
    respelled = _count_respelled(gone, added) if len(gone) <= 2 and len(added) <= 4 else 0
    share = (len(old & new) + respelled) / max(len(old), len(new), 1)
    return _Likeness(share, min(len(gone), len(added)) > respelled)


def _count_respelled(gone: frozenset[str], added: frozenset[str]) -> int:
    spelled = [word for word in added if word.isalpha() and len(word) > 3]
    return sum(bool(difflib.get_close_matches(word, spelled, 1, cutoff=0.8)) for word in gone)
