"""Which free member gets which task."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from crewpost.model import graph, lifecycle
from crewpost.model.graph import Tasks
from crewpost.model.roster import Roster
from crewpost.model.task import State, Task


class Taker(NamedTuple):
    """A member of a run, as far as the choice of its next task depends on it."""

    name: str
    leads: bool = False
    has_worktree: bool = False
    stands_in_for: tuple[str, ...] = ()
    """The members whose fallback it is, while they are rate limited or gone."""


class Offer(NamedTuple):
    """A task for a member."""

    task: Task
    member: str
    in_the_right_of: str
    """The member itself, or the one that it stands in for."""


def rank(tasks: Tasks) -> list[str]:
    """The ids of the unfinished tasks. Those that begin the longest chains come first."""
    lengths = graph.chain_lengths(tasks)
    # A cancelled task may be reopened before the next ranking.
    ids = [task.id for task in tasks.values() if not (task.completed or task.hidden)]
    return sorted(ids, key=lambda task_id: -lengths.get(task_id, 1))


def offers(
    tasks: Tasks,
    ranking: Sequence[str],
    takers: Sequence[Taker],
    roster: Roster,
    held: Collection[str] = (),
) -> Iterator[Offer]:
    """At most one task for each taker. A task in `held` is still with a member, and is skipped."""
    free = list(takers)
    begun = None
    for task in _by_urgency(tasks, ranking):
        if not free:
            return
        if task.id in held or graph.open_blockers(task, tasks.get):
            continue
        if task.paths:
            begun = graph.under_way(tasks) if begun is None else begun
            if graph.overlapping(task, begun):
                continue
        # Work that was sent back goes to its author, who knows it, if the author is free.
        for taker in sorted(free, key=lambda taker: taker.name != task.author):
            if right := _right_to(task, taker, roster):
                free.remove(taker)
                if begun is not None and task.paths:
                    begun.append(task)
                yield Offer(task, taker.name, right)
                break


def _by_urgency(tasks: Tasks, ranking: Sequence[str]) -> Iterator[Task]:
    """Begun work comes before new work, since the team's branch moves on while it waits."""
    waiting = [
        task
        for task in map(tasks.get, ranking)
        if task and (task.state is State.PENDING or task.state is State.REVIEW)
    ]
    # Other entries of the merge queue wait for a task that is out to resolve a conflict.
    begun = sorted(
        (task for task in waiting if task.work), key=lambda t: not (t.work and t.work.reserved)
    )
    return chain(begun, (task for task in waiting if not task.work))


def _right_to(task: Task, taker: Taker, roster: Roster) -> str | None:
    is_for_anyone = task.state is State.PENDING and not (task.owner or task.group)
    # A lead does not do the work itself, and Claude Code's lead shares the work out itself.
    if is_for_anyone and (taker.leads or roster.made_by_claude_code):
        return None
    if task.needs_worktree and not taker.has_worktree:
        return None
    if task.state is State.REVIEW and taker.name == task.author:
        return None
    names = (taker.name, *taker.stands_in_for)
    return next((name for name in names if lifecycle.is_open_to(task, name, roster)), None)
