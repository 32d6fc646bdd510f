"""The title and the text of a pull request."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import structs

from crewpost.forge.base import BODY_LENGTH
from crewpost.forge.items import issue_number
from crewpost.model import usage
from crewpost.model.figures import counted
from crewpost.model.plaintext import brief
from crewpost.model.task import COMPLETED, State, Task
from crewpost.pull_requests.proposal import Proposal, Target
from crewpost.report import building, commits, markdown
from crewpost.report.changes import Changes
from crewpost.report.commits import CommitRange
from crewpost.report.model import BranchReport, QueueReport, Report
from crewpost.report.outline import visible
from crewpost.report.redaction import Redactor
from crewpost.team.team import Team
from crewpost.vcs.keywords import without_effects

_BEGIN = "<!-- crewpost rewrites the text from here. Write your own above or below. -->"
_END = "<!-- The end of crewpost's text. -->"
_MOST_CLOSED = 1_000
_SMALLEST_REPORT = 2_000
_MENTION = re.compile(r"(?<!\w)@(?=\w)")


def title(tasks: Sequence[Task], team: str, redactor: Redactor) -> str:
    if not tasks:
        return f"Work by the team {team}"
    subject = without_effects(brief(visible(redactor.text(tasks[0].subject)), 120))
    more = f", and {counted(len(tasks) - 1, 'more task')}" if len(tasks) > 1 else ""
    # A title has no code spans, in which a name would notify nobody.
    return _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", subject) + more


def body(report: Report, tasks: Sequence[Task], existing: str) -> str:
    """What people have written around crewpost's part of the `existing` text is kept."""
    before, has_our_part, rest = existing.partition(_BEGIN)
    # An agent's words may hold the closing mark too, but the real one comes last.
    after = rest.rpartition(_END)[2] if _END in rest else ""
    if before and not has_our_part:
        before += "\n\n"
    numbers = [number for task in tasks if (number := issue_number(task.key))][:_MOST_CLOSED]
    closes = "".join(f"Closes #{number}\n" for number in numbers)
    head, tail = f"{before}{_BEGIN}\n\n{closes}\n", f"\n{_END}{after}"
    room = BODY_LENGTH - len((head + tail).encode())
    return head + (markdown.render(report, room) if room > _SMALLEST_REPORT else "") + tail


def report_of(
    team: Team, changes: Changes, proposal: Proposal, target: Target, *, with_unfinished: bool
) -> Report:
    """The team's report for a reviewer: the proposed tasks, and none of the user's own commands."""
    report, repository = building.build(team, changes), changes.repository
    proposed = {task.id for task in proposal.tasks}
    settled = {*COMPLETED, State.CANCELLED}
    tasks = [
        task
        for task in report.tasks
        if task.id in proposed or (with_unfinished and task.state not in settled)
    ]
    change = CommitRange(repository.merge_base(proposal.commit, target.base_tip), proposal.commit)
    branch = BranchReport(
        name=target.branch,
        into=target.base,
        change=change,
        commits=len(target.new_commits(repository, proposal.commit)),
        files=commits.file_stats(repository.git, [change])[change],
    )
    used = team.attempts.usage_by_task()
    return structs.replace(
        report,
        running=False,
        needs_you=[],
        counts=dict(Counter(task.standing for task in tasks)),
        usage=usage.as_json(usage.total(used.get(task.id) for task in tasks)),
        branch=branch,
        pull_requests=[],
        queue=QueueReport(waiting=[], paused=None),
        tasks=tasks,
        members=[],
        denials=[],
    )
