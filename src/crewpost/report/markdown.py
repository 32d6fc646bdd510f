"""The report as Markdown, for a pull request, a CI job's summary or a file.

All that others wrote stands in code spans and code blocks. There a forge renders no HTML, loads no
image, notifies nobody, and links to no issue.
"""

import re
from collections.abc import Iterable

from crewpost.report import outline
from crewpost.report.model import Attention, Report, TaskReport
from crewpost.report.outline import Fact, Line, Quoted
from crewpost.vcs.keywords import without_effects

SUMMARY_BYTES = 1_000_000
"""GitHub drops a job's summary that is larger than 1 MiB."""
_CLOSING_LINE_BYTES = 200


def render(report: Report, most_bytes: int = SUMMARY_BYTES) -> str:
    """Past the size, tasks get one line each. Past it again, the last are left out."""
    head = [f"# Team {span(report.team)}\n\n"]
    if report.needs_you:
        needs = _fitting(map(_attention, report.needs_you), most_bytes // 3)
        head += ["## Needs you\n\n", *needs, _left_out(len(report.needs_you) - len(needs))]
    head += ["## Summary\n\n", *_fitting(map(_fact, outline.overview(report)), most_bytes // 6)]
    head.append("\n## Tasks\n\n" if report.tasks else "")
    room = most_bytes - _size(head) - _CLOSING_LINE_BYTES

    tasks = outline.in_reading_order(report.tasks)
    titles = _fitting((f"- {_line(outline.title(task))}\n" for task in tasks), room)
    # A task's section repeats its title, so this errs on the safe side.
    sections = _fitting(map(_task, tasks), room - _size(titles))
    return "".join(
        [*head, *sections, *titles[len(sections) :], _left_out(len(tasks) - len(titles))]
    )


def span(text: str) -> str:
    line = without_effects(Quoted(text).one_line())
    ticks = "`" * (_longest_run_of_backticks(line) + 1)
    needs_room = not line or line.startswith("`") or line.endswith("`")
    return f"{ticks} {line} {ticks}" if needs_room else f"{ticks}{line}{ticks}"


def _block(text: str, language: str = "text") -> str:
    # A forge may copy a pull request's text into a commit message, where no fence protects.
    shown = without_effects(outline.visible(text))
    fence = "`" * max(_longest_run_of_backticks(shown) + 1, 3)
    return f"\n{fence}{language}\n{shown}\n{fence}\n\n" if text else ""


def _line(line: Line) -> str:
    return "".join(span(part.text) if isinstance(part, Quoted) else part for part in line)


def _fact(fact: Fact) -> str:
    return f"- **{fact.label}:** {_line(fact.line)}".rstrip() + f"\n{_block(fact.block)}"


def _task(task: TaskReport) -> str:
    facts = "".join(map(_fact, outline.facts(task))).rstrip("\n")
    return f"### {_line(outline.title(task))}\n\n{facts}\n\n"


def _attention(attention: Attention) -> str:
    about = f" {span(attention.about)}" if attention.about else ""
    commands = "\n".join(f"# {each.purpose}\n{each.command}" for each in attention.commands)
    blocks = _block(attention.detail).removesuffix("\n") + _block(commands, "sh")
    return f"**{attention.summary}**{about}\n{blocks}".rstrip("\n") + "\n\n"


def _fitting(pieces: Iterable[str], most_bytes: int) -> list[str]:
    """The first pieces, as far as they fit."""
    taken = []
    room = most_bytes
    for piece in pieces:
        room -= len(piece.encode())
        if room < 0:
            break
        taken.append(piece)
    return taken


def _size(pieces: Iterable[str]) -> int:
    return sum(len(piece.encode()) for piece in pieces)


def _left_out(count: int) -> str:
    return f"\n{count:,} more are left out. `crewpost report --all` has them.\n\n" if count else ""


def _longest_run_of_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
