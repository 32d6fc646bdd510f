"""The store backend, as far as a run may use it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from crewpost.errors import Conflict
from crewpost.store.selection import backend_from_environment
from crewpost.team.liveness.hosts import run_lock
from crewpost.team.team import Team


class Directory:
    """The teams of the store that the environment names."""

    def __init__(self) -> None:
        self._backend = backend_from_environment()

    @property
    def is_shared(self) -> bool:
        """Whether other machines may run the same teams."""
        return bool(self._backend.host)

    def find(self, name: str) -> Team | None:
        store = self._backend.open(name)
        return Team(store) if store else None

    def open_or_create(self, name: str, description: str = "") -> Team:
        # Another host may be creating the same team.
        with suppress(Conflict):
            Team.create(name, description, backend=self._backend).close()
        return Team.open(name, backend=self._backend)

    def restore_unless_deleted(self, name: str) -> None:
        """Brings back a team that Claude Code removed as it exited."""
        self._backend.restore(name, unless_deleted=True)

    def take_run_lock(self, name: str) -> AbstractContextManager[object] | None:
        """None if the team is running on this host."""
        return self._backend.locks(name).take(run_lock(self._backend.host))

    def private_folder(self, name: str) -> str:
        return self._backend.private_folder(name)

    def child_environment(self) -> dict[str, str]:
        """The variables that lead a child process to these teams, and that hide passwords."""
        return self._backend.environment()

    def folders(self) -> Sequence[str]:
        """The local folders in which teams are kept."""
        return self._backend.folders()

    def wait_out_outages(
        self, should_wait: Callable[[], bool], on_reconnect: Callable[[float], None]
    ) -> None:
        """From now on, a call waits for an absent server for as long as `should_wait` says so."""
        self._backend.wait_out_outages(should_wait, on_reconnect)
