"""Mail that is not acted on in time is offered again, then goes to the lead, then to the user.

One background process for each team watches the deadlines, and ends with the last of them.
"""

import os
import subprocess
import sys
from contextlib import suppress

from crewpost.errors import CrewpostError
from crewpost.model import envelope, names, stamps
from crewpost.model.events.mail import MailEscalated
from crewpost.model.plaintext import excerpt
from crewpost.model.records import Deadline
from crewpost.store.selection import backend_from_environment
from crewpost.team import settings
from crewpost.team.mail import reading, receipts
from crewpost.team.mail.mailbox import Draft, Mail
from crewpost.team.mail.receipts import Progress, Receipts

LOCK = "escalation"
_KEEPER_MODULE = "crewpost.team.admin.deadline_keeper"


class Escalation:
    """The deadlines of a team's messages."""

    def __init__(self, mail: Mail, receipts: Receipts) -> None:
        self._mail = mail
        self._receipts = receipts
        self._store = mail.store
        self._ledger = mail.store.ledger

    def deadlines(self) -> dict[str, Deadline]:
        return self._ledger.records.all(Deadline)

    @property
    def has_keeper(self) -> bool:
        return self._store.locks.is_taken(LOCK)

    def expect(self, sender: str, message_id: str, within: float) -> None:
        notify = settings.get("escalation.notify").value
        due = self._ledger.now() + within
        with self._ledger.transaction():
            deadline = Deadline(sender=sender, within=within, due=due, notify=notify)
            self._ledger.records.put(deadline, message_id)
        self.start_keeper()

    def start_keeper(self) -> None:
        if not self.has_keeper:
            _detach([sys.executable, "-P", "-m", _KEEPER_MODULE, self._mail.team_name], "")

    def advance(self) -> None:
        """Takes the next step for each message that is overdue, and forgets those acted on."""
        for message_id, deadline in self.deadlines().items():
            if deadline.due > self._ledger.now():
                # Claude Code deletes an answer as soon as it has read it.
                with suppress(CrewpostError):
                    askers_mail, asker = self._receipts.reply_address(deadline.sender)
                    askers_mail.store.inboxes.back_up_unread(asker)
                continue
            progress = self._receipts.of(message_id)
            if self._was_acted_on(progress) or not self._escalate(progress, deadline):
                self._ledger.records.drop(Deadline, message_id)
            else:
                due = self._ledger.now() + deadline.within
                later = deadline.replace(due=due, step=deadline.step + 1)
                self._ledger.records.put(later, message_id)

    def _was_acted_on(self, progress: Progress) -> bool:
        if progress.reached(receipts.HANDLED):
            return True
        # Claude Code gives no receipt, so an answer has to stand for one.
        asked, mail = progress.message, []
        with suppress(CrewpostError):
            askers_mail, asker = self._receipts.reply_address(asked.sender)
            since = reading.Query(since=stamps.seconds(asked.timestamp))
            mail = reading.everything(askers_mail, asker, since)
        signatures = progress.to, f"{progress.to}@{self._mail.team_name}"
        answers = (m for m in mail if m.sender in signatures and m.timestamp > asked.timestamp)
        return not progress.unread and any(answer.kind == envelope.TEXT for answer in answers)

    def _escalate(self, progress: Progress, deadline: Deadline) -> bool:
        """Returns whether a further step is left."""
        message, to = progress.message, progress.to
        quoted = f"{message.sender} wrote:\n{excerpt(message.text, 20_000)}"
        recipients_in_turn = (to, self._store.roster.read().overseer_of(to), names.HUMAN)
        recipient = recipients_in_turn[deadline.step]
        is_reminder = deadline.step == 0
        if not is_reminder:
            text = f"{to} has not acted on message {message.id}. {progress.story} {quoted}"
        else:
            how = f"crewpost ack {message.id} --team {self._mail.team_name} --as {to}"
            text = f"[PENDING ACTION] Act on this, then answer or run `{how}`. {quoted}"
        # A message that is unread is still on offer, and needs no reminder.
        if not (is_reminder and progress.unread):
            # If this recipient cannot be reached, the next step goes to someone else.
            with suppress(CrewpostError):
                key = f"escalation:{message.id}:{deadline.step}"
                self._mail.send(names.SYSTEM, [Draft(recipient, text, key, offline_tag="")])
        self._ledger.record(MailEscalated(ref=message.id, to=recipient))
        is_last = not is_reminder and recipient == names.HUMAN
        if is_last:
            notify_user(deadline.notify, text)
        return not is_last


def notify_user(command: str | None, text: str, link: str | None = None) -> None:
    """Gives the text to the user's own notify command, on standard input."""
    if command:
        variables = {"CREWPOST_URL": link} if link else {}
        _detach(["/bin/sh", "-c", command], excerpt(text, 4_000) + "\n", variables)


def _detach(
    command: list[str], standard_input: str, variables: dict[str, str] | None = None
) -> None:
    # The shell exits at once, so the caller has no child to wait for.
    subprocess.run(
        ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *command],
        input=standard_input.encode(errors="replace"),
        env=os.environ | backend_from_environment().environment() | (variables or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )
