"""Mail that is not acted on in time is offered again, then goes to the lead, then to the person.

One background process for each team keeps the deadlines, and ends with the last of them.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

from crewpost.errors import CrewpostError
from crewpost.model import names, stamps
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt
from crewpost.store import backend_from_environment
from crewpost.team import settings
from crewpost.team.mail import reading, receipts
from crewpost.team.mail.mailbox import Draft
from crewpost.team.team import Team

LOCK = "escalation"

_LOOK_SECONDS = 0.25


def expect(team: Team, sender: str, message_id: str, within: float) -> None:
    ledger = team.store.ledger
    deadline = {"from": sender, "within": within, "due": ledger.now() + within, "step": 0}
    with ledger.transaction():
        notify = settings.get("escalation.notify").value
        ledger.set_fact("deadline", message_id, deadline | {"notify": notify})
    start_keeper(team)


def start_keeper(team: Team) -> None:
    if not team.store.locks.is_taken(LOCK):
        _detach([sys.executable, "-P", "-m", __name__, team.name], "")


def tell_person(command: str | None, text: str) -> None:
    """The person's own notify command gets the text on standard input."""
    if command:
        _detach(["/bin/sh", "-c", command], excerpt(text, 4_000) + "\n")


def advance(team: Team) -> None:
    """Take the next step for each message that is overdue, and forget those acted on."""
    ledger = team.store.ledger
    for message_id, deadline in ledger.facts("deadline").items():
        if deadline["due"] > ledger.now():
            with suppress(CrewpostError):  # Claude Code deletes an answer as soon as it has read it
                home, asker = team.receipts.home_of(deadline["from"])
                home.store.inboxes.remember(asker)
            continue
        progress = team.receipts.of(message_id)
        if _acted_on(team, progress) or not _escalate(team, progress, deadline):
            ledger.drop_fact("deadline", message_id)
        else:
            later = {"due": ledger.now() + deadline["within"], "step": deadline["step"] + 1}
            ledger.set_fact("deadline", message_id, deadline | later)


def _acted_on(team: Team, progress: receipts.Progress) -> bool:
    # Claude Code gives no receipt, so an answer has to stand for one.
    asked, mail = progress.message, []
    with suppress(CrewpostError):
        home, asker = team.receipts.home_of(asked.sender)
        mail = reading.everything(home, asker, reading.Query(since=stamps.seconds(asked.timestamp)))
    signatures = progress.to, f"{progress.to}@{team.name}"
    answers = (m for m in mail if m.sender in signatures and m.timestamp > asked.timestamp)
    answered = not progress.unread and any(message.kind == "text" for message in answers)
    return progress.reached(receipts.HANDLED) or answered


def _escalate(team: Team, progress: receipts.Progress, deadline: Record) -> bool:
    """Returns whether a further step is left."""
    message, to = progress.message, progress.to
    quoted = f"{message.sender} wrote:\n{excerpt(message.text, 20_000)}"
    recipient = [to, team.overseer_of(to), names.HUMAN][deadline["step"]]
    if deadline["step"]:
        text = f"{to} has not acted on message {message.id}. {progress.story} {quoted}"
    else:
        how = f"crewpost ack {message.id} --team {team.name} --as {to}"
        text = f"[PENDING ACTION] Act on this, then answer or run `{how}`. {quoted}"
    if deadline["step"] or not progress.unread:  # unread, it is on offer still
        with suppress(CrewpostError):  # the next step goes to someone else
            key = f"escalation:{message.id}:{deadline['step']}"
            team.mail.send(names.SYSTEM, [Draft(recipient, text, key, offline_tag="")])
    team.history.record("mail_escalated", names.SYSTEM, message.id, to=recipient)
    last = deadline["step"] > 0 and recipient == names.HUMAN
    if last:
        tell_person(deadline["notify"], text)
    return not last


def _detach(command: list[str], given: str) -> None:
    # Through a shell that exits at once, so that the caller has no child to wait for.
    subprocess.run(
        ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *command],
        input=given.encode(errors="replace"),
        env=os.environ | backend_from_environment().environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )


def _keep(team: Team) -> None:
    # Looked at again with the seat free: a sender that found it taken has started no other keeper.
    while team.store.ledger.facts("deadline") and (seat := team.store.locks.take(LOCK)):
        with seat:
            while team.store.ledger.facts("deadline"):
                team.store.roster.read()  # ends with the team
                with suppress(CrewpostError):
                    advance(team)
                time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    _keep(Team.open(sys.argv[1]))
