"""`status` and `members`."""

import sys
import time

from crewpost.cli import merge_queue, output, requests
from crewpost.cli.command import Command, Options, argument, switch
from crewpost.cli.output import Span
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.task import State
from crewpost.team.team import Team

_MOST_LISTED = 10
_WATCH_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def status(options: Options) -> None:
    team = Team.open_board(options.name or options.team)
    redraws = options.watch and not options.json and sys.stdout.isatty()
    shown = None
    while True:
        began, state = time.monotonic(), team.status()
        # Claude Code deletes its team when it exits.
        if team.roster.made_by_claude_code:
            team.back_up()
        if redraws or state != shown:
            shown = state
            if options.json:
                output.show_json(state)
            else:
                spans = _render(state, team.tasks.by_id(max_age=60))
                if redraws:
                    sys.stdout.write(_CLEAR_SCREEN)
                output.show_spans(spans)
            sys.stdout.flush()
        if not options.watch:
            return
        time.sleep(max(_WATCH_SECONDS, 4 * (time.monotonic() - began)))


def members(options: Options) -> None:
    state = Team.open(options.name or options.team).status()
    keys = ("name", "state", "role", "model")
    rows = [[output.brief(str(member[key] or "")) for key in keys] for member in state["members"]]
    if state["warning"]:
        output.warn(state["warning"])
    if options.json:
        output.show_json({key: state[key] for key in ("team", "members")})
    else:
        output.show_spans(_member_table(rows, state["members"]))


def progress(state: Record) -> str:
    counts = state["tasks"]
    in_review, queued = len(state["in_review"]), len(state["queue"]["entries"])
    parts = {
        "running": counts["in_progress"] - in_review - queued,
        "in review": in_review,
        "queued": queued,
        "ready": len(state["ready"]),
        "blocked": len(state["blocked"]),
        "failed": len(state["failed"]),
        "cancelled": len(state["cancelled"]),
    }
    rest = "".join(f", {count} {word}" for word, count in parts.items() if count)
    return (
        f"{counts['completed']} of {output.counted(sum(counts.values()), 'task')} completed{rest}"
    )


def member_row(member: Record, state: Record, tasks: Tasks) -> list[str]:
    doing = [tasks[task_id].label for task_id in member["tasks"] if task_id in tasks]
    unread = state["unread"].get(member["name"])
    return [
        output.brief(member["name"], 40),
        member["state"] + (f" {output.age(member['since'])}" if member["since"] else ""),
        f"{unread} unread" if unread else "",
        output.brief(member["detail"] or ", ".join(doing), 70),
    ]


def _member_table(rows: list[list[str]], members: list[Record], margin: str = "") -> list[Span]:
    """Each row begins with a member's name, which is shown in that member's colour."""
    spans: list[Span] = []
    lines = output.table(rows).split("\n") if rows else []
    for line, (name, *_), member in zip(lines, rows, members, strict=True):
        start = f"\n{margin}" if spans else margin
        spans += [Span(start), Span(name, member["color"]), Span(line.removeprefix(name))]
    return spans


def _usage_lines(state: Record) -> list[str]:
    users = {"In all": state["usage"]}
    users |= {member["name"]: member["usage"] for member in state["members"]}
    users |= {f"{member['name']} (left)": member["usage"] for member in state["former_members"]}
    return [f"{who}: {output.usage(used)}" for who, used in users.items() if used]


def _render(state: Record, tasks: Tasks) -> list[Span]:
    """`tasks` was read after `state`, and so lacks a task that was deleted meanwhile."""

    def blocker(task_id: str) -> str:
        task = tasks.get(task_id)
        if task is None or not task.owner:
            return f"#{task_id}"
        return f"#{task_id} ({task.member or task.state})"

    def label(task_id: str) -> str:
        return output.brief(tasks[task_id].label, 70) if task_id in tasks else f"#{task_id}"

    failed = [tasks[task_id] for task_id in state["failed"] if task_id in tasks]
    members = {member["name"] for member in state["members"]}
    running = [t for t in tasks.values() if t.state is State.WORKING and not t.hidden]
    sections = {
        "Waiting for an answer": [requests.render(request) for request in state["requests"]],
        "Merge queue": merge_queue.lines(state["queue"], tasks),
        "In review": [label(task_id) for task_id in state["in_review"]],
        "Ready": [label(task_id) for task_id in state["ready"]],
        "Blocked": [
            f"{label(task_id)} waits for {output.brief(', '.join(map(blocker, blockers)))}"
            for task_id, blockers in state["blocked"].items()
        ],
        "Failed": [f"{label(task.id)}: {output.brief(task.error or '')}" for task in failed],
        "Unreadable": [label(task_id) for task_id in state["unreadable"]]
        + [f"The inbox of {name}" for name in state["unreadable_inboxes"]],
        "Damaged, so shown in part (see `crewpost doctor`)": state["damaged"],
        "Used": _usage_lines(state),
        "Held by others": [f"{label(t.id)} ({t.owner})" for t in running if t.owner not in members],
        "Unread by others": [
            f"{name}: {count}"
            for name, count in state["unread"].items()
            if count and name not in members
        ],
    }
    head = f"{state['team']}{' (running)' if state['running'] else ''}: {progress(state)}"
    if state["warning"]:
        head += f"\n{state['warning']}"
    if state["last_run"] and state["last_run"]["reason"]:
        head += f"\nThe last run stopped early. {output.brief(state['last_run']['reason'], 300)}"
    rows = [member_row(member, state, tasks) for member in state["members"]]
    spans = [Span(f"{head}\n\n"), *_member_table(rows, state["members"], margin="  ")]
    for title, lines in sections.items():
        if lines:
            block = output.indented("\n".join(output.first_of(lines, _MOST_LISTED)))
            spans.append(Span(f"\n\n{title}:\n{block}"))
    return spans


_TEAM = argument("name", metavar="TEAM", nargs="?")

COMMANDS = {
    "status": Command(
        status, _TEAM, switch("--watch", "keep it up to date"), example="status release"
    ),
    "members": Command(members, _TEAM, example="members release"),
}
