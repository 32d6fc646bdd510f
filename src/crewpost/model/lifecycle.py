"""A task's life: one table of states and moves, and the rules for who may make each move.

    pending -> working -> review -> reviewing -> queued -> merged    (in a worktree)
                  +------------------------------------> done       (in a shared folder)
    pending -> competing -> review or queued                         (with several candidates)
    merged -> rejected -> pending

Every change to a task's state is one of these functions, whichever interface asks for it. Each
returns the changed task or raises an error that says why not. Nothing here does I/O.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from crewpost.errors import BadInput, ClaimLost, Conflict
from crewpost.model import names
from crewpost.model.attempt import Outcome
from crewpost.model.roster import Roster
from crewpost.model.task import (
    CANCELLED_OWNER,
    FAILED_OWNER,
    HANDED_IN,
    UNDER_WAY,
    Candidate,
    Claim,
    State,
    Status,
    Task,
    Work,
)

MOST_CONFLICTS = 5
MOST_FAILED_REVIEWS = 3


class Move(StrEnum):
    """What can happen to a task. Each value completes "The task cannot be ..."."""

    ASSIGN = "assigned"
    CLAIM = "claimed"
    COMPETE = "given to several members"
    RELEASE = "released"
    POSTPONE = "postponed"
    """A task that this one waited for is open again."""
    COMPLETE = "marked as done"
    SUBMIT = "passed to its reviewer"
    ENQUEUE = "queued"
    SEND_BACK = "sent back"
    MERGE = "merged"
    ACCEPT = "accepted"
    REJECT = "rejected"
    FAIL = "marked as failed"
    CANCEL = "cancelled"
    RETRY = "retried"
    REOPEN = "reopened"
    """Only an edit of the task's file makes this move."""
    DELETE = "deleted"


_OPEN = [state for state in State if state is State.PENDING or state in UNDER_WAY]

MOVES: dict[tuple[State, Move], State] = {
    (State.PENDING, Move.ASSIGN): State.PENDING,
    (State.PENDING, Move.CLAIM): State.WORKING,
    (State.PENDING, Move.COMPETE): State.COMPETING,
    (State.PENDING, Move.RELEASE): State.PENDING,
    (State.PENDING, Move.COMPLETE): State.DONE,
    (State.PENDING, Move.ACCEPT): State.QUEUED,
    (State.WORKING, Move.ASSIGN): State.WORKING,
    (State.WORKING, Move.RELEASE): State.PENDING,
    (State.WORKING, Move.COMPLETE): State.DONE,
    (State.WORKING, Move.SUBMIT): State.REVIEW,
    (State.WORKING, Move.ENQUEUE): State.QUEUED,
    (State.COMPETING, Move.SUBMIT): State.REVIEW,
    (State.COMPETING, Move.ENQUEUE): State.QUEUED,
    (State.COMPETING, Move.SEND_BACK): State.PENDING,
    (State.REVIEW, Move.CLAIM): State.REVIEWING,
    (State.REVIEW, Move.SEND_BACK): State.PENDING,
    (State.REVIEW, Move.ACCEPT): State.QUEUED,
    (State.REVIEWING, Move.RELEASE): State.REVIEW,
    (State.REVIEWING, Move.ENQUEUE): State.QUEUED,
    (State.REVIEWING, Move.SEND_BACK): State.PENDING,
    (State.REVIEWING, Move.ACCEPT): State.QUEUED,
    (State.QUEUED, Move.MERGE): State.MERGED,
    (State.QUEUED, Move.SEND_BACK): State.PENDING,
    (State.QUEUED, Move.ACCEPT): State.QUEUED,
    (State.MERGED, Move.REJECT): State.REJECTED,
    (State.REJECTED, Move.SEND_BACK): State.PENDING,
    (State.REJECTED, Move.MERGE): State.MERGED,
    (State.FAILED, Move.ACCEPT): State.QUEUED,
    (State.FAILED, Move.CANCEL): State.CANCELLED,
    (State.FAILED, Move.RETRY): State.PENDING,
    (State.CANCELLED, Move.RETRY): State.PENDING,
    **{(state, Move.POSTPONE): State.PENDING for state in _OPEN},
    **{(state, Move.FAIL): State.FAILED for state in _OPEN},
    **{(state, Move.CANCEL): State.CANCELLED for state in _OPEN},
    **{
        (state, Move.REOPEN): State.PENDING for state in (State.DONE, State.FAILED, State.CANCELLED)
    },
    **{(state, Move.DELETE): State.DELETED for state in State},
}


class Situation(NamedTuple):
    """What the rules need to know of the world around a task."""

    roster: Roster
    open_blockers: Sequence[str] = ()
    overlapping_task: str | None = None
    """A task that is under way and names some of the same files."""
    has_team_check: bool = False


def allows(task: Task, move: Move) -> bool:
    return (task.state, move) in MOVES


# Taking a task


def assign(task: Task, member: str, roster: Roster) -> Task:
    if task.state is State.WORKING and task.owner not in (None, member):
        raise Conflict(
            f"{task.owner} is working on task {task.id}.",
            f"Take the task back first, with `crewpost tasks release {task.id}`.",
        )
    assigned = _make(task, Move.ASSIGN, owner=member)
    if _is_only_reviewer(task, member, roster):
        raise _own_reviewer(task, member)
    return assigned


def is_open_to(task: Task, member: str, roster: Roster) -> bool:
    """Whether the member is one of those whom the task, or its review, is waiting for."""
    if member in task.rivals and (task.candidate or task.state is State.REVIEW):
        return False
    if task.state is State.REVIEW:
        return member != task.author and _fits(task.reviewer, member, roster)
    if task.state is not State.PENDING:
        return False
    if task.owner:
        return task.owner == member
    return _fits(task.group, member, roster) and not _is_only_reviewer(task, member, roster)


def claim(task: Task, new: Claim, situation: Situation, *, instead_of: str | None = None) -> Task:
    """With `instead_of`, the claimant stands in for the member whom the task is waiting for."""
    claimed = _make(task, Move.CLAIM, fence=task.fence + 1, last_claim=new)
    member = instead_of or new.member
    if not is_open_to(task, member, situation.roster):
        raise _not_open_to(task, member, situation.roster)
    if not new.supervised:
        _refuse_outside_a_run(task, new.member, situation)
    if task.state is State.REVIEW:
        if new.member == task.author:
            raise _not_open_to(task, new.member, situation.roster)
        return claimed
    _refuse_blocked(task, situation)
    if situation.overlapping_task:
        raise Conflict(
            f"Task {task.id} names files that task {situation.overlapping_task} is changing.",
            f"Wait until task {situation.overlapping_task} is finished.",
        )
    assignee = new.member if task.owner == new.member else None
    return claimed.replace(owner=new.member, assignee=assignee)


def renew(task: Task, member: str, fence: int | None, expires: float | None, now: float) -> Task:
    require_claim(task, member, fence)
    return task.replace(last_claim=(task.claim or Claim(member, now)).replace(expires=expires))


def require_claim(task: Task, member: str, fence: int | None) -> None:
    """Raises ClaimLost unless the member holds the task, under this fence if one is given."""
    remedy = f"Stop, and see `crewpost tasks show {task.id}`."
    if task.state is State.PENDING:
        raise ClaimLost(f"{member} does not hold task {task.id}: it is not claimed.", remedy)
    if task.state is State.WORKING and task.owner != member:
        raise ClaimLost(f"{member} does not hold task {task.id}: {task.owner} does.", remedy)
    if task.claimant != member:
        raise ClaimLost(*_describe(task))
    if fence is not None and fence != task.fence:
        raise ClaimLost(f"Task {task.id} was claimed anew after claim number {fence}.", remedy)
    if fence is None and task.claim and task.claim.supervised:
        raise ClaimLost(
            f"A run holds task {task.id} for {member}, and will check and finish it.",
            "A program finishes its task by exiting, and a model with its `finish_task` tool.",
        )


def release(task: Task, member: str, fence: int | None, roster: Roster) -> Task:
    """A member gives a task up. The lead and the user may also take one from its member."""
    released = _make(task, Move.RELEASE)
    is_assignee = task.state is State.PENDING and task.owner == member
    if not (roster.leads(member) or is_assignee):
        require_claim(task, member, fence)
    return released if released.state is State.REVIEW else released.replace(owner=None)


# Finishing a task


def complete(
    task: Task, member: str, result: str | None, situation: Situation, fence: int | None
) -> Task:
    """A member or the user says that a task is done."""
    _require_finisher(task, member, fence, situation)
    _refuse_outside_a_run(task, member, situation)
    return finish(task.replace(owner=member), result)


def finish(task: Task, result: str | None) -> Task:
    """A task in a shared folder is done, and has passed whatever check it has."""
    if task.work:
        raise _has_work(task)
    return _make(task, Move.COMPLETE, result=result, error=None, attempts=task.attempts + 1)


def fail(task: Task, member: str, reason: str, situation: Situation, fence: int | None) -> Task:
    """A member or the user gives up on a task for good."""
    _require_finisher(task, member, fence, situation)
    return _failed(task.replace(attempts=task.attempts + 1), reason)


def hand_in(task: Task, work: Work, now: float) -> Task:
    move = Move.SUBMIT if task.reviewer and not task.candidate else Move.ENQUEUE
    if task.state is not State.WORKING:
        raise _refusal(task, move)
    fresh = work.replace(attempt=task.fence, reviewed_by=None, accepted_by=None, queued_at=now)
    return _make(task, move, work=fresh, error=None)


def approve(task: Task, now: float) -> Task:
    if task.state is not State.REVIEWING or task.work is None:
        raise _refusal(task, Move.ENQUEUE)
    return _make(
        task, Move.ENQUEUE, work=task.work.replace(reviewed_by=task.claimant, queued_at=now)
    )


def accept(task: Task, by: str, now: float) -> Task:
    """The user has the work merged in spite of its check and its reviewer."""
    accepted = _make(task, Move.ACCEPT, error=None)
    if task.work is None:
        raise Conflict(
            f"Task {task.id} has no work on a branch, so there is nothing to merge.",
            f"To count the task as finished, run {_commands_to_finish(task)}.",
        )
    work = task.work.replace(accepted_by=by, queued_at=now)
    return accepted.replace(owner=task.author, work=work)


def begin_landing(task: Task, commit: str | None) -> Task:
    """The team's branch is about to move to a commit that holds the task's work."""
    if task.state is not State.QUEUED or task.work is None:
        raise _refusal(task, Move.MERGE)
    return task.replace(work=task.work.replace(landing=commit))


def merge(task: Task, commit: str | None) -> Task:
    """The work is on the team's branch. `commit` is None if the work changed no file."""
    # The last attempt of a failed task that the user has accepted is counted already.
    attempts = min(task.attempts + 1, task.max_attempts)
    merged = _make(task, Move.MERGE, error=None, attempts=attempts)
    assert task.work
    work = task.work.replace(merged_as=commit, landing=None, reserved=())
    return merged.replace(work=work, result=work.result)


def set_back(task: Task, outcome: Outcome, reason: str, *, files: Sequence[str] = ()) -> Task:
    """An attempt has not finished the task, which is tried again until a limit is reached.

    Only the task's own faults count against its attempts. `files` are those of a conflict.
    """
    if outcome in (Outcome.SENT_BACK, Outcome.CONFLICT) or task.state is State.QUEUED:
        returned = _make(task, Move.SEND_BACK, owner=task.assignee)
    else:
        returned = _make(task, Move.RELEASE, owner=task.assignee)
    work = task.work

    if returned.state is State.REVIEW and work:
        work = work.replace(failed_reviews=work.failed_reviews + outcome.costs_an_attempt)
        returned = returned.replace(owner=task.owner, work=work)
        if work.failed_reviews >= MOST_FAILED_REVIEWS:
            return _failed(returned, f"The reviewer came to no verdict. The last time: {reason}")
        return returned
    if outcome is Outcome.SENT_BACK and work:
        work = work.replace(rounds=work.rounds + 1, reserved=())
        is_last = work.rounds >= task.max_rounds
    elif outcome is Outcome.CONFLICT and work:
        work = work.replace(conflicts=work.conflicts + 1, reserved=tuple(files))
        is_last = work.conflicts >= MOST_CONFLICTS
    elif outcome.costs_an_attempt:
        returned = returned.replace(attempts=task.attempts + 1)
        is_last = returned.attempts >= task.max_attempts
    else:
        return returned
    returned = returned.replace(work=work, error=reason)
    return _failed(returned, reason) if is_last else returned


# Several candidates. `model.contest` decides among them.


def begin_contest(task: Task) -> Task:
    return _make(task, Move.COMPETE, owner=None, assignee=task.owner)


def end_contest(task: Task, now: float) -> Task:
    """The task's work is now that of one of its candidates."""
    assert task.work
    move = Move.SUBMIT if task.reviewer else Move.ENQUEUE
    return _make(task, move, work=task.work.replace(queued_at=now), error=None)


def lose_contest(task: Task, reason: str, best: Work | None) -> Task:
    """No candidate has passed. If the task has attempts left, each goes on from its own work."""
    counted = task.replace(attempts=task.attempts + 1, work=best, error=reason)
    if counted.attempts >= task.max_attempts:
        return _failed(counted, reason)
    return _make(counted, Move.SEND_BACK, owner=task.assignee, entries=_reopened_entries(task))


def _reopened_entries(task: Task) -> tuple[Candidate, ...]:
    if task.chosen:
        return task.entries
    return tuple(entry.replace(state=State.PENDING) for entry in task.entries)


# Changing one's mind


def retry(task: Task, advice: str = "") -> Task:
    """A failed or cancelled task goes back on the board, with all its attempts.

    With `advice`, the next attempt is told that, and also why the task failed.
    """
    work = task.work and task.work.replace(rounds=0, conflicts=0, failed_reviews=0)
    reopened = _make(task, Move.RETRY, owner=None, attempts=0, error=None, cancelled_with=None)
    entries = _reopened_entries(task)
    if not advice:
        return reopened.replace(work=work, entries=entries)
    if not task.chosen:
        entries = tuple(each.replace(error=_joined(advice, each.error)) for each in entries)
    error, feedback = _joined(advice, task.error), (*task.feedback, advice)
    return reopened.replace(work=work, entries=entries, error=error, feedback=feedback)


def _joined(advice: str, failure: str | None) -> str:
    return f"{advice}\n\n{failure}" if failure else advice


def hand_back(task: Task, reason: str) -> Task:
    """The user returns work that is not merged yet. That costs neither an attempt nor a round."""
    if task.state not in HANDED_IN or task.work is None:
        raise _refusal(task, Move.SEND_BACK)
    work = task.work.replace(reserved=(), reviewed_by=None, accepted_by=None)
    returned = _make(task, Move.SEND_BACK, owner=task.assignee, work=work, error=reason)
    return returned.replace(feedback=(*task.feedback, reason))


def require_merged(task: Task) -> None:
    """Only merged work can be taken off the team's branch."""
    if task.state is State.DONE:
        raise Conflict(
            f"Task {task.id} was not done in a worktree, so it has no commit that could be undone.",
            "Add a new task for further work.",
        )
    if not allows(task, Move.REJECT):
        raise _refusal(task, Move.REJECT)


def reject(task: Task, revert: str, reason: str, by: str) -> Task:
    """The team's branch is about to move to `revert`, which no longer has the task's work."""
    rejected = _make(task, Move.REJECT, error=reason)
    assert task.work
    return rejected.replace(work=task.work.replace(landing=revert, rejected_by=by))


def end_rejection(task: Task, *, is_reverted: bool) -> Task:
    """The task starts anew if its work has left the team's branch, and is merged if it has not."""
    if task.state is not State.REJECTED or task.work is None:
        raise _refusal(task, Move.REJECT)
    if not is_reverted:
        work = task.work.replace(landing=None, rejected_by=None)
        return _make(task, Move.MERGE, error=None, work=work)
    reopened = _make(task, Move.SEND_BACK, owner=None, attempts=0, result=None)
    feedback = (*task.feedback, task.error) if task.error else task.feedback
    return reopened.replace(work=None, last_claim=None, entries=(), chosen=0, feedback=feedback)


def postpone(task: Task) -> Task:
    """The task goes back on the board with its work, since a task that it needs was rejected."""
    work = task.work and task.work.replace(reserved=())
    entries = _reopened_entries(task)
    return _make(task, Move.POSTPONE, owner=task.assignee, work=work, entries=entries)


def cancel(task: Task, *, because_of: str | None = None) -> Task:
    """The task is no longer wanted. Any work stays on its branch."""
    work = task.work and task.work.replace(reserved=())
    return _make(task, Move.CANCEL, owner=CANCELLED_OWNER, work=work, cancelled_with=because_of)


def delete(task: Task) -> Task:
    return _make(task, Move.DELETE)


def refuse_unfinishable(task: Task, roster: Roster, *, more_may_join: bool) -> None:
    """Refuses a new task that no two members could write and review."""
    if task.reviewer is None:
        return
    if task.group in roster.members or not more_may_join:
        workers = [name for name in roster.members if name != roster.lead or name == task.group]
        authors = [name for name in workers if _fits(task.group, name, roster)]
        if task.group is None:
            authors = [name for name in authors if not roster.stated_role(name)]
        if authors and all(_is_only_reviewer(task, name, roster) for name in authors):
            raise BadInput(
                f"Only {authors[0]} could do this task, and {authors[0]} is also its reviewer.",
                "Name another reviewer, or let another member do the task.",
            )


# Edits of the task's file

_MOVE_TO = {
    State.PENDING: Move.RELEASE,
    State.WORKING: Move.CLAIM,
    State.DONE: Move.COMPLETE,
    State.FAILED: Move.FAIL,
    State.CANCELLED: Move.CANCEL,
    State.DELETED: Move.DELETE,
}
_SHOWN_AS = {
    **dict.fromkeys(UNDER_WAY - {State.WORKING} | {State.REJECTED}, State.WORKING),
    State.MERGED: State.DONE,
}
_STATE_OF_STATUS: dict[str, State] = {
    Status.PENDING: State.PENDING,
    Status.IN_PROGRESS: State.WORKING,
    Status.COMPLETED: State.DONE,
    Status.DELETED: State.DELETED,
}
_STATE_OF_MARK: dict[str | None, State] = {
    FAILED_OWNER: State.FAILED,
    CANCELLED_OWNER: State.CANCELLED,
}


def follow_file(task: Task, status: str) -> Task:
    """Makes the move that the task's file shows, unless the rules forbid that move.

    `task` has the ledger's state and the file's owner. Claude Code, or anyone, may edit the file.
    """
    shown = _STATE_OF_STATUS.get(status, State.UNREADABLE)
    if shown is State.PENDING:
        shown = _STATE_OF_MARK.get(task.owner, shown)
    if shown is task.state:
        return task
    if shown is State.UNREADABLE or task.state in (State.UNREADABLE, State.DELETED):
        return task if task.state in _SHOWN_AS else task.replace(state=shown)

    if shown is not _SHOWN_AS.get(task.state) and not _is_being_merged(task):
        state = MOVES.get((task.state, Move.REOPEN), task.state)
        moved = MOVES.get((state, _MOVE_TO[shown]))
        if moved is State.DONE and not _may_be_completed_in_its_file(task):
            moved = None
        if moved and moved not in _SHOWN_AS:
            is_marked = moved in _STATE_OF_MARK.values()
            return task.replace(state=moved, owner=task.owner if is_marked else task.member)
    return task.replace(owner=_owner_by_the_ledger(task))


def _may_be_completed_in_its_file(task: Task) -> bool:
    if task.work or (task.claim and task.claim.is_judged):
        return False
    is_lead = task.owner in (None, names.LEAD, names.HUMAN)
    return is_lead or not task.needs_a_run


def _owner_by_the_ledger(task: Task) -> str | None:
    if task.state is State.WORKING and task.last_claim:
        return task.last_claim.member
    if task.state in _SHOWN_AS:
        return task.author
    marks = {state: mark for mark, state in _STATE_OF_MARK.items()}
    return marks.get(task.state)


# Shared rules


def _make(task: Task, move: Move, **changes: object) -> Task:
    if not allows(task, move):
        raise _refusal(task, move)
    if _is_being_merged(task) and move is not Move.MERGE:
        raise Conflict(
            f"Task {task.id} is being merged right now, so it cannot be {move}.",
            "If no run is going on, run the team to finish the merge.",
        )
    return task.replace(state=MOVES[task.state, move], **changes)


def _is_being_merged(task: Task) -> bool:
    return task.state is State.QUEUED and task.work is not None and bool(task.work.landing)


def _failed(task: Task, reason: str) -> Task:
    work = task.work and task.work.replace(reserved=())
    return _make(task, Move.FAIL, owner=FAILED_OWNER, error=reason, work=work)


def _fits(name_or_role: str | None, member: str, roster: Roster) -> bool:
    return name_or_role is None or roster.is_called(member, name_or_role)


def _is_only_reviewer(task: Task, member: str, roster: Roster) -> bool:
    """If such a member wrote the task, nobody would be left to review it."""
    if task.reviewer is None or not _fits(task.reviewer, member, roster):
        return False
    others = (name for name in roster.members if name != member and name not in task.rivals)
    return not any(_fits(task.reviewer, name, roster) for name in others)


def _require_finisher(task: Task, member: str, fence: int | None, situation: Situation) -> None:
    """The claimant may finish a task. If there is none, its assignee, the lead or the user may."""
    if task.state is State.PENDING and fence is None:
        # A lead whose own claim has lapsed must not finish the task on its authority.
        has_lapsed = task.last_claim is not None and task.last_claim.member == member
        leads = situation.roster.leads(member) and not has_lapsed
        if task.owner == member or (task.owner is None and leads):
            _refuse_blocked(task, situation)
            _refuse_outside_a_run(task, member, situation)
            return
    if task.state is State.WORKING and member == names.HUMAN and task.owner != member:
        raise ClaimLost(*_describe(task))
    require_claim(task, member, fence)


def _refuse_blocked(task: Task, situation: Situation) -> None:
    if situation.open_blockers:
        raise Conflict(
            f"Task {task.id} waits for task {', '.join(situation.open_blockers)}.",
            "Finish the tasks that it waits for first.",
        )


def _refuse_outside_a_run(task: Task, member: str, situation: Situation) -> None:
    """Only a run checks, reviews and merges. The lead and the user may vouch for their own work."""
    if task.work:
        raise _has_work(task)
    if task.claim and task.claim.is_judged:
        raise Conflict(
            f"A run holds task {task.id}, and will check and finish it.", "Leave it to the run."
        )
    if situation.roster.leads(member):
        return
    remedy = "Leave the task to a member of the run, or to the user."
    if task.reviewer:
        raise Conflict(f"Task {task.id} needs a review, which only a run arranges.", remedy)
    if task.check or situation.has_team_check:
        raise Conflict(f"Task {task.id} has a check, which only a run carries out.", remedy)


# Refusals


def _refusal(task: Task, move: Move) -> Conflict:
    fact, remedy = _describe(task)
    if task.state is State.CANCELLED and move is Move.CANCEL:
        return Conflict(f"Task {task.id} is cancelled already.", remedy)
    return Conflict(f"{fact.removesuffix('.')}, so it cannot be {move}.", remedy)


def _describe(task: Task) -> tuple[str, str]:
    """Where the task stands, and what can be done from there."""
    retry_it = f"`crewpost tasks retry {task.id}`"
    accept_it = f"To merge its work as it is, run `crewpost tasks accept {task.id}`."
    match task.state:
        case State.PENDING:
            fact, remedy = "is waiting to be done", f"See `crewpost tasks show {task.id}`."
        case State.WORKING:
            fact = f"is owned by {task.owner}"
            remedy = (
                f"The user or the lead can take it back with `crewpost tasks release {task.id}`, "
                f"or drop it with `crewpost tasks cancel {task.id}`."
            )
        case State.COMPETING:
            fact, remedy = "is being tried by several members", "A run chooses among their work."
        case State.REVIEW:
            fact, remedy = f"waits for a review by {task.reviewer}", accept_it
        case State.REVIEWING:
            fact, remedy = f"is being reviewed by {task.claimant}", accept_it
        case State.QUEUED:
            fact, remedy = "waits in the merge queue", f"A run checks and merges it. {accept_it}"
        case State.MERGED:
            fact = "is completed"
            remedy = f"To have it done again, run `crewpost tasks reject {task.id} --reason TEXT`."
        case State.REJECTED:
            fact, remedy = "is being taken off the team's branch", "The next run finishes that."
        case State.DONE:
            fact, remedy = "is completed", "Add a new task for further work."
        case State.FAILED if task.work:
            fact, remedy = "has failed", f"To try again, run {retry_it}. {accept_it}"
        case State.FAILED:
            fact, remedy = "has failed", f"To reopen it, run {retry_it}."
        case State.CANCELLED:
            fact, remedy = "was cancelled", f"To reopen it, run {retry_it}."
        case State.DELETED:
            fact, remedy = "was deleted", "See `crewpost tasks list`."
        case State.UNREADABLE:
            fact, remedy = f"has the status {task.status!r}", "Fix its file, or delete the task."
    return f"Task {task.id} {fact}.", remedy


def _has_work(task: Task) -> Conflict:
    assert task.work
    return Conflict(
        f"Task {task.id} has work on the branch {task.work.branch}, which is not merged.",
        f"A run goes on with that work. To merge it as it is, run `crewpost tasks accept "
        f"{task.id}`. To drop the task, run `crewpost tasks cancel {task.id}`.",
    )


def _not_open_to(task: Task, member: str, roster: Roster) -> Conflict:
    if task.state is State.REVIEW:
        return Conflict(*_describe(task))
    if member in task.rivals and task.candidate:
        return Conflict(f"{member} has tried task {task.id} already.", "Claim another task.")
    if task.owner:
        return Conflict(f"Task {task.id} is owned by {task.owner}.", "Claim another task.")
    if _is_only_reviewer(task, member, roster):
        return _own_reviewer(task, member)
    return Conflict(
        f"Task {task.id} is for {task.group}.",
        f"To change that, run `crewpost tasks assign {task.id} {member}`.",
    )


def _own_reviewer(task: Task, member: str) -> Conflict:
    return Conflict(
        f"{member} is the reviewer of task {task.id}, and so cannot also be its author.",
        "Leave the task to another member.",
    )


def _commands_to_finish(task: Task) -> str:
    done = f"`crewpost tasks done {task.id}`"
    return f"`crewpost tasks retry {task.id}` and then {done}" if task.failed else done
