"""`diff`."""

import sys
from collections.abc import Iterator

import msgspec

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch, team_of
from crewpost.cli.output import Span
from crewpost.report.changes import Changes, Diff

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


def diff(options: Options) -> None:
    if options.candidate and not options.id:
        options.usage_error("--candidate needs a task's ID")
    changes = Changes.open(team_of(options))
    if options.id:
        found = changes.of_task(options.id, candidate=options.candidate, binary=options.binary)
    else:
        found = changes.of_team(binary=options.binary)
    if options.json:
        old, new = found.commits or (None, None)
        shown = {"old": old, "new": new, "notes": found.notes, "files": found.files()}
        sys.stdout.buffer.write(msgspec.json.encode(shown) + b"\n")
        return
    if not sys.stdout.isatty():
        # A file or a pipe gets the exact bytes, so that `git apply` takes them.
        sys.stdout.buffer.write(found.content)
    elif found.content:
        output.show_spans(_colored(found))
    sys.stdout.flush()
    for note in found.notes:
        output.warn(note)


def _colored(found: Diff) -> Iterator[Span]:
    first, *others = found.content.decode(errors="replace").removesuffix("\n").split("\n")
    yield Span(first, "yellow")
    for line in others:
        color = "yellow" if line.startswith("diff ") else _COLORS.get(line[:1])
        yield Span(f"\n{line}", color)


COMMANDS = {
    "diff": Command(
        diff,
        argument("id", metavar="ID", nargs="?", help="a task; default: all that is not yet yours"),
        argument("--candidate", type=int, default=0, metavar="N", help="one of the task's tries"),
        switch("--binary", "include the contents of binary files, for `git apply`"),
        example="diff 2",
    )
}
