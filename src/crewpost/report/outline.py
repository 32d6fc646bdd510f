"""What a report says to a reader, in a form that the terminal, Markdown and HTML all render.

Each piece of text is either crewpost's own or `Quoted`, so no format decides that for itself.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crewpost.model import figures
from crewpost.model.attempt import Outcome
from crewpost.model.figures import counted, duration
from crewpost.model.plaintext import brief, safe
from crewpost.model.task import COMPLETED, State
from crewpost.report.commits import FileStat
from crewpost.report.model import AttemptReport, CheckReport, Denial, Report, TaskReport

_MOST_FILES = 20
_MOST_OF_A_KIND = 20
_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
# XML has no way to write these, and UTF-8 has none for half of a surrogate pair.
_NOT_CHARACTERS = re.compile("[\ud800-\udfff\ufffe\uffff]")


class Quoted(NamedTuple):
    """Someone else's words within a line."""

    text: str

    def one_line(self) -> str:
        return brief(visible(self.text), 300)


Line = Sequence[str | Quoted]


class Fact(NamedTuple):
    """One labelled line, and any longer text of someone else's that goes below it."""

    label: str
    line: Line = ()
    block: str = ""


def visible(text: str) -> str:
    """The text without colours, and with each control character written out."""
    plain = _COLOR_CODE.sub("", text.replace("\r\n", "\n"))
    return _NOT_CHARACTERS.sub("\ufffd", safe(plain))


def as_text(line: Line) -> str:
    return "".join(part.one_line() if isinstance(part, Quoted) else part for part in line)


def in_reading_order(tasks: Sequence[TaskReport]) -> list[TaskReport]:
    """Failed tasks come first, then open ones, then completed ones, and cancelled ones last."""
    rank = {State.FAILED: 0, State.MERGED: 2, State.DONE: 2, State.CANCELLED: 3}
    return sorted(tasks, key=lambda task: rank.get(task.state, 1))


def overview(report: Report) -> Iterator[Fact]:
    counts = ", ".join(f"{count:,} {standing}" for standing, count in report.counts.items())
    yield Fact("Tasks", [counts or "none"])
    if report.running:
        yield Fact("Run", ["still going"])
    if branch := report.branch:
        into = Quoted(branch.into or "HEAD")
        size = f": {counted(branch.commits, 'commit')}, {size_of(branch.files)}"
        yield Fact("Branch", [Quoted(branch.name), " over ", into, size])
    for url in report.pull_requests:
        yield Fact("Pull request", [Quoted(url)])
    if report.queue.waiting:
        yield Fact("Merge queue", [_tasks_named(report.queue.waiting)])
    if report.usage:
        yield Fact("Used", [figures.usage(report.usage)])
    for member in report.members:
        if member.usage:
            yield Fact("Used by", [Quoted(member.name), f": {figures.usage(member.usage)}"])
    yield from _denials(report.denials)


def title(task: TaskReport) -> Line:
    key: Line = [" (", Quoted(task.key), ")"] if task.key else []
    return [f"Task {task.id}", *key, f", {task.standing}: ", Quoted(task.subject)]


def facts(task: TaskReport) -> Iterator[Fact]:
    if task.waits_for:
        yield Fact("Waits for", [_tasks_named(task.waits_for)])
    if task.reason:
        yield Fact("Why" if task.state is State.FAILED else "Last setback", block=task.reason)
    if task.author:
        yield Fact("Author", [Quoted(task.author), f", {duration(task.seconds)} in all"])
    if task.result:
        yield Fact("Result", block=task.result)
    yield from _change(task)
    if task.check:
        yield _check(task.check, with_output=task.check.output not in task.reason)
    if task.accepted_by:
        yield Fact("Accepted", ["without a check or review, by ", Quoted(task.accepted_by)])
    for remark in task.remarks:
        yield Fact("Worth a look", block=remark)
    yield from _history(task)
    for rejection in task.rejections:
        commit: Line = [Quoted(rejection.commit[:10])] if rejection.commit else []
        yield Fact("Rejected", commit, rejection.reason)
    for candidate in task.candidates:
        verdict = "chosen" if candidate.chosen else candidate.state
        size = f"), {counted(candidate.changed_lines, 'line')}"
        where: Line = [", on ", Quoted(candidate.branch)] if candidate.branch else []
        member = Quoted(candidate.member or "nobody yet")
        yield Fact(f"Candidate {candidate.number}", [f"{verdict} (", member, size, *where])
    yield from _denials(task.denials)
    if task.usage:
        yield Fact("Used", [figures.usage(task.usage)])


def size_of(files: Sequence[FileStat]) -> str:
    added, removed = sum(f.added or 0 for f in files), sum(f.removed or 0 for f in files)
    return f"{counted(len(files), 'file')}, +{added:,} -{removed:,}"


def _change(task: TaskReport) -> Iterator[Fact]:
    rows = [_file_row(file) for file in task.files[:_MOST_FILES]]
    if len(task.files) > _MOST_FILES:
        rows.append(f"and {len(task.files) - _MOST_FILES:,} more")
    if task.change:
        place: Line = (
            [" on ", Quoted(task.branch)] if task.branch else [" in ", Quoted(task.change.new[:10])]
        )
        yield Fact("Changed", [size_of(task.files), *place], "\n".join(rows))
    elif task.commit:
        yield Fact("Changed", ["in ", Quoted(task.commit[:10]), ", which is not here"])
    elif task.state is State.MERGED:
        yield Fact("Changed", ["no file"])


def _file_row(file: FileStat) -> str:
    size = "binary" if file.added is None else f"+{file.added} -{file.removed}"
    return f"{size:<12} {Quoted(file.path).one_line()}"


def _check(check: CheckReport, *, with_output: bool) -> Fact:
    verdict: Line = [Quoted(check.failure)] if check.failure else ["passed"]
    company = f", with {counted(check.batch - 1, 'other task')}" if check.batch > 1 else ""
    retry = " on its second run" if check.flaky else ""
    time = f"{retry} after {duration(check.seconds)}{company}: "
    line: Line = [*verdict, time, Quoted(check.command)]
    return Fact("Check", line, check.output if with_output else "")


def _history(task: TaskReport) -> Iterator[Fact]:
    """Every review, and the attempts unless there was just one, of which all has been said."""
    tries = [attempt for attempt in task.attempts if not attempt.is_review]
    shown = [attempt for attempt in task.attempts if attempt.is_review or len(tries) > 1]
    if len(shown) > _MOST_OF_A_KIND:
        yield Fact("Not shown", [counted(len(shown) - _MOST_OF_A_KIND, "earlier attempt")])
    for attempt in shown[-_MOST_OF_A_KIND:]:
        label = "Review" if attempt.is_review else "Attempt"
        candidate = f" as candidate {attempt.candidate}" if attempt.candidate else ""
        line: Line = [
            f"{attempt.outcome or 'under way'} (",
            Quoted(attempt.member),
            f"{candidate})",
        ]
        yield Fact(label, line, "" if _is_said_elsewhere(attempt, task) else attempt.words)


def _is_said_elsewhere(attempt: AttemptReport, task: TaskReport) -> bool:
    if attempt.is_review:
        return any(remark.endswith(attempt.words) for remark in task.remarks)
    if attempt.outcome in (Outcome.SENT_BACK, Outcome.REJECTED):
        return True
    return task.state not in COMPLETED and attempt.words == task.reason


def _denials(denials: Sequence[Denial]) -> Iterator[Fact]:
    for denial in denials[:_MOST_OF_A_KIND]:
        times = f", {denial.count:,} times" if denial.count > 1 else ""
        line: Line = [Quoted(denial.subject), " to ", Quoted(denial.member), times]
        yield Fact("Denied", line, denial.reason)
    if len(denials) > _MOST_OF_A_KIND:
        yield Fact("Not shown", [counted(len(denials) - _MOST_OF_A_KIND, "further denial")])


def _tasks_named(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
    return f"{'task' if len(ids) == 1 else 'tasks'} {', '.join(ids[:10])}{more}"
