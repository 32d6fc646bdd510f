"""What the commands have in common."""

import argparse
import os
from collections.abc import Callable
from typing import Any

from crewpost.errors import BadInput
from crewpost.team import settings
from crewpost.team.member import Member
from crewpost.team.team import Team

FAILED = 1
NOTHING_CAME = 3

Options = argparse.Namespace
Argument = tuple[tuple[str, ...], dict[str, Any]]
Action = Callable[[Options], int | None]


class Parser(argparse.ArgumentParser):
    """An argument parser with crewpost's help format, which takes no abbreviated option."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=_formatter, allow_abbrev=False, **settings)


class Command:
    """An action with its arguments, or a group of such under one word."""

    def __init__(
        self,
        action: Action,
        *arguments: Argument,
        summary: str = "",
        example: str = "",
        under: "dict[str, Command] | None" = None,
    ) -> None:
        self.action = action
        self.arguments = arguments
        self.summary = summary
        self.example = example
        self.under = under or {}

    def attach(self, parser: argparse.ArgumentParser, next_word: str = "") -> None:
        """If `next_word` names one of the group's actions, the others need no parser."""
        parser.set_defaults(run=self.action, usage_error=parser.error)
        if self.example:
            parser.epilog = f"example:\n  crewpost {self.example}"
        for flags, details in self.arguments:
            parser.add_argument(*flags, **details)
        if self.under:
            words = parser.add_subparsers(metavar="ACTION", prog=parser.prog)
            needed = [next_word] if next_word in self.under else list(self.under)
            for word in needed:
                command = self.under[word]
                inner = words.add_parser(
                    word, help=command.summary, description=as_sentence(command.summary)
                )
                # The options may stand before the action too, so absence here must not undo them.
                common_options(inner, default=argparse.SUPPRESS)
                command.attach(inner)


def argument(*flags: str, **settings: Any) -> Argument:
    return flags, settings


def switch(flag: str, help: str) -> Argument:
    return argument(flag, action="store_true", help=help)


RULES = tuple(
    argument(f"--{verb}", action="append", default=[], metavar="RULE", help=f"such as {example}")
    for verb, example in (("allow", "edit"), ("deny", "'run:git push *'"))
)


def common_options(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument("--team", default=default, help="default: $CREWPOST_TEAM, or the only one")
    parser.add_argument(
        "--as",
        dest="identity",
        metavar="MEMBER",
        default=default,
        help="who you are; default: $CREWPOST_MEMBER, or human",
    )
    parser.add_argument("--json", action="store_true", default=default, help="print JSON")


def seconds(text: str) -> float:
    """A number of seconds, or a duration with a unit such as `10m`."""
    try:
        value = settings.seconds(text)
    except BadInput:
        value = float(text)
    if not value >= 0:
        raise ValueError(text)
    return value


def team_of(options: Options) -> Team:
    return Team.open(options.team)


def board_of(options: Options) -> Team:
    return Team.open_board(options.team)


def identity_of(options: Options) -> str:
    return str(team_of(options).identity(options.identity).value)


def member_of(options: Options) -> Member:
    return team_of(options).member(options.identity)


def as_sentence(summary: str) -> str:
    return f"{summary[:1].upper()}{summary[1:]}."


def help_width() -> int:
    # Left to find the width itself, argparse imports shutil for every command.
    try:
        width = int(os.environ.get("COLUMNS") or os.get_terminal_size().columns or 100)
    except (OSError, ValueError):
        width = 100
    return max(min(width, 100) - 2, 20)


def _formatter(prog: str) -> argparse.HelpFormatter:
    return argparse.RawDescriptionHelpFormatter(prog, width=help_width())
