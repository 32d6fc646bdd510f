"""The moves that a run makes for its members.

Each method takes the task as its claim returned it, and raises ClaimLost if that claim has ended.
"""

from collections.abc import Callable

from crewpost.errors import Conflict
from crewpost.model import contest, lifecycle, names
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.events.base import Event
from crewpost.model.task import Claim, State, Task, Work
from crewpost.store.contract import Store
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks import verdicts
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.claims import Claims
from crewpost.team.tasks.transitions import Transition, event_about

_ENDINGS = (State.DONE, State.FAILED, State.CANCELLED)


class SupervisedTasks:
    """A task's way from a run's claim to its hand-in and its review."""

    def __init__(self, store: Store, board: Board, claims: Claims, mail: Mail) -> None:
        self._ledger = store.ledger
        self._board = board
        self._claims = claims
        self._mail = mail

    def claim(self, member: str, task: Task, *, instead_of: str, is_judged: bool) -> Task:
        claim = Claim(member, self._ledger.now(), supervised=True, is_judged=is_judged)
        return self._claims.take(task, claim, instead_of=instead_of)

    def confirm(self, task: Task) -> None:
        _require_claim(self._board.get(task), task)

    def note_work(self, task: Task, work: Work | None) -> None:
        self._change(task, lambda current: Transition(current.replace(work=work)))

    def finish(self, task: Task, result: str, *, is_lead_told: bool) -> None:
        """Completes a task that was done in a shared folder."""

        def decide(current: Task) -> Transition:
            done = lifecycle.finish(current, result)
            return verdicts.completion(self._mail, done, Outcome.DONE, is_lead_told=is_lead_told)

        self._change(task, decide)

    def hand_in(self, task: Task, work: Work, report: str) -> None:
        """Passes a task that was done in a worktree to its reviewer, or to the merge queue."""

        def decide(current: Task) -> Transition:
            passed = lifecycle.hand_in(current, work, self._ledger.now())
            if number := passed.candidate:
                event = event_about(passed, events.CandidateEnded, work.author, candidate=number)
            elif passed.state is State.REVIEW:
                details = {"to": passed.reviewer, "reason": None}
                event = event_about(passed, events.TaskPassed, work.author, **details)
            else:
                event = event_about(passed, events.TaskQueued, work.author)
            return Transition(passed, [event], outcome=Outcome.HANDED_IN, report=report)

        self._change(task, decide)

    def decide_contest(self, task: Task) -> None:
        """Ends the round of a task's candidates, unless one of them has changed meanwhile."""

        def decide(current: Task) -> Transition:
            if current.state is not State.COMPETING or current.entries != task.entries:
                raise Conflict(f"The candidates of task {task.id} have changed.")
            return verdicts.contest_decided(self._mail, current, self._ledger.now())

        self._board.change(task, decide)

    def approve(self, task: Task, remarks: str, candidate: int = 0) -> None:
        """`candidate` is the reviewer's choice, if the task has several."""

        def decide(current: Task) -> Transition:
            queued = lifecycle.approve(contest.choose(current, candidate), self._ledger.now())
            queued = verdicts.with_reviewers_remarks(queued, remarks)
            reviewed = _review_events(current, queued, approved=True, feedback=remarks or None)
            entered = event_about(queued, events.TaskQueued, current.claimant or names.SYSTEM)
            return Transition(
                queued, [*reviewed, entered], outcome=Outcome.APPROVED, report=remarks
            )

        self._change(task, decide)

    def send_back(self, task: Task, feedback: str, candidate: int = 0) -> None:
        def decide(current: Task) -> Transition:
            chosen = contest.choose(current, candidate)
            reviewed = _review_events(current, chosen, approved=False, feedback=feedback)
            reason = f"{current.claimant} reviewed the work, and sent it back: {feedback}"
            transition = verdicts.setback(self._mail, chosen, Outcome.SENT_BACK, reason)
            return transition._replace(events=[*reviewed, *transition.events], report=feedback)

        self._change(task, decide)

    def set_back(self, task: Task, outcome: Outcome, reason: str, work: Work | None) -> None:
        """Ends an attempt or a review that has not finished the task. `work` is what is left."""

        def decide(current: Task) -> Transition:
            return verdicts.setback(self._mail, current.replace(work=work), outcome, reason)

        self._change(task, decide)

    def recover(self, task: Task) -> None:
        """Ends a claim that a killed run left. An ending that reached only the ledger is kept."""
        saved = self._ledger.tasks.get(task.id)
        if saved and saved.fence == task.fence and saved.state in _ENDINGS:
            self._board.change(
                task, lambda current: Transition(saved.replace(record=current.record))
            )
        else:
            self.set_back(task, Outcome.CUT_SHORT, "the last run was cut short", task.work)

    def note_rescue(self, task_id: str, attempt: int, branch: str) -> None:
        """Records the branch to which a killed attempt's work was saved."""

        def decide(current: Task) -> Transition:
            for part in contest.parts(current):
                if part.work and part.claim and part.fence == attempt:
                    return Transition(part.replace(work=part.work.replace(branch=branch)))
            return Transition(current)

        self._board.change(task_id, decide)

    def _change(self, task: Task, decide: Callable[[Task], Transition]) -> None:
        def fenced(current: Task) -> Transition:
            _require_claim(current, task)
            return decide(current)

        self._board.change(task, fenced)


def _require_claim(current: Task, as_claimed: Task) -> None:
    lifecycle.require_claim(current, as_claimed.claimant or "", as_claimed.fence)


def _review_events(
    before: Task, after: Task, *, approved: bool, feedback: str | None
) -> list[Event]:
    reviewer = before.claimant or names.SYSTEM
    verdict = events.TaskReviewed(
        actor=reviewer, ref=after.id, approved=approved, feedback=feedback
    )
    return (
        [verdicts.choice(after, reviewer), verdict] if contest.awaits_choice(before) else [verdict]
    )
