"""Builds a team's report. It reads the team and its repository, and changes neither."""

from collections import Counter
from collections.abc import Collection

from crewpost.model import stamps, usage
from crewpost.model.causes import Cause
from crewpost.model.records import PullRequestRecord
from crewpost.model.task import Task
from crewpost.report import commits
from crewpost.report.attention import Advisor
from crewpost.report.changes import Changes, folder_of
from crewpost.report.logged import Logged
from crewpost.report.model import BranchReport, MemberReport, QueueReport, Report
from crewpost.report.redaction import Redactor
from crewpost.report.tasks import TaskReporter
from crewpost.team import status
from crewpost.team.team import Team


def build(team: Team, changes: Changes | None) -> Report:
    """`changes` comes from `Changes.find`, and is None for a team without a branch."""
    redactor = changes.redactor if changes else Redactor(None, folder_of(team))
    logged = Logged(team.store.ledger)
    reporter = TaskReporter(team, logged, changes, redactor)
    board = team.tasks.by_id()
    tasks = reporter.report(_shown(team, board.values()), board)
    ending = status.last_run_outcome(team) or {}
    queue = team.merge_queue.status(board)
    waiting = [entry["id"] for entry in queue["entries"]]
    pause = ending["reason"] if ending.get("cause") is Cause.QUEUE_PAUSED else queue["paused"]
    pull_requests = team.store.ledger.records.all(PullRequestRecord).values()
    report = Report(
        team=team.name,
        time=stamps.iso(team.now()),
        running=bool(team.hosts.running()),
        stopped=reporter.text(ending.get("reason")) or None,
        stop_cause=ending.get("cause"),
        counts=dict(Counter(task.standing for task in tasks)),
        usage=usage.as_json(team.spending.total()),
        branch=_branch(changes) if changes else None,
        pull_requests=[each.url for each in pull_requests],
        queue=QueueReport(
            waiting=waiting, paused=reporter.text(pause) if waiting and pause else None
        ),
        tasks=tasks,
        members=[
            MemberReport(
                name=name,
                state=activity.state.value,
                detail=reporter.text(activity.detail),
                usage=usage.as_json(activity.usage),
            )
            for name, activity in sorted(team.presence.activities().items())
        ],
        denials=reporter.denials[None],
    )
    report.needs_you = Advisor(team, report, redactor).needs()
    return report


def _shown(team: Team, on_board: Collection[Task]) -> list[Task]:
    """Claude Code wipes a list whose tasks are all completed, and the ledger still has those."""
    wiped = [task for task in team.tasks.wiped() if task.completed]
    tasks = [task for task in (*wiped, *on_board) if not task.hidden]
    return sorted(tasks, key=lambda task: int(task.id))


def _branch(changes: Changes) -> BranchReport | None:
    change = changes.team_range
    if change is None:
        return None
    repository = changes.repository
    return BranchReport(
        name=changes.branch.name,
        into=changes.users_branch,
        change=change,
        commits=len(repository.commits_since(*change)),
        files=changes.redactor.files(commits.file_stats(repository.git, [change])[change]),
    )
