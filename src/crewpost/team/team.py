"""A team: the library's front door."""

import os
import time
from collections.abc import Sequence

from crewpost.errors import BadInput, Conflict, NotFound
from crewpost.model import names
from crewpost.model.events.teams import TeamCreated, TeamDeleted
from crewpost.model.jsontext import Record
from crewpost.model.roster import OUR_PANE, Roster
from crewpost.store.contract import StoreBackend
from crewpost.store.selection import backend_from_environment
from crewpost.team import choosing, settings
from crewpost.team import membership as rosters
from crewpost.team.history.log import History
from crewpost.team.liveness import hosts, sessions
from crewpost.team.member import Member
from crewpost.team.services import TeamServices


class Team(TeamServices):
    """A roster, its mail, its board and its log. Safe across threads, and after a fork."""

    @classmethod
    def create(
        cls, name: str, description: str = "", *, backend: StoreBackend | None = None
    ) -> "Team":
        """A new team, whose one member is `team-lead`."""
        names.check(name, "team")
        roster = Roster.new(name, description=description, cwd=os.getcwd(), now=time.time())
        event = TeamCreated(actor=names.HUMAN, team=name)
        return cls((backend or backend_from_environment()).create(roster, event))

    @classmethod
    def open(cls, name: str | None = None, *, backend: StoreBackend | None = None) -> "Team":
        """The team of that name; or the one that the environment names; or the only one."""
        backend = backend or backend_from_environment()
        store = choosing.open_store(choosing.team_name(name, backend), backend)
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

    def enrol(self, joiners: Sequence[rosters.Joiner]) -> None:
        """Add a run's members. One who is there already keeps its name and its inbox."""
        rosters.enrol(self.store, joiners)

    def record_pane(self, name: str, pane: str) -> None:
        """Mark a member as a Claude Code in a tmux pane that crewpost opened."""
        fields = {"backendType": "tmux", "tmuxPaneId": pane, OUR_PANE: True}
        self.store.roster.update(lambda roster: (roster.with_fields(name, **fields), []))

    def member(self, name: str | None = None) -> Member:
        """Act as this member, or as whoever `identity` finds."""
        name, _, guessed = self.identity(name)
        try:
            name = rosters.resolve(name, self.roster)
        except NotFound:
            if not self.has_mailbox(name):
                raise
        return Member(self, name, guessed=guessed)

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
        if others := self.hosts.running_elsewhere():
            raise Conflict(
                f"The team {self.name!r} is running on {', '.join(others)}.", "Run `crewpost stop`."
            )
        self.presence.sessions.discover(self.roster)
        if running := self.presence.running(self.roster):
            raise Conflict(
                f"The team {self.name!r} is in use by {', '.join(running)}.", "Stop them first."
            )
        self.back_up()
        self.history.record(TeamDeleted(actor=names.HUMAN))
        self.store.delete()
