"""The report as plain text, in which no line of an agent's can pass for one of crewpost's."""

from collections.abc import Iterator

from crewpost.model.plaintext import both_ends
from crewpost.report import outline
from crewpost.report.model import Attention, Report
from crewpost.report.outline import Fact, Quoted

MOST_NEEDS = 20
MOST_TASKS = 100
_BLOCK_LENGTH = 800


def render(report: Report, *, everything: bool = False) -> str:
    """Without `everything`, long lists and long texts are cut."""
    needs = report.needs_you if everything else report.needs_you[:MOST_NEEDS]
    tasks = outline.in_reading_order(report.tasks)
    tasks = tasks if everything else tasks[:MOST_TASKS]
    length = None if everything else _BLOCK_LENGTH

    lines = ["Needs you" if needs else "Nothing needs you."]
    for attention in needs:
        lines += ["", *_attention(attention, length)]
    lines += _left_out(len(report.needs_you) - len(needs))
    lines += ["", f"Team {Quoted(report.team).one_line()}"]
    for fact in outline.overview(report):
        lines += fact_lines(fact, length)
    for task in tasks:
        lines += ["", outline.as_text(outline.title(task))]
        for fact in outline.facts(task):
            lines += fact_lines(fact, length)
    return "\n".join([*lines, *_left_out(len(report.tasks) - len(tasks)), ""])


def fact_lines(fact: Fact, length: int | None = None) -> list[str]:
    head = f"  {fact.label}: {outline.as_text(fact.line)}".rstrip()
    return [head, *_block(fact.block, length)]


def _attention(attention: Attention, length: int | None) -> Iterator[str]:
    about = f" ({Quoted(attention.about).one_line()})" if attention.about else ""
    yield f"  {attention.summary}{about}"
    yield from _block(attention.detail, length)
    width = max((len(each.purpose) for each in attention.commands), default=0) + 1
    for suggestion in attention.commands:
        command = outline.visible(suggestion.command).replace("\n", "\n    | ")
        yield f"    {suggestion.purpose + ':':<{width}} {command}"


def _block(text: str, length: int | None) -> list[str]:
    shown = outline.visible(both_ends(text, length) if length else text)
    return [f"    | {line}".rstrip() for line in shown.split("\n")] if text else []


def _left_out(count: int) -> list[str]:
    return ["", f"{count:,} more are left out. Add --all to see them."] if count else []
