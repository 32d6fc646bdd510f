"""Printing. Whatever an agent wrote is shown as text and can do nothing to the terminal."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TextIO

from crewpost.model import jsontext, stamps
from crewpost.model.figures import counted as counted
from crewpost.model.figures import duration as duration
from crewpost.model.figures import usage as usage
from crewpost.model.plaintext import brief as brief
from crewpost.model.plaintext import safe

TERMINAL_COLORS = {
    "red": 1,
    "green": 2,
    "yellow": 3,
    "purple": 5,
    "cyan": 6,
    "blue": 12,
    "pink": 205,
    "orange": 208,
}
"""Each member colour's number in a terminal's palette of 256."""


class Span(NamedTuple):
    """A piece of text, and the member colour in which a terminal shows it."""

    text: str
    color: str | None = None


def indented(text: str, margin: str = "  ") -> str:
    """No line of the text can pass for one of ours."""
    return margin + text.replace("\n", f"\n{margin}")


def write(text: str, stream: TextIO) -> None:
    stream.write(safe(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding))


def show(text: str) -> None:
    write(f"{text}\n", sys.stdout)


def show_spans(spans: Iterable[Span]) -> None:
    """Like `show`, but in colour where standard output is a terminal that wants it."""
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    in_color = sys.stdout.isatty() and not is_plain
    for text, color in spans:
        if color and in_color:
            sys.stdout.write(f"\x1b[38;5;{TERMINAL_COLORS[color]}m")
            write(text, sys.stdout)
            sys.stdout.write("\x1b[39m")
        else:
            write(text, sys.stdout)
    sys.stdout.write("\n")


def show_json(value: object) -> None:
    sys.stdout.buffer.write(jsontext.encode(value) + b"\n")


def result(as_json: bool | None, value: object, text: str) -> None:
    if as_json:
        show_json(value)
    elif text:
        show(text)


def warn(text: str) -> None:
    write(f"crewpost: {text}\n", sys.stderr)


def fail(error: Exception, *, as_json: bool) -> None:
    warn(str(error))
    if as_json:
        show_json({"error": getattr(error, "code", "os_error"), "message": str(error)})


@contextmanager
def working(what: str) -> Iterator[None]:
    """A spinner on a terminal, for what may take long."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner, console = Spinner("line", what), Console(stderr=True)
    with Live(
        spinner, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ):
        yield


def table(rows: Iterable[Sequence[str]]) -> str:
    cells = list(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def first_of(lines: list[str], most: int) -> list[str]:
    """The first lines, and one that says how many more there are."""
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]


def age(timestamp: str) -> str:
    return duration(max(time.time() - (stamps.seconds(timestamp) or time.time()), 0))


def git_report(left: jsontext.Record | None) -> list[str]:
    if left is None:
        return []
    commits, branch = counted(left["commits"], "commit"), left["branch"]
    team = branch.removeprefix("crewpost/")
    lines = (
        [f"{branch} has {commits} for you. To check and merge them: crewpost land --team {team}"]
        if left["commits"]
        else []
    )
    if left["unmerged"]:
        lines.append(f"Work that was not merged is on: {', '.join(left['unmerged'])}")
    return lines + [f"The worktree {path} is kept." for path in left["worktrees"]]
