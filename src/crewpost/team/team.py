"""A team, which is where a program that uses the library begins."""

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
from crewpost.team import choosing, membership, settings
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
        try:
            return cls.open(name, backend=backend)
        except (NotFound, BadInput):
            sessions_list = os.environ.get("CLAUDE_CODE_TASK_LIST_ID") or sessions.id_here()
            task_list = name or settings.get("core.default_team").value or sessions_list
            store = backend.open_task_list(task_list) if task_list else None
            if store is None:
                raise
            return cls(store)

    @staticmethod
    def names(*, backend: StoreBackend | None = None) -> list[str]:
        """The names of all teams, Claude Code's own included."""
        return list((backend or backend_from_environment()).names())

    @classmethod
    def history_of(cls, name: str | None = None, *, backend: StoreBackend | None = None) -> History:
        """A team's log, which outlives the team."""
        backend = backend or backend_from_environment()
        name = choosing.team_name(name, backend)
        ledger = None if backend.open(name) else backend.past_ledger(name)
        if ledger:
            return History(ledger)
        return cls.open(name, backend=backend).history

    def __repr__(self) -> str:
        return f"<Team {self.name}>"

    def join(
        self,
        name: str,
        *,
        role: str = membership.DEFAULT_ROLE,
        model: str | None = None,
        cwd: str | None = None,
    ) -> Member:
        """Add a member. Tasks can be kept for its `role`."""
        membership.join(
            self.store, membership.Joiner(name, role, os.path.abspath(cwd or "."), model)
        )
        return Member(self, name)

    def enrol(self, joiners: Sequence[membership.Joiner]) -> None:
        """Add a run's members. One who is there already keeps its name and its inbox."""
        membership.enrol(self.store, joiners)

    def record_pane(self, name: str, pane: str) -> None:
        """Mark a member as a Claude Code in a tmux pane that crewpost opened."""
        fields = {"backendType": "tmux", "tmuxPaneId": pane, OUR_PANE: True}
        self.store.roster.update(lambda roster: (roster.with_fields(name, **fields), []))

    def member(self, name: str | None = None) -> Member:
        """Act as this member, or as whoever `identity` finds."""
        name, _, guessed = self.identity(name)
        return Member(self, self.inbox_name(name), guessed=guessed)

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
        lock = self.store.locks.take(hosts.run_lock(self.store.host))
        if lock is None:
            members = ", ".join(self.presence.running(self.roster)) or "no member at work"
            raise Conflict(
                f"The team {self.name!r} is running, with {members}.",
                "Run `crewpost stop` first, or add --force.",
            )
        with lock:
            self.discard()

    def discard(self) -> None:
        """Like `delete`, for a caller that has taken the team's run lock."""
        if others := self.hosts.running_elsewhere():
            raise Conflict(
                f"The team {self.name!r} is running on {', '.join(others)}.", "Run `crewpost stop`."
            )
        self.presence.sessions.discover(self.roster)
        if running := self.presence.running(self.roster):
            raise Conflict(
                f"The team {self.name!r} is in use by {', '.join(running)}.",
                "Stop those members first.",
            )
        self.back_up()
        self.history.record(TeamDeleted(actor=names.HUMAN))
        self.store.delete()
