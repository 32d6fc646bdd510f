"""`run`."""

import asyncio
import signal
import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from crewpost.cli import output
from crewpost.cli.command import FAILED, Command, Options, argument, switch
from crewpost.cli.progress import Progress
from crewpost.protocol import names
from crewpost.protocol.jsontext import Record
from crewpost.runtime import teamfile
from crewpost.runtime.opening import Run, open_run
from crewpost.runtime.summary import Summary
from crewpost.runtime.supervisor import Supervisor
from crewpost.runtime.toolbox import Toolbox

_MOST_LISTED = 40


def run(options: Options) -> int:
    file = teamfile.load(options.file)
    if options.team:
        file = file._replace(name=names.check(options.team, "team"))
    with open_run(file, fresh=options.fresh, retry=options.retry) as opened:
        progress = Progress(opened, sys.stderr if options.json else sys.stdout, options.verbose)
        summary = asyncio.run(_supervise(opened, progress))
    output.result(options.json, summary.to_json(), _render(summary))
    return 0 if summary.ok else FAILED


async def _supervise(opened: Run, progress: Progress) -> Summary:
    supervisor = Supervisor(opened, _serve_tools)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            reason = "Interrupted." if number == signal.SIGINT else f"Stopped by {number.name}."
            asyncio.get_running_loop().add_signal_handler(number, supervisor.stop, reason)
    async with progress.shown():
        return await supervisor.run()


def _serve_tools(toolboxes: Mapping[str, Toolbox]) -> AbstractAsyncContextManager[str]:
    from crewpost.mcp import http  # takes a second to import, and only models need it

    return http.serve(toolboxes)


def _render(summary: Summary) -> str:
    done = sum(task["outcome"] == "completed" for task in summary.tasks)
    total = output.counted(len(summary.tasks), "task")
    lines = [
        "",
        f"{summary.team}: {done} of {total} completed in {output.duration(summary.seconds)}.",
    ]
    # What went wrong comes last, where the eye lands, and is the last to be left out.
    listed = sorted(
        summary.tasks, key=lambda task: ("completed", "blocked", "failed").index(task["outcome"])
    )
    if len(listed) > _MOST_LISTED:
        lines.append(f"  ({len(listed) - _MOST_LISTED:,} more are in `crewpost tasks list`)")
    if listed:
        lines.append(output.indented(output.table(map(_task_row, listed[-_MOST_LISTED:]))))
    for member in summary.members:
        if member["usage"]:
            lines.append(f"{member['name']} used {_usage(member['usage'])}.")
        if member["state"] == "failed" and member["detail"] != summary.stopped:
            lines.append(f"{member['name']} failed: {member['detail']}")
    team = f"--team {summary.team}"
    lines += [
        f"{name} has {output.counted(count, 'unread message')}: crewpost read --as {name} {team}"
        for name, count in summary.unread.items()
    ]
    if summary.stopped:
        lines.append(f"{summary.stopped} The same command carries on from here.")
    if failed := [task for task in summary.tasks if task["outcome"] == "failed"]:
        show = f"`crewpost tasks show {failed[0]['id']} {team}`"
        lines.append(f"See why with {show}. Run again with --retry to reopen failed tasks.")
    return "\n".join(lines)


def _task_row(task: Record) -> list[str]:
    return [
        task["outcome"],
        output.brief(task["key"] or f"#{task['id']}", 30),
        task["member"] or "",
        output.brief(task["reason"] or task["result"] or "", 90),
    ]


def _usage(usage: Record) -> str:
    cost = "cost unknown" if usage["cost_usd"] is None else f"${usage['cost_usd']:.4f}"
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    return f"{output.counted(usage['turns'], 'turn')}, {tokens}, {cost}"


COMMANDS = {
    "run": Command(
        run,
        argument("file", metavar="FILE", help="a team file"),
        switch("--fresh", "discard what earlier runs did, and start over"),
        switch("--retry", "reopen the tasks that failed in earlier runs"),
        switch("--verbose", "show every event, the agents' words and tool calls included"),
        example="run team.toml",
    )
}
