"""Brings a board in line with a backlog. The backlog itself is never changed."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crewpost.backlog import matching, order, wording
from crewpost.backlog.editing import Change, Editor
from crewpost.backlog.items import Backlog, Item, Progress
from crewpost.model import jsontext, stamps
from crewpost.model.plaintext import listed
from crewpost.model.task import State, Task
from crewpost.team.tasks import new_tasks
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.new_tasks import NewTask


class Imported(NamedTuple):
    """What an import has done, or would do."""

    added: list[Task]
    known: int
    """How many of the backlog's open items had a task already."""
    finished: int
    left_out: int
    warnings: list[str]
    """What the backlog's reader could not understand."""
    notices: list[str]


def tasks_of(board: Board) -> list[Task]:
    """The board's tasks, with the completed ones that Claude Code has since wiped."""
    return [*(task for task in board.wiped() if task.completed), *board.all()]


def preview(backlog: Backlog, tasks: Sequence[Task]) -> Imported:
    """What `apply` would do to a board that has these tasks."""
    plan = _Plan(backlog, tasks)
    new = plan.new_tasks()
    first_id = 1 + max((int(task.id) for task in tasks), default=0)
    added = new_tasks.numbered(new, [tuple(map(str, each.after)) for each in new], first_id)
    return plan.outcome(sorted(added, key=lambda task: int(task.id)))


def apply(backlog: Backlog, board: Board, *, by: str) -> Imported:
    """Adds the items that are new, and updates the tasks on which no work is under way."""
    with board.exclusive():
        unrecorded = board.unknown_to_the_ledger()
        plan = _Plan(backlog, tasks_of(board), unrecorded)
        present = board.by_id(max_age=60).keys()
        new = [
            task._replace(after=[blocker for blocker in task.after if blocker in present])
            for task in plan.new_tasks()
        ]
        added = board.add_many(new, by=by) if new else []
        ids = plan.ids_by_key() | {str(task.key): task.id for task in added}
        editor = Editor(board, ids, plan.own_ids, by)
        editor.update([change for change in plan.changes if change.task.id in present])
        for task in plan.withdrawn:
            editor.withdraw(task)
    return plan.outcome(added)


class _Plan:
    """The differences between a backlog and a board. Making a plan changes nothing."""

    def __init__(
        self, backlog: Backlog, tasks: Sequence[Task], unrecorded: Sequence[Task] = ()
    ) -> None:
        self._backlog = backlog
        own = [task for task in tasks if _is_from(task, backlog)]
        self.tasks = matching.match(backlog, own, _from_moved_files(tasks, backlog))
        """The task of each item that has one."""
        self._recognize_by_words(unrecorded)
        own = list({task.id: task for task in [*own, *self.tasks.values()]}.values())
        self.own_ids = {task.id for task in own}

        # A task waits for its unfinished blockers, and gets the results of its completed ones.
        completed = {item for item, task in self.tasks.items() if task.completed}
        self._stated = order.of(backlog)
        self._order = order.of(backlog, completed) if completed else self._stated
        self._keys = self._allot_keys(tasks)

        known = [item for item in self._order.blockers if item in self.tasks]
        known += [
            item for item in self.tasks if item in completed and item.progress is Progress.OPEN
        ]
        compared = (Change(self.tasks[item], self._wanted(item)) for item in known)
        self.changes = [change for change in compared if change.is_needed]
        self._known = len(known)
        wanted_ids = {self.tasks[item].id for item in known}
        self.withdrawn = [
            task
            for task in own
            if task.id not in wanted_ids and task.state in (State.PENDING, State.FAILED)
        ]

    def new_tasks(self) -> list[NewTask]:
        items = [
            i for i in self._backlog.items if i in self._order.blockers and i not in self.tasks
        ]
        new = []
        for item in sorted(items, key=lambda item: item.priority):
            blockers = self._blockers(item)
            after = [self.tasks[each].id for each in blockers if each in self.tasks]
            after_keys = [self._keys[each] for each in blockers if each not in self.tasks]
            new.append(self._wanted(item)._replace(after=after, after_keys=after_keys))
        return new

    def ids_by_key(self) -> dict[str, str]:
        return {self._keys[item]: task.id for item, task in self.tasks.items()}

    def outcome(self, added: list[Task]) -> Imported:
        backlog = self._backlog
        reworded = [change for change in self.changes if change.is_reworded]
        updated = [change.task for change in reworded if change.takes_new_words]
        kept = [change.task for change in reworded if not change.takes_new_words]
        held = [item for item in backlog.items if item.progress is Progress.HELD and item.title]
        waiting = [f"{item.name} (for {by.name})" for item, by in self._order.held_by.items()]
        sentences = {
            "Left out, since they are on hold or are no work": [
                f"{item.name} ({item.status or 'open'})" for item in held
            ],
            "Left out, since they wait for an item that is left out": waiting,
            "Changed in the backlog, so updated": _keys_of(updated),
            "Changed in the backlog, but begun, completed or an issue, so left as they were": (
                _keys_of(kept)
            ),
            "No longer open in the backlog, so cancelled": _keys_of(self.withdrawn),
            "Open in the backlog again, so reopened": _keys_of(
                change.task for change in self.changes if change.returns
            ),
        }
        notices = [f"{words}: {listed(names)}." for words, names in sentences.items() if names]
        counts = Counter(item.progress for item in backlog.items if item.title)
        left_out = counts[Progress.HELD] + counts[Progress.SKIPPED] + len(waiting)
        finished = counts[Progress.FINISHED]
        return Imported(added, self._known, finished, left_out, backlog.warnings, notices)

    def _wanted(self, item: Item) -> NewTask:
        task = wording.task_for(item, self._backlog)
        assert task.source
        keys = sorted(self._keys[blocker] for blocker in self._blockers(item))
        source = task.source.replace(blockers_digest=stamps.derived_id(jsontext.encode(keys))[:13])
        return task._replace(key=self._keys[item], after_keys=keys, source=source)

    def _blockers(self, item: Item) -> list[Item]:
        stated = [each for each in self._stated.blockers.get(item, ()) if each in self._keys]
        return list(dict.fromkeys([*stated, *self._order.blockers.get(item, ())]))

    def _allot_keys(self, tasks: Sequence[Task]) -> dict[Item, str]:
        """A task keeps its key even if its item is renumbered."""
        keys = {item: task.key for item, task in self.tasks.items() if task.key}
        taken = {task.key for task in tasks}
        copies: dict[str, int] = {}
        for item in self._backlog.items:
            if item in keys or not (item in self._order.blockers or item in self.tasks):
                continue
            key = suggestion = item.suggested_key()
            while key in taken:
                copies[suggestion] = copies.get(suggestion, 1) + 1
                key = f"{suggestion}-{copies[suggestion]}"
            keys[item] = key
            taken.add(key)
        return keys

    def _recognize_by_words(self, unrecorded: Sequence[Task]) -> None:
        """After the loss of the ledger, only their words tell which tasks were imported."""
        by_words: dict[tuple[str, str], list[Task]] = {}
        for task in unrecorded:
            by_words.setdefault((task.subject, task.description), []).append(task)
        for item in self._backlog.items if by_words else ():
            wanted = wording.task_for(item, self._backlog)
            alike = by_words.get((wanted.subject, wanted.description))
            if alike and item not in self.tasks:
                self.tasks[item] = alike.pop(0).replace(source=wanted.source)


def _is_from(task: Task, backlog: Backlog) -> bool:
    source = task.source
    return source is not None and (source.backlog, source.part) == (backlog.location, backlog.part)


def _from_moved_files(tasks: Sequence[Task], backlog: Backlog) -> list[Task]:
    """The tasks whose file is gone. This backlog may be that file, under a new name."""
    if backlog.is_foreign:
        return []
    sources = [(task, task.source) for task in tasks if task.source and not task.source.is_foreign]
    gone = {path for path in {source.backlog for _, source in sources} if not os.path.exists(path)}
    return [task for task, source in sources if source.backlog in gone - {backlog.location}]


def _keys_of(tasks: Iterable[Task]) -> list[str]:
    return [task.key or f"#{task.id}" for task in tasks]
