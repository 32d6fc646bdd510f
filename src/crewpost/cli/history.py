"""`log` and `why`."""

from collections import deque
from collections.abc import Iterable

from crewpost.cli import narration, output
from crewpost.cli.command import Command, Options, argument
from crewpost.protocol.jsontext import Record
from crewpost.team.team import Team


def log(options: Options) -> None:
    events: Iterable[Record] = Team.history_of(options.team).events(search=options.search)
    if options.last is not None:
        events = deque(events, max(options.last, 0))
    for event in events:
        if options.json:
            output.show_json(event)
        else:
            output.show(_line(event))


def why(options: Options) -> None:
    events = Team.history_of(options.team).about(options.id)
    output.result(options.json, {"id": options.id, "events": events}, "\n".join(map(_line, events)))


def _line(event: Record) -> str:
    return f"{event['time']}  " + narration.tell(event).replace("\n", "\n    ")


COMMANDS = {
    "log": Command(
        log,
        argument("--search", default="", metavar="WORDS", help="events that hold all the words"),
        argument("--last", type=int, metavar="N", help="only the last N"),
        example='log --search "schema ada"',
    ),
    "why": Command(why, argument("id", metavar="ID"), example="why 3"),
}
