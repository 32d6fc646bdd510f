"""`read` and `inbox`."""

import argparse
import sys
import time

from crewpost.cli import output
from crewpost.cli.command import NOTHING_CAME, Command, Options, argument, seconds, switch, team_of
from crewpost.model import envelope, stamps
from crewpost.model.envelope import TEXT, Message
from crewpost.model.jsontext import Record
from crewpost.team import addresses
from crewpost.team.mail import reading
from crewpost.team.team import Team


def read(options: Options) -> int:
    if options.name:
        team, name = addresses.locate(options.name, options.team)
        viewer = team.identity(options.identity).value
    else:
        team = team_of(options)
        name = viewer = team.member(options.identity).name
    mark = name == viewer and not (options.peek or options.no_mark)
    if mark and not team.member(options.identity).may_consume:
        output.warn(
            f"That you are {name} is only a guess, so the mail stays unread. Add --as {name}."
        )
        mark = False
    query = reading.Query(
        sender=options.sender,
        since=options.since,
        limit=options.limit,
        everything=options.all,
        since_last_seen=options.since_last_seen,
        mark=mark,
        move_cursor=not (options.peek or options.no_update_seen),
        timeout=options.timeout or 0,
    )
    with reading.read(team.mail, name, viewer, query) as messages:
        show(messages, name, options)
        # If nobody reads the output any more, this raises, and the mail stays unread.
        sys.stdout.flush()
    return NOTHING_CAME if options.timeout is not None and not messages else 0


def show(messages: list[Message], name: str, options: Options) -> None:
    messages = envelope.folded(messages)
    if options.json:
        output.show_json([message.to_json() for message in messages])
    elif messages:
        for index, message in enumerate(messages):
            if index:
                output.show("")
            output.show_spans(_render(message))
    else:
        output.show(f"No unread mail for {name}.")


def inbox(options: Options) -> None:
    shown = None
    while True:
        teams = map(Team.open, Team.names()) if options.all_teams else [team_of(options)]
        rows = [row for team in teams for row in _inboxes(team, options)]
        if rows != shown:
            head = ("Inbox", "Unread", "New", "Kept", "Latest")
            output.result(options.json, rows, output.table([head, *map(_inbox_row, rows)]))
            sys.stdout.flush()
        if not options.watch:
            return
        shown = rows
        time.sleep(max(options.interval_ms, 50) / 1000)


def _inboxes(team: Team, options: Options) -> list[Record]:
    viewer = team.identity(options.identity).value if options.since_last_seen else None
    rows = []
    inboxes = team.mail.unread()
    for name in dict.fromkeys([*team.roster.members, *inboxes]):
        unread = inboxes.get(name, [])
        if unread is None:
            output.warn(f"The inbox of {name} cannot be read. See `crewpost doctor`.")
            continue
        counts = reading.counts(team.mail, name, unread, viewer)
        rows.append({"team": team.name, "name": name, **counts})
    team.close()
    return rows


def _inbox_row(row: Record) -> list[str]:
    counts = (str(row[key]) for key in ("unread", "new", "total"))
    latest = f"{output.age(row['latest'])} ago" if row["latest"] else ""
    return [output.brief(f"{row['name']}@{row['team']}"), *counts, latest]


def _render(message: Message) -> list[output.Span]:
    if envelope.is_bare_notice(message):
        line = output.brief(f"{message.sender} is idle, {message.timestamp}", 200)
        return [output.Span(line, message.color)]
    details = [f"From {message.sender}", message.timestamp]
    if message.kind != TEXT:
        details.append(message.kind)
    if message.redelivered:
        details.append("repeat")
    head = ", ".join(detail for detail in (*details, message.id) if detail)
    tag = f"[{envelope.PENDING_ACTION}] " if message.waited else ""
    body = output.indented(tag + _body(message))
    return [output.Span(output.brief(head, 200), message.color), output.Span(f"\n{body}")]


def _body(message: Message) -> str:
    notice = message.payload if message.kind == envelope.IDLE_NOTICE else None
    if notice is None:
        return message.text
    told = notice.fields
    task = told.get("completed_task_id")
    head = f"Task {task}: {told.get('completed_status')}." if task else None
    failure = f"Failed: {told['failure_reason']}" if told.get("failure_reason") else None
    parts = [head, told.get("summary"), failure, told.get("result")]
    return "\n".join(map(str, filter(None, parts)))


def timestamp(text: str) -> float:
    value = stamps.seconds(text.strip().upper())
    if value is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time: write it like 2027-01-31 or 2027-01-31T09:00Z"
        )
    return value


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number greater than 0")
    return int(text)


_LAST_SEEN = argument(
    "--since-last-seen",
    action=argparse.BooleanOptionalAction,
    default=True,
    help="also what another reader marked as read since you last looked",
)

COMMANDS = {
    "read": Command(
        read,
        argument("name", metavar="NAME[@TEAM]", nargs="?", help="another's mail stays unread"),
        switch("--peek", "change nothing"),
        argument("--timeout", type=seconds, metavar="SECONDS", help="wait this long for mail"),
        switch("--all", "handled mail too"),
        argument("--from", dest="sender", metavar="NAME", help="only this sender's"),
        argument(
            "--since",
            type=timestamp,
            metavar="TIME",
            help="only mail from then on, such as 2027-01-31",
        ),
        argument("--limit", type=count, metavar="N", help="only the latest N"),
        _LAST_SEEN,
        switch("--no-mark", "leave the mail unread"),
        switch("--no-update-seen", "leave the last-seen cursor where it is"),
        example="read --as team-lead --timeout 60",
    ),
    "inbox": Command(
        inbox,
        switch("--all-teams", "of every team"),
        _LAST_SEEN,
        switch("--watch", "print it again at every change"),
        argument(
            "--interval-ms",
            type=int,
            default=1000,
            metavar="N",
            help="between looks; default: 1000",
        ),
        example="inbox --all-teams",
    ),
}
