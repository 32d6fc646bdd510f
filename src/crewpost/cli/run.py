"""`run`."""

import asyncio
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TextIO

from crewpost.cli import output, summary
from crewpost.cli.command import FAILED, RULES, Command, Options, argument, seconds, switch
from crewpost.cli.progress import Progress
from crewpost.config import goal, team_file
from crewpost.errors import BadInput
from crewpost.model import names
from crewpost.model.jsontext import Record
from crewpost.runtime import detached
from crewpost.runtime.run import Run
from crewpost.runtime.startup import open_run
from crewpost.runtime.summary import Summary
from crewpost.runtime.supervisor import Supervisor
from crewpost.team.team import Team
from crewpost.team.toolbox import Toolbox

_NOT_REPEATED = ("--fresh", "--retry", "--json")
_CAPS = {
    "cost": (float, "US dollars"),
    "tokens": (int, "tokens"),
    "turns": (int, "model turns"),
    "time": (seconds, "seconds"),
    "members": (int, "members at once"),
}


def run(options: Options) -> int:
    file = _describe_team(options).hosting_only(options.only)
    file = file._replace(arguments=[word for word in options.words if word not in _NOT_REPEATED])
    if options.dry_run:
        members, tasks = [m.name for m in file.hosted], [task.key for task in file.tasks]
        sizes = f"{output.counted(len(members), 'member')} and {output.counted(len(tasks), 'task')}"
        would = {"team": file.name, "members": members, "tasks": tasks}
        output.result(options.json, would, f"{file.name} is ready to run, with {sizes}.")
        return 0
    if options.detach:
        arguments = [word for word in options.words if word not in ("--detach", "--json")]
        pid, log = detached.detach(file.name, arguments)
        text = f"{file.name} is running. End it with `crewpost stop --team {file.name}`."
        output.result(options.json, {"team": file.name, "pid": pid, "log": log}, text)
        return 0
    with open_run(file, fresh=options.fresh, retry=options.retry) as opened:
        stream = sys.stderr if options.json else sys.stdout
        outcome = supervise(opened, stream, verbose=options.verbose, stay=options.stay)
    output.result(options.json, outcome.to_json(), summary.render(outcome))
    return 0 if outcome.ok else FAILED


def supervise(opened: Run, stream: TextIO, *, verbose: bool = False, stay: bool = False) -> Summary:
    return asyncio.run(_supervise(opened, Progress(opened, stream, verbose), stay))


def _describe_team(options: Options) -> team_file.TeamFile:
    caps = {cap: value for cap in _CAPS if (value := getattr(options, f"max_{cap}")) is not None}
    overrides: Record = {"policy": {"allow": options.allow, "deny": options.deny}, "limits": caps}
    keys = "workspace", "setup", "check"
    overrides |= {key: value for key in keys if (value := getattr(options, key))}
    if options.file is None and options.goal is None:
        if options.fresh or not (options.stay or options.detach or options.team):
            options.usage_error("give a team file, or --goal TEXT")
        team = Team.open(options.team)
        if not (options.stay or options.detach or team.hosts.spawned()):
            raise BadInput(f"{team.name} has no spawned members.", "Give its team file.")
        return detached.hosting(team, overrides)
    if options.team:
        overrides["name"] = names.check(options.team, "team")
    if options.file is None:
        return goal.team_for(options.goal, options.lead, overrides)
    if options.goal is not None:
        overrides["goal"] = options.goal
    if options.lead:
        overrides["members"] = {names.LEAD: {"backend": options.lead}}
    return team_file.load(options.file, overrides, trusted=not options.dry_run)


async def _supervise(opened: Run, progress: Progress, stay: bool) -> Summary:
    supervisor = Supervisor(opened, _serve_tools, standing=stay)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            reason = "Interrupted." if number == signal.SIGINT else f"Stopped by {number.name}."
            # Not through the event loop, which stands still while the store's server is away.
            signal.signal(number, partial(_stop, supervisor, reason))
    async with progress.shown():
        return await supervisor.run()


def _stop(supervisor: Supervisor, reason: str, *_: object) -> None:
    supervisor.stop(reason)


def _serve_tools(
    toolboxes: Mapping[str, Toolbox], refused: Callable[[], None]
) -> AbstractAsyncContextManager[str]:
    from crewpost.mcp import http  # takes a second to import, and only models need it

    return http.serve(toolboxes, refused)


COMMANDS = {
    "run": Command(
        run,
        argument("file", metavar="FILE", nargs="?", help="a team file"),
        argument("--goal", metavar="TEXT", help="have a model lead a team to this goal"),
        argument("--lead", metavar="BACKEND", help="default: the first agent CLI installed"),
        argument(
            "--workspace",
            choices=["shared", "worktree"],
            help="default: worktree for a goal in a repository",
        ),
        argument("--setup", metavar="COMMAND", help="prepares each worktree"),
        argument("--check", metavar="COMMAND", help="must pass for every task that has no check"),
        switch("--dry-run", "check the team file, and run nothing that it names"),
        argument(
            "--only",
            action="append",
            default=[],
            metavar="NAME",
            help="run this member or group here",
        ),
        switch("--stay", "keep running when the board is finished"),
        switch("--detach", "--stay, in the background"),
        switch("--fresh", "discard what earlier runs did, and start over"),
        switch("--retry", "reopen the tasks that failed in earlier runs"),
        switch("--verbose", "show every event, the agents' words and tool calls included"),
        *RULES,
        *(
            argument(f"--max-{cap}", type=kind, metavar="N", help=f"at most N {unit}")
            for cap, (kind, unit) in _CAPS.items()
        ),
        example='run team.toml\n  crewpost run --goal "Add CSV export" --allow edit --max-cost 5',
    )
}
