"""The teams whose pages have been opened."""

import threading
import time

from crewpost.errors import CrewpostError, NotFound
from crewpost.model.names import fold_team
from crewpost.team.team import Team
from crewpost.web.live.team import LiveTeam

_NAMES_SECONDS = 1.0


class LiveTeams:
    """Opens each team once, and again when it was replaced or has come back."""

    def __init__(self, default: str | None) -> None:
        self._default = default
        self._teams: dict[str, LiveTeam] = {}
        self._task_lists: set[str] = set()
        """The names that stand for a list of tasks without a team, as a removed team leaves."""
        self._names: list[str] = []
        self._listed_at: float | None = None
        self._mutex = threading.RLock()

    def names(self) -> list[str]:
        with self._mutex:
            if self._listed_at is None or time.monotonic() - self._listed_at >= _NAMES_SECONDS:
                self._names, self._listed_at = Team.names(), time.monotonic()
            return self._names

    def get(self, name: str | None) -> LiveTeam:
        """Without a name, this is the team that a command would have chosen at the first call."""
        with self._mutex:
            if not (name or self._default):
                team = Team.open_board()
                self._default = team.name
                team.close()
            name = name or self._default or ""
            if name in self._teams and not self._is_current(name):
                self._teams.pop(name).team.close()
            if name not in self._teams:
                self._teams[name] = self._open(name)
            return self._teams[name]

    def _open(self, name: str) -> LiveTeam:
        self._listed_at = None
        if self._is_a_team(name):
            self._task_lists.discard(name)
        else:
            self._task_lists.add(name)
        team = Team.open_board(name)
        try:
            return LiveTeam(team)
        except CrewpostError:
            team.close()
            raise

    def _is_current(self, name: str) -> bool:
        if name in self._task_lists:
            return not self._is_a_team(name)
        try:
            self._teams[name].team.store.roster.read()
        except NotFound:
            return False
        return True

    def _is_a_team(self, name: str) -> bool:
        return fold_team(name) in map(fold_team, self.names())
