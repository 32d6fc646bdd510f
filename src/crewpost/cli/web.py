"""`web`, and the page that `run --web` serves."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch
from crewpost.team.team import Team

_LINK_LINE = "The team's page: "
_WARNING = "Whoever has this link can act for you."

RUN_OPTIONS = (
    switch("--web", "also serve the team's page, for as long as the run lasts"),
    argument("--web-port", type=int, metavar="PORT", help="--web, on this port"),
    argument("--web-url", metavar="URL", help="--web, behind your tunnel or proxy at this address"),
)


def web(options: Options) -> None:
    from crewpost.web.address import Address, listen
    from crewpost.web.observed import ObservedSite
    from crewpost.web.server import Server
    from crewpost.web.site import TeamSite

    with listen(options.port) as listener:
        address = Address.new(listener.getsockname()[1], options.url)
        site: ObservedSite | TeamSite
        if options.observe:
            site = ObservedSite(address, options.observe)
        else:
            site = TeamSite(address, options.team and Team.open_board(options.team).name)
        text = f"{address.link}\n{_WARNING}"
        if options.url:
            text += f" Have your proxy forward it to http://127.0.0.1:{address.port}."
        output.result(options.json, {"url": address.link, "port": address.port}, text)
        sys.stdout.flush()
        Server(site.routes(), site.revision, address).run(listener)


@contextmanager
def page_for_run(options: Options) -> Iterator[Callable[[str], str | None]]:
    """Takes the port before the run changes anything.

    Yields the function that starts a team's page, and returns its link if the user wants a page.
    """
    if not _wants_a_page(options):
        yield lambda _: None
        return
    from crewpost.web import companion
    from crewpost.web.address import Address, listen

    with listen(options.web_port or 0) as listener, ExitStack() as pages:
        address = Address.new(listener.getsockname()[1], options.web_url)

        def start(team: str) -> str:
            pages.enter_context(companion.serving(team, listener, address))
            stream = sys.stderr if options.json else sys.stdout
            output.write(f"{announcement(address.link)}\n", stream)
            stream.flush()
            return address.link

        yield start


def announcement(link: str) -> str:
    return f"{_LINK_LINE}{link}\n{_WARNING}"


def link_in(log: str, options: Options) -> str | None:
    """The link of the run that has just been started in the background with these options."""
    if not _wants_a_page(options):
        return None
    with open(log, errors="replace") as lines:
        links = [line.removeprefix(_LINK_LINE) for line in lines if line.startswith(_LINK_LINE)]
    return links[-1].strip()


def _wants_a_page(options: Options) -> bool:
    return bool(options.web or options.web_url) or options.web_port is not None


COMMANDS = {
    "web": Command(
        web,
        argument("--observe", metavar="FILE", help="show the team in this stream or transcript"),
        argument("--port", type=int, default=0, help="default: any that is free"),
        argument("--url", help="the address at which your tunnel or proxy serves the page"),
        example="web --team release",
    ),
}
