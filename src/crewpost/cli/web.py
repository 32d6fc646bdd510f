"""`web`."""

import sys

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument


def web(options: Options) -> None:
    from crewpost.web import server

    def announce(link: str) -> None:
        output.result(
            options.json, {"url": link}, f"{link}\nWhoever has this link can act for you."
        )
        sys.stdout.flush()

    server.serve(options.team, options.observe, options.port, announce)


COMMANDS = {
    "web": Command(
        web,
        argument("--observe", metavar="FILE", help="show the team in this stream or transcript"),
        argument("--port", type=int, default=0, help="default: any that is free"),
        example="web --team release",
    ),
}
