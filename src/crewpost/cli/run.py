"""`run`."""

import asyncio
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TextIO

from crewpost.backlog import importing
from crewpost.backlog.items import Backlog
from crewpost.cli import backlog, output, run_team, summary, web
from crewpost.cli.command import FAILED, RULES, Command, Options, argument, switch
from crewpost.cli.progress import Progress
from crewpost.cli.run_team import Wanted
from crewpost.config.agents import AgentChoice
from crewpost.config.team_file import TeamFile
from crewpost.model import names
from crewpost.model.plaintext import listed
from crewpost.runtime import detached
from crewpost.runtime.run import Run
from crewpost.runtime.startup import open_run
from crewpost.runtime.summary import Summary
from crewpost.runtime.supervisor import Supervisor
from crewpost.team.toolbox import Toolbox

_NOT_REPEATED = ("--fresh", "--retry", "--json")
_NO_CHECK = (
    "There is no check, so nothing tests the work before it counts as completed. "
    "Give one with --check, such as --check 'pytest -q'."
)


def run(options: Options) -> int:
    wanted = run_team.described_by(options)
    file = wanted.file.hosting_only(options.only)
    file = file._replace(arguments=[word for word in options.words if word not in _NOT_REPEATED])
    lacks_check = wanted.backlog is not None and file.defaults.check is None
    if lacks_check and (options.dry_run or options.detach):
        output.warn(_NO_CHECK)
    if options.dry_run:
        _show_dry_run(wanted._replace(file=file), options)
        return 0
    if options.detach:
        arguments = [word for word in options.words if word not in ("--detach", "--json")]
        pid, log = detached.detach(file.name, arguments)
        text = f"{file.name} is running. End it with `crewpost stop --team {file.name}`."
        started = {"team": file.name, "pid": pid, "log": log}
        if link := web.link_in(log, options):
            started["url"], text = link, f"{text}\n{web.announcement(link)}"
        output.result(options.json, started, text)
        return 0

    with (
        web.page_for_run(options) as start_page,
        open_run(file, fresh=options.fresh, retry=options.retry) as opened,
    ):
        if wanted.backlog:
            _import(wanted.backlog, opened)
        stream = sys.stderr if options.json else sys.stdout
        link = start_page(file.name)
        outcome = supervise(opened, stream, verbose=options.verbose, stay=options.stay, link=link)
    lines = [summary.render(outcome)]
    if lacks_check and outcome.tasks:
        lines.append("No check has tested this work, since the run was given no --check.")
    output.result(options.json, outcome.to_json(), "\n".join(lines))
    return 0 if outcome.ok else FAILED


def supervise(
    opened: Run,
    stream: TextIO,
    *,
    verbose: bool = False,
    stay: bool = False,
    link: str | None = None,
) -> Summary:
    return asyncio.run(_supervise(opened, Progress(opened, stream, verbose, link), stay))


def _show_dry_run(wanted: Wanted, options: Options) -> None:
    file, lines = wanted.file, []
    members, keys = [member.name for member in file.hosted], [task.key for task in file.tasks]
    if wanted.backlog:
        imported = importing.preview(wanted.backlog, wanted.board)
        for notice in backlog.notices(imported):
            output.warn(notice)
        keys = [task.key for task in (*wanted.board, *imported.added)]
        lines += backlog.graph_of(imported, wanted.board)
        lines += [backlog.account(wanted.backlog, imported, "Would add"), _lineup_of(file)]
    sizes = f"{output.counted(len(members), 'member')} and {output.counted(len(keys), 'task')}"
    lines.append(f"{file.name} is ready to run, with {sizes}.")
    would = {"team": file.name, "members": members, "tasks": keys}
    output.result(options.json, would, "\n".join(lines))


def _import(source: Backlog, opened: Run) -> None:
    imported = importing.apply(source, opened.team.tasks, by=names.HUMAN)
    lines = [*backlog.notices(imported), backlog.account(source, imported, "Added")]
    if source.specs and opened.project:
        lines.append("Members read the backlog's documents as you have them, committed or not.")
    lines.append(_lineup_of(opened.file))
    if opened.file.defaults.check is None:
        lines.append(_NO_CHECK)
    for line in lines:
        opened.team.history.announce(line)


def _lineup_of(file: TeamFile) -> str:
    workers = [member.name for member in file.members if member.role is None]
    sentences = [f"The tasks go to {listed(workers)}."]
    if file.defaults.reviewer:
        agent = AgentChoice.of_member(file.table["members"][file.defaults.reviewer])
        sentences.append(f"The reviewer is {agent}.")
    if file.defaults.check:
        sentences.append(f"The check is `{file.defaults.check}`.")
    return " ".join(sentences)


async def _supervise(opened: Run, progress: Progress, stay: bool) -> Summary:
    supervisor = Supervisor(opened, _serve_tools, stays_up=stay)
    stopping = [signal.SIGINT, signal.SIGTERM]
    # `nohup` ignores this signal so that the run outlives its terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stopping.append(signal.SIGHUP)
    for number in stopping:
        reason = "Interrupted." if number == signal.SIGINT else f"Stopped by {number.name}."
        # The handler is not the event loop's, which stands still while the store's server is away.
        signal.signal(number, partial(_stop, supervisor, reason))
    async with progress.shown():
        return await supervisor.run()


def _stop(supervisor: Supervisor, reason: str, *_: object) -> None:
    supervisor.stop(reason)


def _serve_tools(
    toolboxes: Mapping[str, Toolbox], refused: Callable[[], None]
) -> AbstractAsyncContextManager[str]:
    # This package takes a second to import, and only models need it.
    from crewpost.mcp import http

    return http.serve(toolboxes, refused)


COMMANDS = {
    "run": Command(
        run,
        argument("file", metavar="FILE", nargs="?", help="a backlog, or a team file"),
        argument("--goal", metavar="TEXT", help="have a model lead a team to this goal"),
        *backlog.OPTIONS,
        argument(
            "--agent",
            action="append",
            default=[],
            metavar="AGENT[/MODEL]",
            help="does the tasks; repeats; default: every agent CLI installed",
        ),
        argument("--lead", metavar="AGENT[/MODEL]", help="default: the first of those agents"),
        argument("--reviewer", metavar="AGENT[/MODEL]", help="approves each task before it merges"),
        argument("--model", help="for the lead's agent, or the only agent; default: the CLI's own"),
        argument(
            "--workspace",
            choices=["shared", "worktree"],
            help="default: worktree for a backlog, and for a goal in a repository",
        ),
        argument("--setup", metavar="COMMAND", help="prepares each worktree"),
        argument("--check", metavar="COMMAND", help="must pass for every task that has no check"),
        switch("--dry-run", "check the team file or draw the backlog, and run nothing"),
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
        switch("--unattended", "never wait for an answer: deny at once what no rule allows"),
        switch("--verbose", "show every event, the agents' words and tool calls included"),
        *web.RUN_OPTIONS,
        *RULES,
        *(
            argument(f"--max-{cap}", type=kind, metavar="N", help=f"at most N {unit}")
            for cap, (kind, unit) in run_team.CAPS.items()
        ),
        example='run tasks.md --check "pytest -q" --unattended\n  crewpost run team.toml\n'
        '  crewpost run --goal "Add CSV export" --allow edit --max-cost 5',
    )
}
