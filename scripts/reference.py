"""Writes the pages that come from the code: `.venv/bin/python scripts/reference.py`."""

import argparse
import ast
import inspect
import json
import textwrap
from pathlib import Path

import crewpost
from crewpost.cli import main
from crewpost.config import starter
from crewpost.model.attempt import Attempt, CheckRun
from crewpost.model.events import catalog
from crewpost.model.events.base import MESSAGE, UNSENT_MESSAGE, Event
from crewpost.model.lifecycle import MOVES
from crewpost.model.records import TeamRecord
from crewpost.model.stored import Stored
from crewpost.model.task import STATUS_OF, Candidate, Claim, Task, Work
from crewpost.model.usage import Usage
from crewpost.team import notes, shutdowns
from crewpost.team.history import log
from crewpost.team.mail import receipts
from crewpost.team.permissions import requests
from crewpost.team.tasks import attempts, board

COMMON = ("-h", "--team", "--as", "--json")
PUBLIC = {
    "Team": (crewpost.Team, "create open names history_of join member status delete close"),
    "Member": (
        crewpost.Member,
        "send send_many broadcast peek receive receive_async acknowledge claim renew complete "
        "fail release briefing set_mode",
    ),
    "team.tasks": (
        board.Board,
        "add edit assign retry cancel accept delete get all ready inputs critical_path draw",
    ),
    "team.attempts": (attempts.Attempts, "of whole"),
    "team.requests": (requests.Requests, "open approve deny"),
    "team.receipts": (receipts.Receipts, "of wait"),
    "team.notes": (notes.Notes, "all add remove"),
    "team.history": (log.History, "events about"),
    "team.shutdowns": (shutdowns.Shutdowns, "stop"),
}
RECORDS = {
    crewpost.Message: "id sender text timestamp kind redelivered waited",
    crewpost.Draft: "to text key summary",
    crewpost.Receipt: "id to offline duplicate",
    crewpost.Task: "id key subject description state status owner author blocked_by blocks "
    "failed attempts result error fence",
}


def command(parser):
    rows, inner, words = [], [], [parser.prog]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            inner = action.choices.values()
            continue
        if action.help == argparse.SUPPRESS or set(action.option_strings) & set(COMMON):
            continue
        value = "/".join(action.choices or ()) or action.metavar or action.dest.upper()
        if not action.option_strings:
            words.append(f"[{value}]" if action.nargs == "?" else value)
        shown = [", ".join(action.option_strings), value * (action.nargs != 0)]
        if action.help:
            rows.append(f"| `{' '.join(filter(None, shown))}` | {action.help} |")
    yield f"### `{' '.join(words)}`\n\n{parser.description}\n"
    yield f"```sh\n{textwrap.dedent(parser.epilog.removeprefix('example:')).strip()}\n```\n"
    if rows:
        yield "\n".join(["| Argument | |", "|---|---|", *rows, ""])
    for each in inner:
        yield from command(each)


def commands_page():
    yield "# Every command\n\nAll take `--team`, `--as` and `--json`."
    yield "[Commands](commands.md) has those, and the JSON. Made by `scripts/reference.py`.\n"
    for heading, names in main.COMMANDS.items():
        yield f"## {heading}\n"
        for name in names:
            yield from command(main.parser_for(name))


def method(function):
    [tree] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    tree.args.args = [each for each in tree.args.args if each.arg not in ("self", "cls")]
    kept = [
        p
        for p in zip(tree.args.kwonlyargs, tree.args.kw_defaults, strict=True)
        if p[0].arg != "backend"
    ]
    tree.args.kwonlyargs, tree.args.kw_defaults = [p[0] for p in kept], [p[1] for p in kept]
    signature = f"{tree.name}({ast.unparse(tree.args)}) -> {ast.unparse(tree.returns)}"
    signature = signature.replace("names.HUMAN", '"human"').replace("rosters.", "")
    return f"- `{signature}`\n\n  {' '.join(inspect.getdoc(function).split())}\n"


def library_page():
    yield "# The public API\n\nMade by `scripts/reference.py`. This page, `crewpost.observe` and"
    yield "`crewpost.backends.base` are public; other names may change. [The library](library.md)"
    yield "has examples. A `TaskRef` is a task or its id, and a `Record` is a JSON object.\n"
    for title, (kind, names) in PUBLIC.items():
        yield f"## `{title}`\n"
        yield from (method(getattr(kind, name)) for name in names.split())
    yield "## Records\n\n| Name | Fields |\n|---|---|"
    for kind, names in RECORDS.items():
        if unknown := set(names.split()) - {*dir(kind), *kind.__annotations__}:
            raise AttributeError(f"{kind.__name__} has no fields {sorted(unknown)}")
        fields = ", ".join(f"`{name}`" for name in names.split())
        yield f"| `{kind.__name__}` | {fields} |"
    yield "\n## Errors\n\n| Name | `code` | |\n|---|---|---|"
    for kind in (getattr(crewpost, name) for name in crewpost.__all__):
        if issubclass(kind, Exception):
            yield f"| `{kind.__name__}` | `{kind.code}` | {kind.__doc__} |"


def fields_of(kind, base):
    own = [name for field, name in kind.json_names.items() if field not in base.json_names]
    return ", ".join(f"`{name}`" for name in own)


def summary_of(kind):
    return " ".join(inspect.getdoc(kind).split())


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def events_page():
    yield "# Events and stored records\n\nMade by `scripts/reference.py`.\n\n## Events\n"
    yield "`crewpost log --json` prints these. Each event also has `seq`, `time`, `type`, `actor`"
    yield "and `id`, which names the task, message or request that the event concerns.\n"
    yield "| Type | Meaning | Fields |\n|---|---|---|"
    message = "`from`, `to`, `kind`, `text`"
    yield f"| `{MESSAGE}` | A message was sent. | {message} |"
    yield f"| `{UNSENT_MESSAGE}` | A message could not be written to its inbox. | {message} |"
    for name, kind in catalog.TYPES.items():
        yield f"| `{name}` | {summary_of(kind)} | {fields_of(kind, Event)} |"
    yield "\n## Stored records\n\nThe ledger keeps these as JSON. A reader keeps the fields that it"
    yield "does not know, and writes them back.\n\n| Record | Meaning | Fields |\n|---|---|---|"
    named = [kind for kind in descendants(TeamRecord) if "record_kind" in vars(kind)]
    for kind in (Task, Claim, Work, Candidate, Attempt, CheckRun, Usage, *named):
        yield f"| `{kind.__name__}` | {summary_of(kind)} | {fields_of(kind, Stored)} |"
    yield "\n## A task's states\n\n| State | Status in its file | It can be |\n|---|---|---|"
    for state, status in STATUS_OF.items():
        moves = [f"{move} (`{to}`)" for (start, move), to in MOVES.items() if start is state]
        yield f"| `{state}` | `{status}` | {', '.join(moves)} |"


def pages():
    return {
        "reference.md": "\n".join(commands_page()),
        "api.md": "\n".join(library_page()) + "\n",
        "events.md": "\n".join(events_page()) + "\n",
        "team.schema.json": json.dumps(starter.json_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parents[1] / "docs" / name).write_text(text)
