"""`telemetry`."""

import sys
import time

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch, team_of
from crewpost.team.team import Team
from crewpost.telemetry import records

_METRICS_SECONDS = 10


def telemetry(options: Options) -> None:
    if not options.otlp:
        for batch in Team.history_of(options.team).batches(options.after, follow=options.follow):
            for event in batch:
                output.show_json(records.of(event, bodies=options.bodies))
            sys.stdout.flush()
        return
    from crewpost.telemetry.otlp import Exporter

    team = team_of(options)
    exporter, due, last = Exporter(team, bodies=options.bodies), 0.0, options.after
    for batch in team.history.batches(options.after, follow=options.follow):
        if batch or time.monotonic() >= due:
            exporter.send(batch)
            due = time.monotonic() + _METRICS_SECONDS
        if batch:
            last = batch[-1].seq
    output.result(options.json, {"last": last}, f"Sent the events up to number {last}.")


COMMANDS = {
    "telemetry": Command(
        telemetry,
        switch("--otlp", "send spans and metrics, in place of printing JSON lines"),
        switch("--follow", "go on as events come"),
        argument("--after", type=int, default=0, metavar="SEQ", help="only later events"),
        switch("--bodies", "include messages, subjects, commands and results"),
        example="telemetry --otlp --follow",
    )
}
