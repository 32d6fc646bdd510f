"""Builds the report of each task from the board, the attempts, the log and git."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import structs

from crewpost.model import graph, usage
from crewpost.model.attempt import Attempt, Outcome
from crewpost.model.events.tasks import TaskChecked
from crewpost.model.plaintext import both_ends, brief
from crewpost.model.task import State, Task
from crewpost.report import commits
from crewpost.report.changes import Changes
from crewpost.report.commits import CommitRange, FileStat
from crewpost.report.logged import Logged
from crewpost.report.model import (
    AttemptReport,
    CandidateReport,
    CheckReport,
    Denial,
    Rejection,
    TaskReport,
)
from crewpost.report.redaction import Redactor
from crewpost.team.team import Team

TEXT_LENGTH = 4_000
_SUBJECT_LENGTH = 200
_FAILED_OUTPUT_LENGTH = 2_000
_PASSED_OUTPUT_LENGTH = 300


class TaskReporter:
    """Reads what all tasks need at once, so that a task costs no call of git."""

    def __init__(
        self, team: Team, logged: Logged, changes: Changes | None, redactor: Redactor
    ) -> None:
        self._ledger = team.store.ledger
        self._logged = logged
        self._changes = changes
        self._redactor = redactor
        self._outputs: dict[str, str] = {}
        self._attempts: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self._ledger.attempts.all():
            self._attempts[attempt.task].append(attempt)
        self.denials: dict[str | None, list[Denial]] = defaultdict(list)
        for denial in logged.denials():
            self.denials[denial.task].append(self._cleaned(denial))

    def report(self, tasks: Sequence[Task], board: Mapping[str, Task]) -> list[TaskReport]:
        ranges: dict[str, CommitRange] = {}
        stats: dict[CommitRange, list[FileStat]] = {}
        if self._changes:
            git = self._changes.repository.git
            for task in tasks:
                if change := self._changes.task_range(task, self._attempts[task.id]):
                    ranges[task.id] = change
            ranges = commits.resolve(git, ranges)
            stats = commits.file_stats(git, set(ranges.values()))
        files = {task_id: self._redactor.files(stats[change]) for task_id, change in ranges.items()}
        return [self._task(t, board, ranges.get(t.id), files.get(t.id, [])) for t in tasks]

    def text(self, text: str | None) -> str:
        # Cutting first could leave half of a secret, which would no longer be recognised.
        return both_ends(self._redactor.text(text), TEXT_LENGTH).strip() if text else ""

    def _task(
        self,
        task: Task,
        board: Mapping[str, Task],
        change: CommitRange | None,
        files: list[FileStat],
    ) -> TaskReport:
        work = task.work
        attempts = [self._attempt(attempt) for attempt in self._attempts[task.id]]
        # The run has taken its own secrets out of the work's copy of the result.
        result = work.result if work and work.result else task.result
        is_pending = task.state is State.PENDING
        return TaskReport(
            id=task.id,
            key=self._redactor.text(task.key) if task.key else None,
            subject=brief(self._redactor.text(task.subject), _SUBJECT_LENGTH),
            state=task.state,
            standing=_standing(task, board),
            author=task.author,
            result=self.text(result),
            reason="" if task.completed else self.text(task.error),
            waits_for=graph.open_blockers(task, board.get) if is_pending else [],
            accepted_by=work.accepted_by if work else None,
            commit=work.merged_as if work else None,
            branch=work.branch if work and change and not task.completed else None,
            change=change,
            files=files,
            remarks=[self.text(remark) for remark in work.remarks] if work else [],
            check=_check_of_current_work(task, attempts),
            attempts=attempts,
            candidates=_candidates(task),
            rejections=[
                Rejection(commit=event.commit, reason=self.text(event.reason))
                for event in self._logged.rejections[task.id]
            ],
            denials=self.denials[task.id],
            usage=usage.as_json(usage.total(each.usage for each in self._attempts[task.id])),
        )

    def _attempt(self, attempt: Attempt) -> AttemptReport:
        words = (attempt.report or attempt.reason) if attempt.is_review else attempt.reason
        checked = _deciding_check(attempt, self._logged.checks[attempt.task])
        return AttemptReport(
            number=attempt.number,
            member=attempt.member,
            is_review=attempt.is_review,
            candidate=attempt.candidate or None,
            outcome=attempt.outcome,
            seconds=None if attempt.ended is None else round(attempt.ended - attempt.started, 3),
            usage=usage.as_json(attempt.usage),
            words=self.text(words),
            check=self._check(checked) if checked else None,
        )

    def _check(self, checked: TaskChecked) -> CheckReport:
        if checked.check not in self._outputs:
            run = self._ledger.attempts.check(checked.check)
            length = _FAILED_OUTPUT_LENGTH if checked.failure else _PASSED_OUTPUT_LENGTH
            self._outputs[checked.check] = self._redactor.end_of(run.output if run else "", length)
        return CheckReport(
            command=self.text(checked.command),
            failure=checked.failure,
            seconds=checked.seconds,
            batch=checked.batch,
            flaky=checked.flaky,
            output=self._outputs[checked.check],
        )

    def _cleaned(self, denial: Denial) -> Denial:
        rules = [self._redactor.text(rule) for rule in denial.rules]
        return structs.replace(
            denial,
            subject=self.text(denial.subject),
            reason=self.text(denial.reason),
            # A rule with a gap would not allow the call.
            rules=rules if rules == denial.rules else [],
        )


def _standing(task: Task, board: Mapping[str, Task]) -> str:
    if task.completed or task.state is State.UNREADABLE:
        return task.state.value
    return graph.standing(task, board.get)


def _deciding_check(attempt: Attempt, checks: Sequence[TaskChecked]) -> TaskChecked | None:
    """A batch may have failed for another task's fault, which says nothing about this work."""
    has_failed = attempt.outcome is Outcome.CHECK_FAILED
    own = [each for each in checks if each.attempt == attempt.number]
    deciding = [each for each in own if bool(each.failure) == has_failed]
    if not deciding:
        return None
    return deciding[-1].replace(flaky=any(each.flaky for each in own))


def _check_of_current_work(task: Task, attempts: Sequence[AttemptReport]) -> CheckReport | None:
    if task.work and task.work.attempt and not task.failed and task.state is not State.PENDING:
        return next((each.check for each in attempts if each.number == task.work.attempt), None)
    tries = [each for each in attempts if not each.is_review]
    return tries[-1].check if tries and tries[-1].outcome is not Outcome.REJECTED else None


def _candidates(task: Task) -> list[CandidateReport]:
    described = task.to_json()["candidates"] if task.entries else []
    return [
        CandidateReport(
            number=each["number"],
            member=each["member"],
            state=each["state"],
            chosen=each["chosen"],
            changed_lines=each["changedLines"],
            branch=None if each["chosen"] else each["branch"],
        )
        for each in described
    ]
