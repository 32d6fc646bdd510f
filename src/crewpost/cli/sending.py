"""`send`, `broadcast`, `request` and `ack`."""

import argparse
import io
import os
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
    team_of,
)
from crewpost.errors import BadInput
from crewpost.model import envelope, limits
from crewpost.model.envelope import TEXT, Message
from crewpost.team import addresses, membership, settings
from crewpost.team.mail.mailbox import Receipt
from crewpost.team.member import Member
from crewpost.team.team import Team

_WAIT_SECONDS = 60.0


def send(options: Options) -> int:
    text = _text(options)
    team, to = addresses.locate(options.to, options.team)
    sender = _sender(team, options.identity, options.team)
    if options.dry_run:
        return _dry_run(sender, [membership.resolve(to, team.roster)], text, options)
    tag = options.offline_action
    if tag is None:
        tag = settings.get("messaging.offline_action").value
    within = settings.get("escalation.within").value if options.within is None else options.within
    receipt = sender.send(
        to,
        text,
        key=options.key,
        summary=options.summary or output.brief(text),
        interrupt=options.interrupt,
        within=None if within is None else settings.seconds(within),
        offline_tag=envelope.PENDING_ACTION if tag is None else tag.strip("[] "),
    )
    _warn_about(receipt)
    line = f"{'Queued for' if receipt.offline else 'Sent to'} {receipt.to}: {receipt.id}"
    if not options.wait:
        output.result(options.json, receipt.to_json(), line)
        return 0
    if options.wait == "handled" and team.presence.is_claude_code(to, team.roster):
        output.warn(f"Claude Code does not tell what it has handled. Only an `ack` by {to} will.")
    progress = team.receipts.wait(receipt.id, options.wait, options.timeout)
    output.result(options.json, receipt.to_json() | progress.to_json(), f"{line}\n{progress.story}")
    return 0 if progress.reached(options.wait) else NOTHING_CAME


def broadcast(options: Options) -> int:
    text, team = _text(options), team_of(options)
    sender = _sender(team, options.identity, options.team)
    if options.dry_run:
        return _dry_run(sender, team.mail.others(sender.name), text, options)
    receipts = sender.broadcast(
        text, key=options.key, summary=options.summary or output.brief(text)
    )
    for receipt in receipts:
        _warn_about(receipt)
    reached = ", ".join(receipt.to for receipt in receipts) or "no one: there are no other members"
    output.result(options.json, [receipt.to_json() for receipt in receipts], f"Sent to {reached}.")
    return 0


def request(options: Options) -> int:
    from crewpost.cli import reading

    home, name = addresses.locate(options.sender, options.from_team or options.team)
    default_team = None if "@" in options.to else home.name
    team, to = addresses.locate(options.to, options.to_team or default_team)
    asker, earlier = home.member(name), {message.id for message in home.mail.peek(name)}

    def answers(message: Message) -> bool:
        theirs = message.sender in (to, f"{to}@{team.name}")
        return theirs and message.kind == TEXT and message.id not in earlier

    # The inbox is taken first, so that a refusal comes before anything is sent.
    with home.mail.consume(asker.name):
        _warn_about(_sender(team, name, home.name).send(to, options.text))
        came = home.mail.peek(name, options.timeout, answers)
        reply = home.mail.take(name, answers)
        reading.show(reply.messages, name, options)
        sys.stdout.flush()
        home.mail.mark_handled(name, reply)
    return 0 if came else NOTHING_CAME


def acknowledge(options: Options) -> None:
    member = member_of(options)
    member.acknowledge(options.id, options.text)
    output.result(options.json, member.team.receipts.of(options.id).to_json(), "Acknowledged.")


def _dry_run(sender: Member, recipients: list[str], text: str, options: Options) -> int:
    envelope.check_text(text, "The message")
    team = sender.team
    would = [
        {
            "id": None,
            "from": sender.name,
            "to": name,
            "offline": team.presence.is_gone(name, team.roster),
        }
        for name in recipients
    ]
    line = f"Would send from {sender.name} to {', '.join(recipients)} in {team.name}."
    output.result(options.json, would[0] if "to" in options else would, line)
    return 0


def _text(options: Options) -> str:
    file = getattr(options, "file", None)
    has_text = options.text is not None
    if (has_text and options.stdin) or not (has_text or options.stdin or file):
        options.usage_error("give either TEXT or --stdin")
    text = options.text
    if options.stdin:
        # One character past the limit is enough to be refused.
        given = io.TextIOWrapper(sys.stdin.buffer, "utf-8", "surrogateescape", newline="")
        text = given.read(limits.MESSAGE_BYTES + 1)
    if file and not os.path.isfile(file):
        raise BadInput(f"There is no file {file!r}.", "Check the path.")
    reference = f"File reference: {os.path.abspath(file)}" if file else None
    return "\n\n".join(part for part in (text, reference) if part)


def _sender(team: Team, stated: str | None, home: str | None) -> Member:
    sender, reachable = addresses.sender_in(team, stated, home)
    if not reachable:
        output.warn(f"{sender.name} is not a member of {team.name}, so no reply can reach it.")
    return sender


def _warn_about(receipt: Receipt) -> None:
    if receipt.duplicate:
        output.warn(f"This key was used before, so nothing new was sent to {receipt.to}.")
    elif receipt.offline:
        output.warn(f"{receipt.to} is not running. The message waits in its inbox.")


_MESSAGE = (
    argument("text", nargs="?", metavar="TEXT"),
    switch("--stdin", "take the text from standard input"),
    argument("--from", dest="identity", metavar="MEMBER", help="the same as --as"),
    argument("--key", help="messages with the same key are stored once, so a retry is safe"),
    argument("--summary", help="a few words for Claude Code's preview"),
    switch("--dry-run", "check it, and send nothing"),
)
_TIMEOUT = argument(
    "--timeout",
    type=seconds,
    default=_WAIT_SECONDS,
    metavar="SECONDS",
    help="how long to wait; default: 60",
)

COMMANDS = {
    "send": Command(
        send,
        argument("to", metavar="TO[@TEAM]"),
        *_MESSAGE,
        argument("--file", metavar="PATH", help="add the file's full path to the text"),
        switch("--interrupt", "end the recipient's turn, so that it reads this now"),
        argument("--wait", choices=["delivered", "handled", "acknowledged"], help="for a receipt"),
        _TIMEOUT,
        argument("--within", metavar="TIME", help="escalate it unless it is acted on by then"),
        argument("--offline-action", metavar="TAG", help="in place of PENDING ACTION"),
        example='send builder "The schema is ready."',
    ),
    "broadcast": Command(broadcast, *_MESSAGE, example='broadcast "Main is frozen."'),
    "request": Command(
        request,
        argument("sender", metavar="FROM"),
        argument("to", metavar="TO"),
        argument("text", metavar="TEXT"),
        argument("--from-team", metavar="TEAM", help="the sender's team"),
        argument("--to-team", metavar="TEAM", help="the recipient's team"),
        _TIMEOUT,
        # atm has this option. It is accepted and ignored, since nothing here polls.
        argument("--poll-interval", help=argparse.SUPPRESS),
        example='request human reviewer "Is the diff safe?"',
    ),
    "ack": Command(
        acknowledge,
        argument("id", metavar="ID"),
        argument("text", nargs="?", metavar="REPLY"),
        example='ack 01a2d4cf-2caf-71ec-837d-f64f2b22322b "Done."',
    ),
}
