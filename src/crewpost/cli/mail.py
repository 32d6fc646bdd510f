"""`send`, `broadcast` and `read`."""

import io
import sys

from crewpost.cli import output
from crewpost.cli.command import (
    NOTHING_CAME,
    Command,
    Options,
    argument,
    member_of,
    seconds,
    switch,
)
from crewpost.errors import NotFound
from crewpost.protocol import envelope, limits
from crewpost.protocol.envelope import TEXT, Message
from crewpost.team import roster
from crewpost.team.mail import Receipt
from crewpost.team.member import Member
from crewpost.team.team import Team, identity


def send(options: Options) -> None:
    to, _, team = options.to.partition("@")
    text = _text(options)
    sender = _sender(Team.open(options.team or team), options)
    receipt = sender.send(
        to, text, key=options.key, summary=options.summary, interrupt=options.interrupt
    )
    _warn_about(receipt)
    verb = "Queued for" if receipt.offline else "Sent to"
    output.result(options.json, receipt.to_json(), f"{verb} {receipt.to}: {receipt.id}")


def broadcast(options: Options) -> None:
    text = _text(options)
    receipts = _sender(Team.open(options.team), options).broadcast(text, key=options.key)
    for receipt in receipts:
        _warn_about(receipt)
    reached = ", ".join(receipt.to for receipt in receipts) or "no one: there are no other members"
    output.result(options.json, [receipt.to_json() for receipt in receipts], f"Sent to {reached}.")


def read(options: Options) -> int:
    member, timeout = member_of(options), options.timeout or 0
    if options.peek:
        _show(messages := member.peek(timeout), member, options)
    else:
        with member.receive(timeout) as messages:
            _show(messages, member, options)
            sys.stdout.flush()  # if the reader has gone, the mail must stay unread
    return NOTHING_CAME if options.timeout is not None and not messages else 0


def _show(messages: list[Message], member: Member, options: Options) -> None:
    messages = envelope.folded(messages)
    if options.json:
        output.show_json([message.to_json() for message in messages])
    else:
        output.show("\n\n".join(map(_render, messages)) or f"No unread mail for {member.name}.")


def _render(message: Message) -> str:
    notes = [
        message.timestamp,
        message.kind != TEXT and message.kind,
        message.redelivered and "repeat",
    ]
    head = ", ".join([f"From {message.sender}", *(str(note) for note in notes if note)])
    if envelope.is_bare_notice(message):
        return output.brief(f"{message.sender} is idle, {message.timestamp}", 200)
    return f"{output.brief(head, 200)}\n{output.indented(_body(message))}"


def _body(message: Message) -> str:
    notice = message.payload if message.kind == "idle_notification" else None
    if notice is None:
        return message.text
    told = notice.fields
    task = told.get("completed_task_id")
    head = task and f"Task {task}: {told.get('completed_status')}."
    failure = told.get("failure_reason") and f"Failed: {told['failure_reason']}"
    return "\n".join(
        map(str, filter(None, [head, told.get("summary"), failure, told.get("result")]))
    )


def _text(options: Options) -> str:
    if options.stdin == (options.text is not None):
        options.usage_error("give either TEXT or --stdin")
    if options.stdin:
        # One character past the limit is enough to be refused.
        given = io.TextIOWrapper(sys.stdin.buffer, "utf-8", "surrogateescape", newline="")
        return given.read(limits.MESSAGE_BYTES + 1)
    return str(options.text)


def _sender(team: Team, options: Options) -> Member:
    try:
        return team.member(options.identity)
    except NotFound:
        name = roster.check_new_name(identity(options.identity))
    # Claude Code takes mail from anyone, and a script or a CI job need not join to send some.
    output.warn(f"{name} is not a member of {team.name}, so no reply can reach it.")
    return Member(team, name)


def _warn_about(receipt: Receipt) -> None:
    if receipt.duplicate:
        output.warn(f"This key was used before, so nothing new was sent to {receipt.to}.")
    elif receipt.offline:
        output.warn(f"{receipt.to} is not running. The message waits in its inbox.")


_MESSAGE = (
    argument("text", nargs="?", metavar="TEXT"),
    switch("--stdin", "take the text from standard input"),
    argument("--key", help="messages with the same key are stored once, so a retry is harmless"),
)

COMMANDS = {
    "send": Command(
        send,
        argument("to", metavar="TO[@TEAM]"),
        *_MESSAGE,
        switch("--interrupt", "end the recipient's turn, so that it reads this now"),
        argument("--summary", help="a few words for Claude Code's preview"),
        example='send builder "The schema is ready."',
    ),
    "broadcast": Command(broadcast, *_MESSAGE, example='broadcast "Main is frozen."'),
    "read": Command(
        read,
        switch("--peek", "leave the mail unread"),
        argument("--timeout", type=seconds, metavar="SECONDS", help="wait this long for mail"),
        example="read --as team-lead --timeout 60",
    ),
}
