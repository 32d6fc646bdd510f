"""`brief` and `mcp`, which agents call."""

from crewpost.cli import output
from crewpost.cli.command import Command, Options, member_of


def brief(options: Options) -> None:
    briefing = member_of(options).briefing()
    output.result(options.json, {"briefing": briefing}, briefing)


def serve_mcp(options: Options) -> None:
    import asyncio

    member = member_of(options)
    from crewpost.mcp import stdio

    asyncio.run(stdio.serve(member))


COMMANDS = {
    "brief": Command(brief, example="brief --as team-lead"),
    "mcp": Command(serve_mcp, example="mcp --team review --as ada"),
}
