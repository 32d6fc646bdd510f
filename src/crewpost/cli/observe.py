"""`observe`."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch
from crewpost.model import limits
from crewpost.model.jsontext import Record
from crewpost.observe import BrokenLine, Observer
from crewpost.store.disk import Disk
from crewpost.system import tailing


def observe(options: Options) -> None:
    saved = None
    with suppress(FileNotFoundError), open(options.state or "", "rb") as earlier:
        saved = earlier.read()
    observer = Observer(saved, supplementary=options.messages)
    with ExitStack() as stack:
        lines: Iterator[bytes | tailing.CaughtUp | tailing.Rewritten]
        if options.file == "-":
            lines = tailing.lines(sys.stdin.buffer, limits.LINE_BYTES)
        elif options.follow:
            lines = tailing.follow(options.file, limits.LINE_BYTES)
        else:
            lines = tailing.lines(stack.enter_context(open(options.file, "rb")), limits.LINE_BYTES)
        if options.state:
            stack.callback(_save, observer, options.state)
        if options.final:
            stack.callback(lambda: output.show_json(observer.team))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        number, unsaved = 0, False
        for line in lines:
            if isinstance(line, tailing.CaughtUp):
                if options.state and unsaved:
                    _save(observer, options.state)
                unsaved = False
                continue
            if isinstance(line, tailing.Rewritten):
                output.warn(f"{options.file} was rewritten, so it is read again from its start.")
                _show(observer.start_over(), options)
                number, unsaved = 0, True
                continue
            number, unsaved = number + 1, True
            try:
                if events := observer.feed(line):
                    _show(events, options)
            except BrokenLine as error:
                output.warn(f"Line {number} was skipped. {error}")
        _show(observer.finish(), options)


def _save(observer: Observer, path: str) -> None:
    Disk(sync=False).replace(os.path.abspath(path), observer.save())


def _show(events: list[Record], options: Options) -> None:
    if options.final:
        return
    for event in events:
        output.result(options.json, event, "" if options.json else _line(event))
    sys.stdout.flush()


def _line(event: Record) -> str:
    words = []
    for key, value in event.items():
        if isinstance(value, dict):
            value = " ".join(
                str(value[k]) for k in ("id", "subject", "name", "toolName") if k in value
            )
        if key not in ("type", "sessionId") and value is not None:
            words.append(f"{key}={output.brief(str(value))!r}")
    return " ".join([event["type"], *words])


COMMANDS = {
    "observe": Command(
        observe,
        argument("file", metavar="FILE", nargs="?", default="-", help="a stream or a transcript"),
        switch("--follow", "wait for the file to grow"),
        switch("--final", "print only the team as it stands at the end"),
        switch("--messages", "also a team_* message for each team tool's call and result"),
        argument("--state", metavar="FILE", help="go on from this, and keep it up to date"),
        example="observe session.jsonl --follow",
    ),
}
