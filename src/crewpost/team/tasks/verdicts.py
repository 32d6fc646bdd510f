"""How a run's verdict on an attempt changes its task, and what the log and the lead are told."""

from collections.abc import Sequence

from crewpost.model import contest, lifecycle, names
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.events.base import Event
from crewpost.model.plaintext import excerpt
from crewpost.model.task import Task
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks.transitions import SHOWN_LENGTH, Transition, event_about

_NO_REMARK = ("", "approved", "lgtm", "looks good")


def completion(
    mail: Mail, task: Task, outcome: Outcome, *earlier: Event, is_lead_told: bool = False
) -> Transition:
    """`task` has just been completed. With `is_lead_told`, the lead has had its result by mail."""
    author = task.author or names.SYSTEM
    shown = excerpt(task.result or "", SHOWN_LENGTH)
    event = event_about(task, events.TaskCompleted, author, result=shown)
    news = None if is_lead_told else task.result
    if task.work and task.work.remarks:
        news = "\n".join([news or "", *task.work.remarks]).strip()
    notice = mail.idle_notice(author, task.id, result=news)
    return Transition(task, [*earlier, event], [notice], outcome, report=task.result)


def with_reviewers_remarks(approved: Task, words: str) -> Task:
    """Keeps what a reviewer said along with its approval, unless that is only the approval."""
    lines = [line for line in words.splitlines() if line.strip(" .!*").lower() not in _NO_REMARK]
    if not (lines and approved.work):
        return approved
    said = excerpt("\n".join(lines), SHOWN_LENGTH)
    remark = f"{approved.work.reviewed_by} approved the work, and remarked: {said}"
    return approved.replace(work=approved.work.replace(remarks=(*approved.work.remarks, remark)))


def setback(
    mail: Mail, before: Task, outcome: Outcome, reason: str, files: Sequence[str] = ()
) -> Transition:
    task = lifecycle.set_back(before, outcome, reason, files=files)
    member = before.claimant or before.author or names.SYSTEM
    shown = excerpt(reason, SHOWN_LENGTH)
    if task.failed and task.candidate:
        details = {"candidate": task.candidate, "reason": shown}
        event = event_about(task, events.CandidateEnded, member, **details)
        return Transition(task, [event], outcome=outcome, reason=reason)
    if task.failed:
        event = event_about(task, events.TaskFailed, member, attempts=task.attempts, reason=shown)
    elif task.attempts > before.attempts:
        kind = events.TaskAttemptFailed
        event = event_about(task, kind, member, attempts=task.attempts, reason=shown)
    elif outcome is Outcome.SENT_BACK:
        event = event_about(task, events.TaskPassed, member, to=before.author, reason=shown)
    elif outcome is Outcome.CONFLICT:
        event = event_about(task, events.TaskConflicted, member, files=list(files), reason=shown)
    else:
        event = event_about(task, events.TaskReleased, names.SYSTEM, owner=member, reason=shown)

    is_failure = task.failed or task.attempts > before.attempts
    messages = [mail.idle_notice(member, task.id, failure=reason)] if is_failure else []
    return Transition(task, [event], messages, outcome, reason=reason)


def contest_decided(mail: Mail, before: Task, now: float) -> Transition:
    task = contest.decide(before, now)
    if task.chosen and task.reviewer:
        details = {"to": task.reviewer, "reason": None}
        return Transition(task, [event_about(task, events.TaskPassed, names.SYSTEM, **details)])
    if task.chosen:
        queued = event_about(task, events.TaskQueued, names.SYSTEM)
        return Transition(task, [choice(task, names.SYSTEM), queued])
    reason, member = task.error or "", task.author or names.SYSTEM
    kind = events.TaskFailed if task.failed else events.TaskAttemptFailed
    shown = excerpt(reason, SHOWN_LENGTH)
    event = event_about(task, kind, member, attempts=task.attempts, reason=shown)
    notices = [mail.idle_notice(member, task.id, failure=reason)] if task.failed else []
    return Transition(task, [event], notices)


def choice(task: Task, by: str) -> Event:
    return event_about(task, events.CandidateChosen, by, candidate=task.chosen, author=task.author)
