"""The record of each attempt at a task: how it ended, what it used, its steps and its checks."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from crewpost.model import contest, usage
from crewpost.model.attempt import Attempt, CheckRun, Outcome
from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
from crewpost.model.events.tasks import TaskChecked
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt
from crewpost.model.task import HANDED_IN, State, Task
from crewpost.model.usage import Usage
from crewpost.store.ledger import Ledger
from crewpost.team.tasks.transitions import Transition


class WholeAttempt(NamedTuple):
    """An attempt with its transcript and its check runs."""

    attempt: Attempt
    steps: list[LogEntry]
    checks: list[CheckRun]

    def to_json(self) -> Record:
        return self.attempt.to_json() | {
            "steps": [step.to_json() for step in self.steps],
            "checks": [check.to_json() for check in self.checks],
        }


class Attempts:
    """Reads and keeps the attempts of a team's tasks."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._store = ledger.attempts

    def of(self, task_id: str) -> list[Attempt]:
        """The task's attempts and reviews, oldest first."""
        return self._store.of_task(task_id)

    def all(self) -> list[Attempt]:
        """By task, and each task's oldest first."""
        return self._store.all()

    def whole(self, task_id: str) -> list[WholeAttempt]:
        """The task's attempts and reviews, each with its steps and the checks that judged it."""
        attempts = {each.number: WholeAttempt(each, [], []) for each in self.of(task_id)}
        for entry in self._ledger.events.about(task_id):
            attempt = attempts.get(entry.data.get("attempt") or 0)
            if attempt and entry.is_a(MemberSaid, ToolCalled, ToolReturned):
                attempt.steps.append(entry)
            elif attempt and (checked := entry.read(TaskChecked)):
                run = self._store.check(checked.check)
                if run:
                    attempt.checks.append(run)
        return list(attempts.values())

    def check(self, check_id: str) -> CheckRun | None:
        """None once `cleanup` has deleted it."""
        return self._store.check(check_id)

    def usage_of(self, task_id: str) -> Usage | None:
        return usage.total(attempt.usage for attempt in self.of(task_id))

    def usage_by_task(self) -> dict[str, Usage]:
        totals: dict[str, Usage] = {}
        for attempt in self._store.all():
            if attempt.usage:
                totals[attempt.task] = totals.get(attempt.task, Usage()).plus(attempt.usage)
        return totals

    def flaky_checks(self, *, after: int = 0) -> dict[str, str]:
        """For each task, the check that failed and then passed on the same files."""
        entries = self._ledger.events.after(after, [TaskChecked.type_name()])
        checked = (entry.read(TaskChecked) for entry in entries)
        return {str(event.ref): event.command for event in checked if event and event.flaky}

    def passed_check(self, task: Task) -> str | None:
        """The check that last judged the work which was handed in, if the work passed it."""
        number = task.work.attempt if task.work else None
        events = (entry.read(TaskChecked) for entry in self._ledger.events.about(task.id))
        runs = [event for event in events if event and event.attempt == number]
        return runs[-1].command if runs and runs[-1].failure is None else None

    def last_review(self, task_id: str) -> Attempt | None:
        """The latest review that came to a verdict, unless the task has started anew since."""
        attempts = self.of(task_id)
        verdicts = (Outcome.APPROVED, Outcome.SENT_BACK)
        for before, attempt in reversed(list(pairwise(attempts))):
            if Outcome.REJECTED in (before.outcome, attempt.outcome):
                break
            if attempt.is_review and attempt.outcome in verdicts:
                return attempt
        return None

    def update(self, task: Task, change: Callable[[Attempt], Attempt]) -> None:
        """Changes the attempt that the task's claim began."""

        def store() -> None:
            if attempt := self._store.get(task.id, task.fence):
                self._store.put([change(attempt)])

        self._ledger.retrying(store)

    def record_check(
        self, run: CheckRun, judged: Sequence[tuple[str, int]], actor: str, *, flaky: bool = False
    ) -> None:
        """`judged` has the id and the attempt number of each task whose work was checked."""
        events = [
            TaskChecked(
                actor=actor,
                ref=task_id,
                check=run.id,
                attempt=number,
                command=run.command,
                failure=run.failure,
                seconds=run.seconds,
                batch=len(judged),
                flaky=flaky,
            )
            for task_id, number in judged
        ]
        with self._ledger.transaction(durable=False):
            self._store.put_check(run)
            self._ledger.record(*events)

    def changed_by(self, before: Task, transition: Transition) -> list[Attempt]:
        """The attempts that a change to a task begins, ends or passes judgement on."""
        after, now = transition.task, self._ledger.now()
        claims_before, claims_after = _claims_of(before), _claims_of(after)
        ended = claims_before.keys() - claims_after.keys()
        if after.fence != before.fence and not after.entries:
            # An edit of the task's file may have ended the last claim unnoticed.
            ended.add(before.fence)
        changed = []
        for attempt in self._stored(before.id, ended):
            if attempt.outcome is None:
                report = excerpt(transition.report) if transition.report else None
                outcome, reason = transition.outcome, transition.reason
                changed.append(
                    attempt.replace(ended=now, outcome=outcome, report=report, reason=reason)
                )

        judged = _awaiting_verdict(before) - _awaiting_verdict(after)
        for attempt in self._stored(before.id, judged):
            if attempt.outcome not in (Outcome.HANDED_IN, Outcome.MERGED):
                continue  # The user has accepted the work, and the attempt still failed.
            if after.chosen and attempt.candidate not in (0, after.chosen):
                changed.append(attempt.replace(outcome=Outcome.NOT_CHOSEN))
            else:
                changed.append(
                    attempt.replace(outcome=transition.outcome, reason=transition.reason)
                )

        for number in claims_after.keys() - claims_before.keys():
            part = claims_after[number]
            if part.claimant and number > before.fence:
                begun = Attempt(task=after.id, number=number, member=part.claimant, started=now)
                is_review = part.state is State.REVIEWING
                changed.append(begun.replace(is_review=is_review, candidate=part.candidate))
        return changed

    def _stored(self, task_id: str, numbers: Iterable[int]) -> list[Attempt]:
        found = (self._store.get(task_id, number) for number in numbers if number)
        return [attempt for attempt in found if attempt]


def _claims_of(task: Task) -> dict[int, Task]:
    """The task or its candidates, where a claim stands, by the number of the attempt."""
    return {part.fence: part for part in contest.parts(task) if part.claim}


def _awaiting_verdict(task: Task) -> set[int]:
    """The numbers of the attempts whose work has been handed in, and has not had the last word."""
    waiting = [task.work] if task.state in HANDED_IN or task.state is State.REJECTED else []
    if task.state is State.COMPETING or contest.awaits_choice(task):
        waiting += [task.entries[number - 1].work for number in contest.finalists(task)]
    return {work.attempt for work in waiting if work}
