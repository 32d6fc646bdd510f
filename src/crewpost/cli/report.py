"""`report`."""

import sys

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch, team_of
from crewpost.report import building, html, junit, markdown, terminal
from crewpost.report.changes import Changes


def report(options: Options) -> None:
    if options.json and options.format != "text":
        options.usage_error("give either --json or --format")
    team = team_of(options)
    changes = Changes.find(team)
    built = building.build(team, changes)
    if options.json:
        output.show_json(built.to_json())
    elif options.format == "text":
        output.write(terminal.render(built, everything=options.all), sys.stdout)
    elif options.format == "markdown":
        _write_file(markdown.render(built, sys.maxsize if options.all else markdown.SUMMARY_BYTES))
    elif options.format == "html":
        _write_file(html.render(built, changes))
    else:
        _write_file(junit.render(built))


def _write_file(text: str) -> None:
    """These formats are UTF-8, whatever the terminal's encoding is."""
    sys.stdout.buffer.write(text.encode())


COMMANDS = {
    "report": Command(
        report,
        argument(
            "--format",
            choices=["text", "markdown", "html", "junit"],
            default="text",
            help="default: text",
        ),
        switch("--all", "leave nothing out of a long text or Markdown report"),
        example="report\n  crewpost report --format html > report.html",
    )
}
