"""Edits the tasks of earlier imports when their items have changed."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from crewpost.errors import NotFound
from crewpost.model import lifecycle
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.task import Source, State, Task
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.new_tasks import NewTask
from crewpost.team.tasks.transitions import Transition, event_about

_AT_REST = (State.PENDING, State.FAILED, State.CANCELLED)


class Change(NamedTuple):
    """An imported task, and what its item says now."""

    task: Task
    wanted: NewTask
    """Its `after_keys` are all the item's blockers, whether or not they are on the board."""

    @property
    def old_source(self) -> Source:
        assert self.task.source
        return self.task.source

    @property
    def new_source(self) -> Source:
        """A task that has been begun keeps its blockers."""
        source = self.wanted.source
        assert source
        if self.task.state in _AT_REST:
            return source
        return source.replace(blockers_digest=self.old_source.blockers_digest)

    @property
    def is_needed(self) -> bool:
        return self.old_source != self.new_source or self.task.definition != self.wanted.definition

    @property
    def is_reworded(self) -> bool:
        old, new = self.old_source, self.new_source
        return (old.title_digest, old.details_digest) != (new.title_digest, new.details_digest)

    @property
    def is_reordered(self) -> bool:
        return self.old_source.blockers_digest != self.new_source.blockers_digest

    @property
    def takes_new_words(self) -> bool:
        """An issue stays as it was when the user chose it, since its author can rewrite it."""
        return self.task.state in _AT_REST and not self.old_source.is_foreign

    @property
    def returns(self) -> bool:
        """Whether an import had cancelled the task, and its item is open again."""
        return self.old_source.is_withdrawn and self.task.state is State.CANCELLED


class Editor:
    """Changes the tasks of one backlog. The caller keeps other processes off the board."""

    def __init__(self, board: Board, ids: Mapping[str, str], own: Collection[str], by: str) -> None:
        """`ids` has each item's task by its key, and `own` all the backlog's earlier tasks."""
        self._board = board
        self._ids = ids
        self._own = own
        self._by = by

    def update(self, changes: Sequence[Change]) -> None:
        """In `changes`, blockers come first."""
        reordered = [change for change in changes if change.is_reordered]
        # Old dependencies go first, or reversing one would look like a cycle.
        for change in reordered:
            self._board.edit(change.task, after=self._lasting_blockers(change.task), by=self._by)
        # Dependants go first, so that the search for a cycle finds no long chain to follow.
        for task, wanted in reversed(reordered):
            blockers = filter(self._is_unfinished, (self._ids[key] for key in wanted.after_keys))
            after = [*self._board.get(task).blocked_by, *blockers]
            self._board.edit(task, after=after, by=self._by)
        for change in changes:
            self._update_words(change)

    def withdraw(self, task: Task) -> None:
        """Cancels the task alone. The tasks that waited for it have no more reason to wait."""

        def cancel(current: Task) -> Transition:
            assert task.source
            cancelled = lifecycle.cancel(
                current.replace(source=task.source.replace(is_withdrawn=True))
            )
            event = event_about(cancelled, events.TaskCancelled, self._by, because_of=None)
            return Transition(cancelled, [event], outcome=Outcome.CANCELLED)

        for dependant in filter(self._is_unfinished, self._board.get(task).blocks):
            after = [each for each in self._board.get(dependant).blocked_by if each != task.id]
            self._board.edit(dependant, after=after, by=self._by)
        self._board.change(task, cancel)

    def _update_words(self, change: Change) -> None:
        task, wanted = change

        def reopen(current: Task) -> Transition:
            reopened = lifecycle.retry(current)
            return Transition(reopened, [event_about(reopened, events.TaskRetried, self._by)])

        def reword(current: Task) -> Transition:
            edited = current.replace(
                key=wanted.key, source=change.new_source, definition=wanted.definition
            )
            if change.takes_new_words and task.definition != wanted.definition:
                edited = edited.replace(subject=wanted.subject, description=wanted.description)
            # One inserted item renumbers all the others. That is no news, and the next import
            # would repeat it after a power cut.
            if not (change.is_reworded or change.returns):
                return Transition(edited, durable=False)
            changed = ["description", "subject"] if change.takes_new_words else ["source"]
            event = event_about(edited, events.TaskEdited, self._by, changed=changed)
            return Transition(edited, [event])

        if change.returns or (task.failed and change.is_reworded and change.takes_new_words):
            self._board.change(task, reopen)
        self._board.change(task, reword)

    def _lasting_blockers(self, task: Task) -> list[str]:
        """Those that the user has added, and the completed ones, whose results the task gets."""
        return [b for b in task.blocked_by if b not in self._own or not self._is_unfinished(b)]

    def _is_unfinished(self, task_id: str) -> bool:
        try:
            return not self._board.get(task_id).completed
        except NotFound:
            return False
