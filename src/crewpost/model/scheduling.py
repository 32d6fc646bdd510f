"""Which free member gets which task."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from crewpost.model import contest, graph, lifecycle
from crewpost.model.graph import Tasks
from crewpost.model.roster import Roster
from crewpost.model.task import Claim, State, Task


class Taker(NamedTuple):
    """A member of a run, as far as the choice of its next task depends on it."""

    name: str
    leads: bool = False
    has_worktree: bool = False
    backend: str = ""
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
    held: Collection[tuple[str, int]] = (),
    everyone: Sequence[Taker] = (),
) -> Iterator[Offer]:
    """At most one task for each of the free `takers`. `everyone` includes the busy members.

    `held` has the id and the candidate number of what is still with a member, and is skipped.
    """
    free = list(takers)
    begun = None
    for whole in _by_urgency(tasks, ranking):
        if not free:
            return
        if graph.open_blockers(whole, tasks.get):
            continue
        if whole.paths:
            begun = graph.under_way(tasks) if begun is None else begun
            if graph.overlapping(whole, begun):
                continue
        for number in [part.candidate for part in contest.parts(whole)]:
            task = contest.candidate_of(whole, number)
            offer = None if (task.id, number) in held else _offer(task, free, everyone, roster)
            if offer is None:
                continue
            free = [taker for taker in free if taker.name != offer.member]
            if begun is not None and task.paths:
                begun.append(task)
            # The next candidate's offer depends on who has this one.
            taken = task.replace(state=State.WORKING, last_claim=Claim(offer.member, 0))
            whole = contest.with_candidate(whole, taken)
            yield offer


def is_decidable(task: Task, everyone: Sequence[Taker], roster: Roster) -> bool:
    """Whether all the task's candidates have ended, apart from those that nobody is left to try."""
    candidates = contest.parts(task)
    untried = [each for each in candidates if each.state is State.PENDING]
    if len(untried) == len(candidates) or any(each.state is State.WORKING for each in candidates):
        return False
    return not any(_right_to(each, taker, roster) for each in untried for taker in everyone)


def may_take(task: Task, taker: Taker, roster: Roster) -> bool:
    return _right_to(task, taker, roster) is not None


def _offer(
    task: Task, free: Sequence[Taker], everyone: Sequence[Taker], roster: Roster
) -> Offer | None:
    if task.candidate:
        # A candidate waits for a member of a vendor that has not had a try, if there is one.
        tried = {taker.backend for taker in everyone if taker.name in task.rivals}
        fresh = [t for t in everyone if t.backend not in tried and _right_to(task, t, roster)]
        names = {taker.name for taker in fresh}
        free = [taker for taker in free if taker.name in names or not names]
    # Work that was sent back goes to its author, who knows it, if the author is free.
    for taker in sorted(free, key=lambda taker: taker.name != task.author):
        if right := _right_to(task, taker, roster):
            return Offer(task, taker.name, right)
    return None


def _by_urgency(tasks: Tasks, ranking: Sequence[str]) -> Iterator[Task]:
    """Begun work comes before new work, since the team's branch moves on while it waits."""
    waiting = [
        task
        for task in map(tasks.get, ranking)
        if task and task.state in (State.PENDING, State.COMPETING, State.REVIEW)
    ]
    # Other entries of the merge queue wait for a task that is out to resolve a conflict.
    begun = [task for task in waiting if task.work or task.entries]
    begun.sort(key=lambda task: not (task.work and task.work.reserved))
    return chain(begun, (task for task in waiting if not (task.work or task.entries)))


def _right_to(task: Task, taker: Taker, roster: Roster) -> str | None:
    is_for_anyone = task.state is State.PENDING and not (task.owner or task.group)
    # A lead does not do the work itself, and Claude Code's lead shares the work out itself.
    if is_for_anyone and (taker.leads or roster.made_by_claude_code):
        return None
    if is_for_anyone and roster.stated_role(taker.name):
        return None
    if task.needs_worktree and not taker.has_worktree:
        return None
    if task.state is State.REVIEW and taker.name == task.author:
        return None
    names = (taker.name, *taker.stands_in_for)
    return next((name for name in names if lifecycle.is_open_to(task, name, roster)), None)
