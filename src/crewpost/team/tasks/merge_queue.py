"""What is stored of the merge queue: its entries, its holder, and what it knows of the branch.

An entry is a task in the state `queued`. One run at a time holds the queue, for as long as that
run's host keeps its lease. `runtime.merge` does the checking and merging.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from crewpost.errors import ClaimLost, Conflict
from crewpost.model import lifecycle, stamps
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.records import BranchRecord, QueueRecord
from crewpost.model.task import State, Task
from crewpost.store.contract import Store
from crewpost.system import processes
from crewpost.team.liveness.hosts import Hosts
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks import verdicts
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.transitions import Transition


class QueueLost(Conflict):
    """This run's lease has ended, and another run holds the merge queue."""


class Term(NamedTuple):
    """One run's time as the holder of the queue."""

    number: int
    follows_a_lapse: bool
    """The last holder did not let go, and may wake up believing that it still holds the queue."""


def entries_in(tasks: Tasks) -> list[Task]:
    """The queued tasks in their order. Accepted work needs no check, and so goes first."""
    queued = [task for task in tasks.values() if task.state is State.QUEUED and not task.hidden]
    return sorted(queued, key=_place)


def _place(task: Task) -> tuple[bool, float]:
    assert task.work
    return task.work.accepted_by is None, task.work.queued_at


class StoredQueue:
    """The merge queue as every process sees it."""

    def __init__(self, store: Store, board: Board, mail: Mail, hosts: Hosts) -> None:
        self._ledger = store.ledger
        self._records = store.ledger.records
        self._locks = store.locks
        self._board = board
        self._mail = mail
        self._hosts = hosts

    def status(self, tasks: Tasks) -> Record:
        """Each entry with its place, and the checks that are running."""
        record = self._records.get(QueueRecord)
        if record is None or not self._is_held(record):
            record = QueueRecord()
        being_checked = {task_id for check in record.checks for task_id in check.tasks}
        entries = [
            {
                "id": task.id,
                "place": place,
                "author": task.author,
                "checking": task.id in being_checked,
                "held": record.held.get(task.id),
            }
            for place, task in enumerate(entries_in(tasks), 1)
        ]
        checks = [
            {
                "command": check.command,
                "tasks": list(check.tasks),
                "since": stamps.iso(check.started),
                "limit": check.limit,
                "last_lines": check.last_lines,
            }
            for check in record.checks
        ]
        paused = record.paused or self._hosts.remote_outage(record.host or self._hosts.here)
        return {"entries": entries, "checks": checks, "paused": paused}

    # The team's branch

    def branch(self) -> BranchRecord | None:
        return self._records.get(BranchRecord)

    def record_branch(self, record: BranchRecord) -> None:
        self._records.put(record)

    def begin_move(self, tip: str, passed: Collection[str] = ()) -> None:
        """Comes before the branch moves, so that after a kill the move is known as crewpost's."""

        def store() -> None:
            record = self.branch()
            if record:
                self._records.put(record.replace(next_tip=tip, next_passed=tuple(passed)))

        self._ledger.retrying(store)

    def take_command_lock(self) -> AbstractContextManager[object] | None:
        """For a command that checks the branch by itself. None while another such command runs."""
        return self._locks.take("branch-command")

    def once_passed(self) -> set[str]:
        """The commands of the checks that have passed on the team's branch."""
        record = self.branch()
        return set(record.once_passed if record else ())

    # Holding the queue

    def is_at_work(self) -> bool:
        """Whether a live run holds the queue, and has not paused it."""
        record = self._records.get(QueueRecord) or QueueRecord()
        return self._is_held(record) and record.paused is None and not self._is_cut_off(record)

    def take(self) -> Term | None:
        """None while another live run holds the queue, and reaches its remote."""

        def try_to_take() -> Term | None:
            last = self._records.get(QueueRecord) or QueueRecord()
            if self._is_held(last) and not self._is_cut_off(last):
                return None
            self._records.put(QueueRecord(last.term + 1, self._hosts.here, processes.current()))
            return Term(last.term + 1, follows_a_lapse=last.supervisor is not None)

        return self._ledger.retrying(try_to_take)

    def update(self, term: Term, change: Callable[[QueueRecord], QueueRecord]) -> None:
        """Raises QueueLost."""
        self._ledger.retrying(lambda: self._records.put(change(self._require(term))))

    def update_branch(
        self, term: Term, change: Callable[[BranchRecord | None], BranchRecord]
    ) -> None:
        """Raises QueueLost."""

        def store() -> None:
            self._require(term)
            self._records.put(change(self.branch()))

        self._ledger.retrying(store)

    def let_go(self, term: Term) -> None:
        self.update(term, lambda record: QueueRecord(record.term))

    # The holder's verdicts. Each raises QueueLost, or ClaimLost if the entry has been replaced.

    def begin_landing(self, term: Term, entry: Task, commit: str | None) -> Task:
        """Records the commit that the branch is about to move past. None takes that back."""
        return self._change(term, entry, lambda t: Transition(lifecycle.begin_landing(t, commit)))

    def merge(self, term: Term, entry: Task, commit: str | None, branch: str) -> None:
        def decide(current: Task) -> Transition:
            merged = lifecycle.merge(current, commit)
            if commit is None:
                return verdicts.completion(self._mail, merged, Outcome.MERGED)
            actor = str(merged.author)
            event = events.TaskMerged(actor=actor, ref=merged.id, commit=commit, branch=branch)
            return verdicts.completion(self._mail, merged, Outcome.MERGED, event)

        self._change(term, entry, decide)

    def send_back(
        self, term: Term, entry: Task, outcome: Outcome, reason: str, files: Sequence[str] = ()
    ) -> None:
        self._change(term, entry, lambda t: verdicts.setback(self._mail, t, outcome, reason, files))

    def _change(self, term: Term, entry: Task, decide: Callable[[Task], Transition]) -> Task:
        def fenced(current: Task) -> Transition:
            self._require(term)
            if current.state is not State.QUEUED or _place(current) != _place(entry):
                raise ClaimLost(f"Task {entry.id} has left the merge queue.")
            return decide(current)

        return self._board.change(entry, fenced)

    def _require(self, term: Term) -> QueueRecord:
        record = self._records.get(QueueRecord)
        if record is None or record.term != term.number:
            raise QueueLost("Another host has taken over the merge queue.")
        return record

    def _is_cut_off(self, record: QueueRecord) -> bool:
        return self._hosts.remote_outage(record.host) is not None

    def _is_held(self, record: QueueRecord) -> bool:
        return record.supervisor is not None and self._hosts.is_run_alive(
            record.host, record.supervisor
        )
