"""Finds the command and turns errors into exit statuses.

Agents and hooks run commands constantly, so only the one that is asked for is imported.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

import crewpost
from crewpost.cli import output
from crewpost.cli.command import (
    FAILED,
    Action,
    Command,
    Parser,
    as_sentence,
    common_options,
    help_width,
)
from crewpost.errors import CrewpostError

# Each command's module and summary, by heading.
COMMANDS = {
    "Run a backlog, review the work, and merge it": {
        "run": ("run", "have a team work through a backlog, a goal or a team file"),
        "status": ("status", "show who is doing what, and who waits"),
        "report": ("report", "show what needs you, and what happened to each task"),
        "diff": ("diff", "show a task's change, or the whole team's"),
        "web": ("web", "follow, review and steer a team in a browser"),
        "land": ("landing", "merge the team's branch into yours, if the result passes the check"),
        "pr": ("pull_request", "push the team's work, and open or update its pull request"),
    },
    "Steer a team": {
        "tasks": ("tasks", "list, add, import, retry, reject and cancel tasks"),
        "requests": ("requests", "list the requests that wait for an answer"),
        "approve": ("requests", "allow a request"),
        "deny": ("requests", "refuse a request"),
        "spawn": ("members", "start one more member"),
        "stop": ("members", "stop a member, or the whole run"),
        "follow": ("history", "watch what a member says and does"),
        "attach": ("members", "take over a member's conversation in its own UI"),
        "mode": ("members", "set a member's permission mode"),
        "notes": ("notes", "list and add the decisions that every member is told"),
    },
    "Use agents in other ways": {
        "ask": ("ask", "put one question to several agents at once"),
        "lead": ("members", "open your own Claude Code as a team's lead"),
    },
    "Mail": {
        "send": ("sending", "send a message to one member"),
        "broadcast": ("sending", "send a message to all the others"),
        "request": ("sending", "send a message, and wait for the reply"),
        "read": ("reading", "read your unread mail"),
        "ack": ("sending", "say that you have acted on a message"),
        "inbox": ("reading", "show how much mail each member has"),
    },
    "Teams and members": {
        "teams": ("teams", "create, list, resume, clean up and delete teams"),
        "members": ("status", "list a team's members"),
        "join": ("teams", "add a member to a team"),
    },
    "Set up and repair": {
        "init": ("starting", "write a team file, and install hooks for your own agents"),
        "schema": ("starting", "print the team file's JSON Schema, for editors"),
        "completion": ("starting", "print a script that completes commands in a shell"),
        "doctor": ("maintenance", "find what is wrong, and fix it"),
        "config": ("maintenance", "show each setting and where it comes from"),
        "cleanup": ("maintenance", "trim the inboxes, and delete old history"),
    },
    "For agents": {
        "hook": ("starting", "handle an event of an agent CLI; the installed hooks call this"),
        "brief": ("agents", "print the team's state in a few lines"),
        "mcp": ("agents", "serve the team tools on standard input and output"),
    },
    "History": {
        "log": ("history", "show or search the team's events"),
        "why": ("history", "show what became of a message, request, task or commit"),
        "observe": ("observe", "print the team events in a Claude Code stream or transcript"),
        "telemetry": ("telemetry", "export the log as JSON lines, or as OpenTelemetry"),
    },
}
_BY_NAME = {name: entry for group in COMMANDS.values() for name, entry in group.items()}


def main(arguments: Sequence[str] | None = None, check: Action | None = None) -> int:
    """`check` may refuse the command once it has been parsed."""
    try:
        try:
            return _run(list(sys.argv[1:] if arguments is None else arguments), check)
        finally:
            sys.stdout.flush()
    except OSError:
        # Python flushes again at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        return 130


def _run(words: list[str], check: Action | None) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if words and words[0] not in _BY_NAME:
        overview().parse_args(words)
    words = words or [""]
    passed_on: list[str] = []
    if words[0] == "lead" and "--" in words:
        words, passed_on = words[: words.index("--")], words[words.index("--") + 1 :]
    options = _parse(parser_for(*words[:2]), words[1:])
    options.passed_on = passed_on
    options.words = words[1:]
    try:
        if check:
            check(options)
        status: int = options.run(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except (CrewpostError, OSError) as error:
        output.fail(error, as_json=options.json)
        return FAILED
    return status


def parser_for(name: str, next_word: str = "") -> Parser:
    """The name "" is `crewpost` alone."""
    return _with_command(Parser(prog=f"crewpost {name}"), name, next_word)


def whole_parser() -> Parser:
    """Every command at once, for completion and the reference."""
    parser = Parser(prog="crewpost")
    words = parser.add_subparsers(prog=parser.prog)
    for name, (_, summary) in _BY_NAME.items():
        _with_command(words.add_parser(name, help=summary), name)
    return parser


def _with_command(parser: Parser, name: str, next_word: str = "") -> Parser:
    module, summary = _BY_NAME.get(name, ("starting", ""))
    parser.description = as_sentence(summary)
    common_options(parser)
    command: Command = importlib.import_module(f"crewpost.cli.{module}").COMMANDS[name]
    command.attach(parser, next_word)
    return parser


def overview() -> Parser:
    import textwrap

    def row(name: str, summary: str) -> str:
        head = f"  {name:<12}"
        return textwrap.fill(summary, help_width(), initial_indent=head, subsequent_indent=" " * 14)

    sections = [
        f"{heading}:\n" + "\n".join(row(name, entry[1]) for name, entry in group.items())
        for heading, group in COMMANDS.items()
    ]
    parser = Parser(
        prog="crewpost",
        usage="crewpost COMMAND [OPTIONS]",
        description="\n\n".join([textwrap.fill(str(crewpost.__doc__), help_width()), *sections]),
        epilog="See also `crewpost COMMAND --help`.",
    )
    parser.add_argument("--version", action="version", version=f"crewpost {crewpost.__version__}")
    parser.add_argument("command", type=_refuse_command, help=argparse.SUPPRESS)
    return parser


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    options, extra = parser.parse_known_args(words)
    if extra and "text" in options:
        # Before Python 3.13, `send ada --team crew TEXT` gives up on TEXT at the option.
        late = Parser(prog=parser.prog, usage=parser.format_usage().removeprefix("usage: "))
        late.add_argument("text", nargs="?")
        if options.text is None:
            return late.parse_args(extra, options)
    if extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    return options


def _refuse_command(word: str) -> str:
    if word in _BY_NAME:
        raise argparse.ArgumentTypeError(f"options go after {word!r}, not before it")
    remedy = crewpost.errors.choices(word, _BY_NAME, "commands")
    raise argparse.ArgumentTypeError(f"there is no command {word!r}. {remedy}")
