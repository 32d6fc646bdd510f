"""`pr`."""

import signal
import sys
from functools import partial
from typing import TextIO

from crewpost.cli import output, run
from crewpost.cli.command import FAILED, Command, Options, argument, seconds, switch, team_of
from crewpost.config.team_file import TeamFile
from crewpost.pull_requests.following import Follower, Patience
from crewpost.pull_requests.publishing import Choices, Published, open_publisher
from crewpost.runtime import detached
from crewpost.runtime.startup import open_run

_USUAL = Patience()


def pull_request(options: Options) -> int:
    if options.follow and options.dry_run:
        options.usage_error("give either --follow or --dry-run")
    if options.rounds < 1 or options.interval <= 0:
        options.usage_error("--rounds and --interval must be greater than 0")
    team = team_of(options)
    choices = Choices(
        task=options.id,
        remote=options.remote,
        base=options.base,
        branch=options.branch,
        title=options.title,
        with_users_commits=options.with_my_commits,
    )
    progress = sys.stderr if options.json else sys.stdout
    with open_publisher(team, choices, by=team.member(options.identity).name) as publisher:
        file = detached.as_last_run(team) if options.follow else None
        with output.working("Preparing the pull request"):
            published = publisher.publish(dry_run=options.dry_run)
        text = _would_do(published) if options.dry_run else _done(published)
        if file is None:
            output.result(options.json, published.to_json(), text)
            return 0
        _tell(progress, f"{text}\nFollowing its CI and its comments. Ctrl-C ends that.")
        follower = Follower(
            publisher,
            published,
            file,
            Patience(options.rounds, options.wait, options.interval),
            run_team=partial(_run_team, progress),
            tell=partial(_tell, progress),
        )
        followed = follower.follow()
    outcome = {"rounds": followed.rounds, "ok": followed.ok, "reason": followed.reason}
    shown = followed.published._replace(created=published.created).to_json() | outcome
    output.result(options.json, shown, followed.reason)
    return 0 if followed.ok else FAILED


def _done(published: Published) -> str:
    if published.created:
        verb = "Opened"
    else:
        verb = "Updated" if published.pushed else "There were no new commits for"
    return "\n".join([*published.notes, f"{verb} {published.url}"])


def _would_do(published: Published) -> str:
    push = f"push {published.commit[:10]} to {published.branch}, and " if published.pushed else ""
    action = (
        f"update {published.url}" if published.url else f"open a pull request into {published.base}"
    )
    text = output.indented(f"{published.title}\n\n{published.body}")
    return "\n".join([*published.notes, f"This would {push}{action}:", "", text])


def _tell(stream: TextIO, text: str) -> None:
    output.write(f"{text}\n", stream)
    stream.flush()


def _run_team(stream: TextIO, file: TeamFile) -> str | None:
    # A run takes these signals over, and between runs they must end this command again.
    handlers = {
        each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        with open_run(file) as opened:
            return run.supervise(opened, stream).stopped
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


COMMANDS = {
    "pr": Command(
        pull_request,
        argument("id", metavar="ID", nargs="?", help="one task; default: the team's whole branch"),
        argument("--base", metavar="BRANCH", help="default: the branch that the team started from"),
        argument("--branch", metavar="NAME", help="to push to; default: crewpost/TEAM[.pr-ID]"),
        argument("--remote", metavar="NAME", help="default: origin, or the only one"),
        argument("--title", metavar="TEXT", help="default: the first task's subject"),
        switch("--with-my-commits", "also publish your unpushed commits that the team built on"),
        switch("--dry-run", "print the title and the text, and push nothing"),
        switch("--follow", "have the team fix failed CI and answer review comments"),
        argument(
            "--rounds", type=int, default=_USUAL.rounds, metavar="N", help="of fixes; default: 3"
        ),
        argument(
            "--wait",
            type=seconds,
            default=_USUAL.wait,
            metavar="TIME",
            help="stop following when nothing new has come for so long; default: 30m",
        ),
        argument(
            "--interval",
            type=seconds,
            default=_USUAL.interval,
            metavar="TIME",
            help="between looks at the forge; default: 30s",
        ),
        example="pr --follow",
    )
}
