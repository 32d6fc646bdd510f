"""A task that several members try at once, and the choice among their work.

Each candidate is handled as a task of its own, which `candidate_of` makes and `with_candidate` puts
back. So a candidate is claimed, fenced and recovered by the rules for any task. It gets as far as
`queued`, which here means that it has passed its check and waits for the choice, or `failed`.
"""

from collections.abc import Iterable

from crewpost.errors import BadInput
from crewpost.model import lifecycle
from crewpost.model.task import Candidate, State, Task


def is_open(task: Task) -> bool:
    """Whether the task's next attempts are those of its candidates."""
    is_due = task.state is State.PENDING and task.candidates > 1 and not task.chosen
    return not task.candidate and (is_due or task.state is State.COMPETING)


def parts(task: Task) -> list[Task]:
    """What members take of this task: its candidates while those compete, or else the task."""
    if not is_open(task):
        return [task]
    return [candidate_of(task, number) for number in range(1, len(_entries(task)) + 1)]


def all_parts(tasks: Iterable[Task]) -> list[Task]:
    return [part for task in tasks for part in parts(task)]


def candidate_of(task: Task, number: int) -> Task:
    """The task as its candidate of that number has it. Once they compete no more, the task."""
    if not number or not is_open(task):
        return task
    entry = _entries(task)[number - 1]
    owner = task.owner if task.state is State.PENDING else task.assignee
    if entry.state is not State.PENDING and entry.last_claim:
        owner = entry.last_claim.member
    return task.replace(
        candidate=number,
        state=entry.state,
        owner=owner,
        # The attempts of all the candidates are numbered in one series.
        fence=task.fence if entry.state is State.PENDING else entry.fence,
        last_claim=entry.last_claim,
        work=entry.work,
        error=entry.error,
        max_attempts=task.attempts + 1,
    )


def with_candidate(task: Task, candidate: Task) -> Task:
    """The task after a change to one of its candidates."""
    if not candidate.candidate:
        return candidate
    entries = list(_entries(task))
    entries[candidate.candidate - 1] = Candidate(
        candidate.state, candidate.fence, candidate.last_claim, candidate.work, candidate.error
    )
    competing = task if task.state is State.COMPETING else lifecycle.begin_contest(task)
    return competing.replace(entries=tuple(entries), fence=max(task.fence, candidate.fence))


def finalists(task: Task) -> list[int]:
    """The numbers of the candidates that passed their check, the best by size first."""
    return _by_size(task, State.QUEUED)


def awaits_choice(task: Task) -> bool:
    """Whether the task's reviewer may still choose another candidate's work."""
    if task.state not in (State.REVIEW, State.REVIEWING) or not (task.chosen and task.work):
        return False
    chosen = task.entries[task.chosen - 1].work
    return chosen is not None and chosen.attempt == task.work.attempt


def decide(task: Task, now: float) -> Task:
    """Ends a round. The smallest work that passed goes on, though a reviewer may choose another.

    A round in which no candidate passed counts as one attempt at the task.
    """
    if passed := finalists(task):
        return lifecycle.end_contest(_choosing(task, passed[0]), now)
    failed = _by_size(task, State.FAILED)
    reasons = [f"Candidate {n}: {task.entries[n - 1].error}" for n in sorted(failed)]
    # If the task now fails for good, `tasks accept` merges this work.
    best = task.entries[failed[0] - 1].work
    return lifecycle.lose_contest(task, "\n".join(["No candidate passed.", *reasons]), best)


def choose(task: Task, number: int) -> Task:
    """A reviewer's choice. The number 0 leaves the task with the work that it has."""
    if number == 0:
        return task
    passed = finalists(task) if awaits_choice(task) else []
    if number not in passed:
        remedy = f"Choose one of {sorted(passed)}." if passed else "Leave the number out."
        raise BadInput(f"Task {task.id} has no candidate {number} to choose.", remedy)
    return _choosing(task, number)


def _choosing(task: Task, number: int) -> Task:
    work = task.entries[number - 1].work
    assert work
    return task.replace(chosen=number, work=work, owner=work.author)


def _by_size(task: Task, state: State) -> list[int]:
    def size(number: int) -> tuple[bool, int]:
        work = task.entries[number - 1].work
        # Work that changes nothing passes most checks, and must not win by being the smallest.
        return (False, work.changed_lines) if work and work.commit else (True, 0)

    numbers = [number for number, entry in enumerate(task.entries, 1) if entry.state is state]
    return sorted(numbers, key=size)


def _entries(task: Task) -> tuple[Candidate, ...]:
    # Every candidate of a first round is told why the task was reopened.
    unbegun = Candidate(error=None if task.entries else task.error)
    return task.entries + (unbegun,) * (task.candidates - len(task.entries))
