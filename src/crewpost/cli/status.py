"""`status` and `members`."""

import sys
import time

from crewpost.cli import output, requests
from crewpost.cli.command import Command, Options, argument, switch
from crewpost.cli.output import Span
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.team.team import Team

_MOST_LISTED = 10
_WATCH_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def status(options: Options) -> None:
    team = Team.open_board(options.name or options.team)
    redraws = options.watch and not options.json and sys.stdout.isatty()
    shown = None
    while True:
        began, facts = time.monotonic(), team.status()
        if team.roster.made_by_claude_code:  # which deletes its team when it exits
            team.back_up()
        if redraws or facts != shown:
            shown = facts
            if options.json:
                output.show_json(facts)
            else:
                spans = _render(facts, team.tasks.by_id(max_age=60))
                sys.stdout.write(_CLEAR_SCREEN * redraws)
                output.show_spans(spans)
            sys.stdout.flush()
        if not options.watch:
            return
        time.sleep(max(_WATCH_SECONDS, 4 * (time.monotonic() - began)))


def members(options: Options) -> None:
    facts = Team.open(options.name or options.team).status()
    keys = ("name", "state", "role", "model")
    rows = [[output.brief(str(member[key] or "")) for key in keys] for member in facts["members"]]
    if facts["warning"]:
        output.warn(facts["warning"])
    if options.json:
        output.show_json({key: facts[key] for key in ("team", "members")})
    else:
        output.show_spans(_member_table(rows, facts["members"]))


def progress(facts: Record) -> str:
    counts = facts["tasks"]
    parts = {
        "running": counts["in_progress"],
        "ready": len(facts["ready"]),
        "blocked": len(facts["blocked"]),
        "failed": len(facts["failed"]),
    }
    rest = "".join(f", {count} {word}" for word, count in parts.items() if count)
    return (
        f"{counts['completed']} of {output.counted(sum(counts.values()), 'task')} completed{rest}"
    )


def member_row(member: Record, facts: Record, tasks: Tasks) -> list[str]:
    doing = [tasks[task_id].label for task_id in member["tasks"] if task_id in tasks]
    unread = facts["unread"].get(member["name"])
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


def _usage_lines(facts: Record) -> list[str]:
    users = {"In all": facts["usage"]}
    users |= {member["name"]: member["usage"] for member in facts["members"]}
    users |= {f"{member['name']} (left)": member["usage"] for member in facts["former_members"]}
    return [f"{who}: {output.usage(used)}" for who, used in users.items() if used]


def _render(facts: Record, tasks: Tasks) -> list[Span]:
    """`tasks` was read after `facts`, and so lacks a task that was deleted meanwhile."""

    def holder(task_id: str) -> str:
        task = tasks.get(task_id)
        if task is None or not task.owner:
            return f"#{task_id}"
        return f"#{task_id} ({'failed' if task.failed else task.owner})"

    def label(task_id: str) -> str:
        return output.brief(tasks[task_id].label, 70) if task_id in tasks else f"#{task_id}"

    failed = [tasks[task_id] for task_id in facts["failed"] if task_id in tasks]
    members = {member["name"] for member in facts["members"]}
    running = [t for t in tasks.values() if t.status == "in_progress" and not t.hidden]
    sections = {
        "Waiting for an answer": [requests.render(request) for request in facts["requests"]],
        "Ready": [label(task_id) for task_id in facts["ready"]],
        "Blocked": [
            f"{label(task_id)} waits for {output.brief(', '.join(map(holder, blockers)))}"
            for task_id, blockers in facts["blocked"].items()
        ],
        "Failed": [f"{label(task.id)}: {output.brief(task.error or '')}" for task in failed],
        "Unreadable": [label(task_id) for task_id in facts["unreadable"]]
        + [f"The inbox of {name}" for name in facts["unreadable_inboxes"]],
        "Damaged, so shown in part (see `crewpost doctor`)": facts["damaged"],
        "Used": _usage_lines(facts),
        "Held by others": [f"{label(t.id)} ({t.owner})" for t in running if t.owner not in members],
        "Unread by others": [
            f"{name}: {count}"
            for name, count in facts["unread"].items()
            if count and name not in members
        ],
    }
    head = f"{facts['team']}{' (running)' if facts['running'] else ''}: {progress(facts)}"
    if facts["warning"]:
        head += f"\n{facts['warning']}"
    rows = [member_row(member, facts, tasks) for member in facts["members"]]
    spans = [Span(f"{head}\n\n"), *_member_table(rows, facts["members"], margin="  ")]
    for title, lines in sections.items():
        more = [f"and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
        if lines:
            block = output.indented("\n".join(lines[:_MOST_LISTED] + more))
            spans.append(Span(f"\n\n{title}:\n{block}"))
    return spans


_TEAM = argument("name", metavar="TEAM", nargs="?")

COMMANDS = {
    "status": Command(
        status, _TEAM, switch("--watch", "keep it up to date"), example="status release"
    ),
    "members": Command(members, _TEAM, example="members release"),
}
