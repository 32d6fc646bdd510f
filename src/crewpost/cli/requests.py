"""`requests`, `approve` and `deny`."""

import argparse

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, identity_of, switch, team_of
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.team.permissions.requests import Request


def list_requests(options: Options) -> None:
    requests = [request.to_json() for request in team_of(options).requests.open()]
    text = "\n\n".join(map(render, requests)) or "No request is waiting."
    output.result(options.json, requests, text)


def approve(options: Options) -> None:
    request = team_of(options).requests.approve(
        options.id,
        by=identity_of(options),
        input=options.input,
        always=options.always,
        mode=options.mode,
        note=options.note,
    )
    _report(request, "Allowed", options)


def deny(options: Options) -> None:
    by = identity_of(options)
    _report(team_of(options).requests.deny(options.id, options.reason, by=by), "Denied", options)


def render(request: Record) -> str:
    head = f"{request['id']}: {request['from']} has waited {output.age(request['since'])}"
    return f"{output.brief(head, 200)}\n{output.indented(request['subject'])}"


def _report(request: Request, verb: str, options: Options) -> None:
    text = f"{verb} for {request.asker}: {output.brief(request.subject)}"
    output.result(options.json, request.to_json(), text)


def json_object(text: str) -> Record:
    value = jsontext.decode(text)
    if not (value and isinstance(value, dict)):
        raise argparse.ArgumentTypeError(f"{text[:80]!r} is not a JSON object with a field")
    return value


_ID = argument("id", metavar="ID")

COMMANDS = {
    "requests": Command(list_requests, example="requests --team release"),
    "approve": Command(
        approve,
        _ID,
        argument("--input", type=json_object, metavar="JSON", help="give the tool this instead"),
        switch("--always", "allow this member the same from now on"),
        argument("--mode", help="for a plan: the mode to work in, such as acceptEdits"),
        argument("--note", default="", metavar="TEXT", help="what the agent is told with it"),
        example="approve perm-1798788703938-3fa91c0",
    ),
    "deny": Command(
        deny,
        _ID,
        argument("--reason", default="", metavar="TEXT", help="what the agent is told"),
        example='deny perm-1798788703938-3fa91c0 --reason "Use the staging database."',
    ),
}
