"""The report as one HTML file, with each task's diff. The file runs no script and loads nothing."""

import html
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources

from crewpost.model.plaintext import excerpt
from crewpost.model.task import COMPLETED
from crewpost.report import outline
from crewpost.report.changes import Changes, Diff
from crewpost.report.model import Attention, Report, TaskReport
from crewpost.report.outline import Fact, Line, Quoted
from crewpost.report.patch import FileDiff, LineKind

MOST_DIFFS = 1_000
MOST_LINES_OF_A_DIFF = 5_000
MOST_LINES = 50_000
"""Changed lines in all diffs together. With many more, a browser takes long to show the file."""
_LINE_LENGTH = 1_000
_MOST_UNFOLDED_TASKS = 20
_SIGNS = {LineKind.ADDED: "+", LineKind.REMOVED: "-", LineKind.CONTEXT: " "}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def render(report: Report, changes: Changes | None) -> str:
    tasks = outline.in_reading_order(report.tasks)
    diffs = changes.of_tasks(_with_room_for_a_diff(tasks)) if changes else {}
    style = resources.files("crewpost.report").joinpath("report.css").read_text()
    team = _escape(report.team)
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Team {team}</title>\n<style>\n{style}</style>",
        f"<main>\n<h1>Team {team}</h1>\n<p class=time>{report.time}</p>",
        "<h2>Needs you</h2>",
        *(map(_attention, report.needs_you) if report.needs_you else ["<p>Nothing.</p>"]),
        f"<h2>Summary</h2>\n{_facts(outline.overview(report))}\n<h2>Tasks</h2>",
        *(_task(task, diffs, is_open=len(tasks) <= _MOST_UNFOLDED_TASKS) for task in tasks),
        "</main>\n</html>\n",
    ]
    return "\n".join(parts)


def _with_room_for_a_diff(tasks: Iterable[TaskReport]) -> list[TaskReport]:
    chosen: list[TaskReport] = []
    room = MOST_LINES
    for task in tasks:
        lines = sum((file.added or 0) + (file.removed or 0) + 1 for file in task.files)
        if task.files and lines <= min(room, MOST_LINES_OF_A_DIFF) and len(chosen) < MOST_DIFFS:
            chosen.append(task)
            room -= lines
    return chosen


def _attention(attention: Attention) -> str:
    about = _escape(attention.about)
    if attention.task and attention.about:
        about = f'<a href="#task-{_escape(attention.task)}">{about}</a>'
    commands = "".join(
        f"<dt>{each.purpose}<dd><code class=command>{_escape(each.command)}</code>"
        for each in attention.commands
    )
    return (
        f'<section class="need {attention.kind}"><h3>{attention.summary} <bdi>{about}</bdi></h3>'
        f"{_block(attention.detail)}<dl>{commands}</dl></section>"
    )


def _task(task: TaskReport, diffs: Mapping[str, Diff], *, is_open: bool) -> str:
    diff = ""
    if task.id in diffs:
        notes = [f"<p>{_escape(note)}</p>" for note in diffs[task.id].notes]
        diff = "\n".join([*notes, *map(_file, diffs[task.id].files())])
    elif task.files:
        diff = f"<p>There is no room for this diff. Run <code>crewpost diff {task.id}</code>.</p>"
    mood = "completed" if task.state in COMPLETED else task.state.value
    # The id is inside the fold, so that a link to it unfolds the task.
    return (
        f'<details class="task {mood}"{" open" if is_open else ""}>'
        f"<summary>{_line(outline.title(task))}</summary>"
        f'<div id="task-{task.id}">{_facts(outline.facts(task))}{diff}</div></details>'
    )


def _file(file: FileDiff) -> str:
    name = file.path if file.old_path == file.path else f"{file.old_path} → {file.path}"
    traits = [file.status.value]
    if file.is_binary:
        traits.append("binary")
    if file.new_mode not in (None, "100644") or (file.old_mode and file.new_mode):
        traits.append(f"mode {file.new_mode}")
    return (
        f"<details class=file open><summary><code>{_escape(name)}</code> "
        f"{_escape(', '.join(traits))}</summary><table>{''.join(_rows(file))}</table></details>"
    )


def _rows(file: FileDiff) -> Iterator[str]:
    for hunk in file.hunks:
        yield f"<tr class=hunk><th><th><td>{_escape(hunk.header)}"
        for line in hunk.lines:
            text = _escape(excerpt(line.text, _LINE_LENGTH))
            numbers = f"<th>{line.old_number or ''}<th>{line.new_number or ''}"
            yield f"<tr class={line.kind}>{numbers}<td>{_SIGNS[line.kind]}{text}"
            if line.lacks_newline:
                yield "<tr class=hunk><th><th><td>No newline at the end of the file"


def _facts(facts: Iterable[Fact]) -> str:
    rows = (f"<dt>{fact.label}<dd>{_line(fact.line)}{_block(fact.block)}" for fact in facts)
    return f"<dl>{''.join(rows)}</dl>"


def _line(line: Line) -> str:
    return "".join(
        f"<bdi>{_escape(part.one_line())}</bdi>" if isinstance(part, Quoted) else _escape(part)
        for part in line
    )


def _block(text: str) -> str:
    return f"<pre>{_escape(text)}</pre>" if text else ""


def _escape(text: str) -> str:
    return html.escape(outline.visible(text))
