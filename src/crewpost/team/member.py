"""Acting as one member of a team."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING

from crewpost.errors import Conflict, NotAllowed
from crewpost.model import payloads
from crewpost.model.envelope import PENDING_ACTION, Message
from crewpost.model.records import ControlCommand
from crewpost.model.task import Task
from crewpost.team import membership
from crewpost.team.mail.mailbox import Draft, Receipt
from crewpost.team.services import TeamServices

if TYPE_CHECKING:
    from crewpost.team.tasks.new_tasks import TaskRef


class Member:
    """Acts under one name. Get it from `Team.join` or `Team.member`."""

    def __init__(self, team: TeamServices, name: str, *, guessed: bool = False) -> None:
        self.team = team
        self.name = name
        self.guessed = guessed
        """The name came from a file or a shared session, and may be someone else's."""

    def __repr__(self) -> str:
        return f"<Member {self.name}@{self.team.name}>"

    def send(
        self,
        to: str,
        text: str,
        *,
        key: str | None = None,
        summary: str | None = None,
        interrupt: bool = False,
        within: float | None = None,
        offline_tag: str = PENDING_ACTION,
    ) -> Receipt:
        """Once this returns, the message is safe. With a `key`, a repeat stores nothing.

        With `interrupt`, the lead or the user ends the recipient's turn, so that it reads now.
        If it is not acted on `within` that many seconds, it is offered again and then escalated.
        """
        team = self.team
        if interrupt:
            team.presence.require_authority(self.name, "interrupt a member")
            to = membership.resolve(to, team.roster)
            if not team.presence.is_supervised(to):
                raise Conflict(
                    f"No run supervises {to}, so {to} cannot be interrupted and nothing was sent.",
                    "Send the message without an interrupt.",
                )
        draft = Draft(to, text, key, summary, offline_tag=offline_tag)
        [receipt] = team.mail.send(self.name, [draft])
        if within is not None and not receipt.duplicate:
            team.escalation.expect(self.name, receipt.id, within)
        if interrupt and not receipt.duplicate:
            team.control.send_for_member(ControlCommand(kind="interrupt", by=self.name, name=to))
        return receipt

    def set_mode(self, name: str, mode: str) -> Receipt:
        """For the lead or the user: set a member's permission mode."""
        from crewpost.team.permissions.modes import check_mode

        self.team.presence.require_authority(self.name, "set a mode")
        name = membership.resolve(name, self.team.roster)
        sender = self.team.roster.overseer_of(name)
        if self.team.presence.is_claude_code(name, self.team.roster):
            raise Conflict(
                f"{name} is an interactive Claude Code, which may drop a mode set from outside.",
                "Set the mode in that Claude Code's own window.",
            )
        request = payloads.build("mode_set_request", mode=check_mode(mode), sender=sender)
        return self.team.mail.send(sender, [Draft(name, request)])[0]

    def send_many(self, drafts: Iterable[Draft | tuple[str, str]]) -> list[Receipt]:
        """Send `(to, text)` pairs in one commit. If one is refused, none is sent."""
        return self.team.mail.send(self.name, drafts)

    def broadcast(
        self, text: str, *, key: str | None = None, summary: str | None = None
    ) -> list[Receipt]:
        """Send to every other member."""
        others = self.team.mail.others(self.name)
        return self.send_many(Draft(name, text, key, summary) for name in others)

    def acknowledge(self, message: Message | str, reply: str | None = None) -> None:
        """Tell the sender, through the message's receipt, that it was acted on."""
        self._refuse_guess()
        message_id = message if isinstance(message, str) else message.id
        self.team.receipts.acknowledge(self.name, message_id, reply)

    @property
    def may_consume(self) -> bool:
        """A guessed name never takes the mail of a member that may be running."""
        return not (self.guessed and self.team.presence.may_be_running(self.name, self.team.roster))

    def _refuse_guess(self) -> None:
        if not self.may_consume:
            raise NotAllowed(
                f"crewpost has only guessed that you are {self.name}, who may be running.",
                f"If you are {self.name}, say so with `--as {self.name}`.",
            )

    def peek(self, timeout: float = 0) -> list[Message]:
        """Unread mail, which stays unread."""
        return self.team.mail.peek(self.name, timeout)

    def receive(self, timeout: float = 0) -> AbstractContextManager[list[Message]]:
        """Unread mail, waiting up to `timeout` seconds for some.

        It is acknowledged when the block ends cleanly, and otherwise offered again.
        """
        self._refuse_guess()
        return self.team.mail.receive(self.name, timeout)

    def receive_async(self, timeout: float = 0) -> AbstractAsyncContextManager[list[Message]]:
        """`receive` for `async with`."""
        self._refuse_guess()
        return self.team.mail.receive_async(self.name, timeout)

    def briefing(self) -> str:
        """Who this is, the roster, open tasks, open requests and unread counts, in a few lines."""
        from crewpost.team import briefing

        return briefing.of(self.team, self.name)

    def claim(self, task: "TaskRef | None" = None, *, ttl: float | None = None) -> Task | None:
        """Take this task, or else the next ready one: None when there is none.

        With `ttl`, others may take it over after that many seconds unless it is renewed.
        """
        if task is None:
            return self.team.claims.claim_next(self.name, ttl=ttl)
        return self.team.claims.claim(self.name, task, ttl=ttl)

    def renew(self, task: "TaskRef", ttl: float, *, fence: int | None = None) -> Task:
        """Make the lease last `ttl` seconds from now."""
        return self.team.claims.renew(self.name, task, ttl, fence)

    def complete(
        self, task: "TaskRef", result: str | None = None, *, fence: int | None = None
    ) -> Task:
        """Pass the task that `claim` returned: it carries the fence. Raises ClaimLost."""
        return self.team.claims.complete(self.name, task, result, fence)

    def fail(self, task: "TaskRef", reason: str = "", *, fence: int | None = None) -> Task:
        """The task stays failed, and its dependants blocked, until someone retries it."""
        return self.team.claims.fail(self.name, task, reason or "No reason was given.", fence)

    def release(self, task: "TaskRef", *, fence: int | None = None) -> Task:
        """Put the task back for anyone."""
        return self.team.claims.release(self.name, task, fence)
