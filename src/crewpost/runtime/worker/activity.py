"""Keeps the ledger's account of one member current, for `status` and for the next run."""

from crewpost.config.members import MemberSpec
from crewpost.model import usage
from crewpost.model.causes import Cause
from crewpost.model.records import Activity, MemberState
from crewpost.model.usage import Usage
from crewpost.sandbox.needs import Confinement
from crewpost.system import processes
from crewpost.system.processes import Process
from crewpost.team.team import Team

_SILENT_SECONDS = 600.0


class ActivityReporter:
    """A member's state, process, conversation and usage, stored whenever they change."""

    def __init__(self, team: Team, spec: MemberSpec, folder: str, confinement: Confinement) -> None:
        self._team = team
        self._name = spec.name
        self.current = Activity(
            MemberState.STARTING,
            team.now(),
            processes.current(),
            host=team.hosts.here,
            folder=folder,
            confinement=confinement.value,
            patience=_SILENT_SECONDS if spec.backend.is_model else None,
        )
        before = team.presence.activity(spec.name)
        if before:
            self.current = self.current.replace(usage=before.usage)
        if before and before.host == team.hosts.here:
            self.current = self.current.replace(
                session=before.session,
                session_task=before.session_task,
                session_tokens=before.session_tokens,
            )
        self._processes: list[Process] = []
        self._heard = 0.0
        self._announced: tuple[MemberState, str | None] | None = None

    def enter(
        self,
        state: MemberState,
        detail: str | None = None,
        cause: Cause | None = None,
        until: float | None = None,
    ) -> None:
        since = self.current.since if state is self.current.state else self._team.now()
        self.current = self.current.replace(
            state=state, detail=detail, since=since, cause=cause, until=until
        )
        if (state, detail) != self._announced:
            self._store()

    def process_started(self, process: Process) -> None:
        self._processes.append(process)
        self._store()

    def process_ended(self, process: Process) -> None:
        self._processes.remove(process)

    @property
    def processes(self) -> list[Process]:
        return list(self._processes)

    def set_session(self, session: str | None) -> None:
        if session is None:
            self.current = self.current.replace(session_task=None, session_tokens=0)
        if session != self.current.session:
            self.current = self.current.replace(session=session)
            self._store()

    def set_session_task(self, task_id: str) -> None:
        self.current = self.current.replace(session_task=task_id)

    def note_call_size(self, tokens: int) -> None:
        largest = max(self.current.session_tokens, tokens)
        self.current = self.current.replace(session_tokens=largest)

    def add_usage(self, more: Usage) -> None:
        self.current = self.current.replace(usage=usage.total([self.current.usage, more]))
        self._store()

    def heard(self) -> None:
        self._heard = self._team.now()

    def stall(self) -> str | None:
        """Why the member is getting nowhere, if it is."""
        if not self.current.patience:
            return None
        if self._heard > self.current.heard:
            self._store()
        is_busy = self.current.state is MemberState.BUSY
        return self._team.presence.stall(self.current) if is_busy else None

    def _store(self) -> None:
        process = self._processes[0] if self._processes else None
        self.current = self.current.replace(process=process, heard=self._heard)
        shown = self.current.state, self.current.detail
        self._team.presence.record(self._name, self.current, announce=shown != self._announced)
        self._announced = shown
