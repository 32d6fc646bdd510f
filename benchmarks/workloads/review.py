"""`report` and `diff` on a very large board, and on a very large change."""

import statistics
import subprocess
from pathlib import Path

from workloads import PROGRAM, clock

_FILES, _LINES = 2_000, 500


def _git(*words, given=None):
    return subprocess.run(["git", *words], input=given, check=True, capture_output=True).stdout


def _run_one_task():
    """A real run of one task, whose change has a million lines."""
    from support.project import Project
    from support.repository import Repository
    from support.shell_team import write_team

    project = Project(Path.home() / "project")
    lines = f'seq -f "line %g of file $n" {_LINES}'
    script = f"mkdir large; for n in $(seq {_FILES}); do {lines} > large/$n; done"
    write_team(project, Repository(project.folder), {"large": script}, top='check = "echo passed"')
    project.run()
    return project.folder


def _commits(folder, count):
    """Adds a commit of 20 lines for each task to the team's branch."""
    stream = ["reset refs/heads/crewpost/crew\nfrom refs/heads/crewpost/crew^0\n"]
    for number in range(count):
        text = "".join(f"line {line} of task {number}\n" for line in range(20))
        stream.append(
            "commit refs/heads/crewpost/crew\ncommitter T <t@example.com> 0 +0000\ndata 4\nTask\n"
            f"M 644 inline {number % 100}/{number}\ndata {len(text)}\n{text}\n"
        )
    _git("-C", folder, "fast-import", "--quiet", given="".join(stream).encode())
    return (
        _git("-C", folder, "rev-list", "--reverse", f"-{count}", "crewpost/crew").decode().split()
    )


def _copy_the_task(folder, count):
    """Further tasks with the records of the real one. One in a hundred has failed."""
    from crewpost import Team
    from crewpost.model.task import FAILED_OWNER, State
    from crewpost.team.tasks.new_tasks import NewTask
    from crewpost.team.tasks.transitions import Transition

    team = Team.open("crew")
    real, [whole] = team.tasks.get("large"), team.attempts.whole("1")
    added = team.tasks.add_many([NewTask(f"Task {number}") for number in range(count)])
    below = real.work.merged_as
    for task, commit in zip(added, _commits(folder, count), strict=True):
        work = real.work.replace(commit=commit, merged_as=commit, result="It is done. " * 30)
        copy = task.replace(state=State.MERGED, work=work, owner=real.owner)
        if int(task.id) % 100 == 0:
            work = work.replace(merged_as=None)
            copy = task.replace(state=State.FAILED, work=work, owner=FAILED_OWNER, error="No.")
        team.tasks.change(task, lambda _, copy=copy: Transition(copy))
        attempt = whole.attempt.replace(task=task.id, base=below, commit=commit)
        team.store.ledger.attempts.put([attempt])
        check = whole.checks[0].replace(id=commit, output="test_a.py ......\n" * 100)
        team.attempts.record_check(check, [(task.id, attempt.number)], "crewpost")
        below = commit


def commands(_, tasks):
    """Milliseconds and megabytes of output for each command, by name."""
    _copy_the_task(_run_one_task(), tasks - 1)
    figures = {}
    for words in (
        "report",
        "report --json",
        *(f"report --format {form}" for form in ("markdown", "html", "junit")),
        "diff 2",
        "diff large",
        "diff large --json",
        "diff",
    ):
        timings, command = [], [*PROGRAM, *words.split()]
        printed = [clock(timings, subprocess.check_output, command) for _ in range(3)][-1]
        assert printed
        figures[words] = statistics.median(timings), len(printed) / 1e6
    return figures
