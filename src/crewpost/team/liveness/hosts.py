"""The runs of a team: at most one on each host. With local files there is one host, named ""."""

import os

from crewpost.errors import BadInput
from crewpost.model.events.base import Event
from crewpost.model.events.teams import Notice
from crewpost.model.jsontext import Record
from crewpost.model.records import Heartbeat, Invocation, RunRecord, SpawnedMember
from crewpost.store.contract import Store
from crewpost.system.processes import Process

HEARTBEAT_SECONDS = 1.0
_LEASE_SECONDS = 30.0


def run_lock(host: str) -> str:
    return f"run-{host}" if host else "run"


def lease_seconds() -> float:
    stated = os.environ.get("CREWPOST_LEASE_SECONDS", "").strip()
    if stated and not (stated.isdecimal() and int(stated) >= 3):
        raise BadInput(
            f"CREWPOST_LEASE_SECONDS cannot be {stated!r}.",
            "Set CREWPOST_LEASE_SECONDS to a whole number that is 3 or more.",
        )
    return float(stated or _LEASE_SECONDS)


class Hosts:
    """The machines that run a team, and what each ran last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ledger = store.ledger
        self._records = store.ledger.records
        self.here = store.host

    def last_run(self) -> RunRecord | None:
        """The last run on this host."""
        return self._records.get(RunRecord, self.here)

    def latest_run(self) -> RunRecord | None:
        """The last run on any host, which says what the team's members, policy and limits are."""
        return max(self._records.all(RunRecord).values(), key=lambda run: run.at, default=None)

    def record_run(self, run: RunRecord, event: Event) -> None:
        with self._ledger.transaction():
            self._records.put(run, self.here)
            self._ledger.record(event)

    def record_remote_outage(self, outage: str | None, notice: str) -> None:
        """None says that this host's run reaches its git remote again."""
        last = self.last_run()
        assert last
        self.record_run(last.replace(remote_outage=outage), Notice(text=notice))

    def remote_outage(self, host: str) -> str | None:
        """Why the run on that host is waiting for its git remote, if it is."""
        run = self._records.get(RunRecord, host)
        if run is None or run.remote_outage is None or run.ended:
            return None
        return run.remote_outage if self.is_run_alive(host, run.process) else None

    def last_invocation(self) -> Invocation | None:
        return self._records.get(Invocation, self.here)

    def record_invocation(self, invocation: Invocation) -> None:
        self._records.put(invocation, self.here)

    def spawned(self) -> dict[str, SpawnedMember]:
        """The members that come back with every run, by name."""
        return self._records.all(SpawnedMember)

    def keep_spawned(self, name: str, table: Record) -> None:
        self._records.put(SpawnedMember(self.here, table), name)

    def forget_spawned(self, name: str) -> None:
        self._records.drop(SpawnedMember, name)

    def running(self) -> list[str]:
        """The hosts on which the team is running."""
        known = sorted({self.here, *self._records.all(RunRecord)})
        return [host for host in known if self._store.locks.is_taken(run_lock(host))]

    def running_elsewhere(self) -> list[str]:
        return [host for host in self.running() if host != self.here]

    def beat(self) -> None:
        self._records.put(Heartbeat(self._ledger.now(), os.getpid(), lease_seconds()), self.here)

    def heartbeat(self, host: str) -> Heartbeat:
        return self._records.get(Heartbeat, host) or Heartbeat()

    def is_run_alive(self, host: str, supervisor: Process) -> bool:
        """Whether that run is going on. On another host, a run is alive while its lease lasts."""
        if host == self.here:
            return supervisor.alive
        heartbeat = self.heartbeat(host)
        # Nobody can renew a lease while the server is away, so that time does not count.
        renewed = max(heartbeat.at, self._ledger.database.reachable_since())
        return heartbeat.pid == supervisor.pid and self._ledger.now() - renewed <= heartbeat.lease
