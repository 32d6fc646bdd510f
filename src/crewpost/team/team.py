"""A team: the library's front door."""

import os
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from crewpost.errors import BadInput, Conflict, NotFound, StoreError, choices
from crewpost.model import envelope, names
from crewpost.model.envelope import Message
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.store import backend_from_environment
from crewpost.store.contract import Store, StoreBackend
from crewpost.team import choosing, settings
from crewpost.team import membership as rosters
from crewpost.team.history.log import History
from crewpost.team.liveness import hosts, sessions
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.member import Member

if TYPE_CHECKING:  # imported on first use: sending mail should not pay for the rest
    from crewpost.team.liveness.control import Control
    from crewpost.team.mail.receipts import Receipts
    from crewpost.team.notes import Notes
    from crewpost.team.permissions.requests import Requests
    from crewpost.team.shutdowns import Shutdowns
    from crewpost.team.tasks.board import Board
    from crewpost.team.tasks.claims import Claims


class Team:
    """A roster, its mail, its board and its log. Safe across threads, and after a fork."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.name = store.roster.read().team
        self.history = History(store.ledger)
        self.presence = Presence(store)
        self.hosts = self.presence.hosts
        self.mail = Mail(store, self.presence, self._apply_side_effects)

    @classmethod
    def create(
        cls, name: str, description: str = "", *, backend: StoreBackend | None = None
    ) -> "Team":
        """A new team, whose one member is `team-lead`."""
        names.check(name, "team")
        roster = Roster.new(name, description=description, cwd=os.getcwd(), now=time.time())
        event = Event("team_created", names.HUMAN, None, {"team": name})
        return cls((backend or backend_from_environment()).create(roster, event))

    @classmethod
    def open(cls, name: str | None = None, *, backend: StoreBackend | None = None) -> "Team":
        """The team of that name; or the one that the environment names; or the only one."""
        backend = backend or backend_from_environment()
        name = choosing.team_name(name, backend)
        store = backend.open(name)
        if store is None:
            remedy = choices(name, backend.names(), "teams")
            if backend.past_ledger(name):
                remedy = f"It was deleted; `crewpost teams resume {name}` brings it back."
            raise NotFound(f"There is no team {name[:80]!r}.", remedy)
        if store.roster.read().made_by_claude_code:
            store.roster.back_up()
        return cls(store)

    @classmethod
    def open_board(cls, name: str | None = None) -> "Team":
        """Like `open`, but also the task list of a Claude Code session that has no team."""
        backend = backend_from_environment()
        own = not name and (os.environ.get("CLAUDE_CODE_TASK_LIST_ID") or sessions.id_here())
        try:
            return cls.open(name, backend=backend)
        except (NotFound, BadInput):
            listed = name or settings.get("core.default_team").value or own
            if listed and (store := backend.open_task_list(listed)):
                return cls(store)
            raise

    @staticmethod
    def names(*, backend: StoreBackend | None = None) -> list[str]:
        """Of all teams, Claude Code's own included."""
        return list((backend or backend_from_environment()).names())

    @classmethod
    def history_of(cls, name: str | None = None, *, backend: StoreBackend | None = None) -> History:
        """A team's log, which outlives the team."""
        backend = backend or backend_from_environment()
        name = choosing.team_name(name, backend)
        if backend.open(name) is None and (ledger := backend.past_ledger(name)):
            return History(ledger)
        return cls.open(name, backend=backend).history

    def __repr__(self) -> str:
        return f"<Team {self.name}>"

    @property
    def roster(self) -> Roster:
        return self.store.roster.read()

    @cached_property
    def tasks(self) -> "Board":
        from crewpost.team.tasks.board import Board

        return Board(self.store, self.mail)

    @cached_property
    def claims(self) -> "Claims":
        from crewpost.team.tasks.claims import Claims

        return Claims(self.store, self.tasks, self.mail, self.presence)

    @cached_property
    def requests(self) -> "Requests":
        from crewpost.team.permissions.requests import Requests

        return Requests(self.store, self.mail, self.presence)

    @cached_property
    def shutdowns(self) -> "Shutdowns":
        from crewpost.team.shutdowns import Shutdowns

        return Shutdowns(self)

    @cached_property
    def control(self) -> "Control":
        from crewpost.team.liveness.control import Control

        return Control(self.store, self.presence)

    @cached_property
    def receipts(self) -> "Receipts":
        from crewpost.team.mail.receipts import Receipts

        return Receipts(self)

    @cached_property
    def notes(self) -> "Notes":
        from crewpost.team.notes import Notes

        return Notes(self.store.ledger)

    def back_up(self, *, handled_too: bool = False) -> None:
        """Copy the roster, tasks and unread mail to the ledger, from which they can be restored."""
        self.store.roster.back_up()
        self.store.tasks.back_up()
        for name in self.store.inboxes.names():
            with suppress(StoreError, BadInput):
                self.store.inboxes.remember(name)
                if handled_too:
                    self.store.inboxes.archive(name)

    def overseer_of(self, name: str) -> str:
        """Whom a member reports to: the lead, who reports to the person."""
        lead = self.roster.lead
        return lead if lead != name and lead in self.roster.members else names.HUMAN

    def log_of(self, name: str) -> str:
        """The file, which may yet be made, that holds a supervised member's standard error."""
        os.makedirs(self.store.log_folder, exist_ok=True)
        return f"{self.store.log_folder}/{names.file_stem(name)}.log"

    def join(
        self,
        name: str,
        *,
        role: str = rosters.DEFAULT_ROLE,
        model: str | None = None,
        cwd: str | None = None,
    ) -> Member:
        """Add a member. Tasks can be kept for its `role`."""
        rosters.join(self.store, rosters.Joiner(name, role, os.path.abspath(cwd or "."), model))
        return Member(self, name)

    def member(self, name: str | None = None) -> Member:
        """Act as this member, or as whoever `identity` finds."""
        name, _, guessed = self.identity(name)
        try:
            name = rosters.resolve(name, self.roster)
        except NotFound:
            if not self.has_mailbox(name):
                raise
        return Member(self, name, guessed=guessed)

    def has_mailbox(self, name: str) -> bool:
        """One who has left, or never joined, may still have mail."""
        return name in self.store.inboxes.names() or self.store.ledger.has_had_mail(name)

    def identity(self, stated: str | None = None) -> settings.Setting:
        """The name given; or the environment's, the session's, `.atm.toml`'s; or `human`."""
        if stated:
            return settings.Setting(stated, "--as")
        if setting := settings.from_environment("core.identity"):
            return setting
        if here := self.presence.sessions.member_here(self.roster):
            return settings.Setting(here, "session", shared=True)
        setting = settings.get("core.identity")
        return setting if setting.value else settings.Setting(names.HUMAN)

    def status(self) -> Record:
        """What `crewpost status --json` prints."""
        from crewpost.team import status

        return status.of(self)

    def delete(self) -> None:
        """Remove the team's files. Its log, unread mail included, stays readable."""
        seat = self.store.locks.take(hosts.run_lock(self.store.host))
        if seat is None:
            members = ", ".join(self.presence.running(self.roster)) or "no member at work"
            raise Conflict(
                f"The team {self.name!r} is running, with {members}.",
                "Run `crewpost stop` first, or add --force.",
            )
        with seat:
            self.discard()

    def discard(self) -> None:
        """`delete`, for the holder of the team's run seat."""
        if others := [host for host in self.hosts.running() if host != self.hosts.here]:
            raise Conflict(
                f"The team {self.name!r} is running on {', '.join(others)}.", "Run `crewpost stop`."
            )
        self.presence.sessions.discover(self.roster)
        if running := self.presence.running(self.roster):
            raise Conflict(
                f"The team {self.name!r} is in use by {', '.join(running)}.", "Stop them first."
            )
        self.back_up()
        self.history.record("team_deleted", names.HUMAN)
        self.store.delete()

    def close(self) -> None:
        """Let go of the ledger and of file notifications. Using the team again reopens them."""
        self.store.close()

    def _apply_side_effects(self, recipient: str, messages: list[Message]) -> None:
        if control := [message for message in messages if message.kind != envelope.TEXT]:
            from crewpost.team import effects

            effects.apply(self, recipient, control)
