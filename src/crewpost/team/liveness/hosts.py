"""The runs of a team: at most one on each host. With local files there is one host, named ""."""

import os

from crewpost.errors import BadInput
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.store.contract import Store
from crewpost.system.processes import Process

HEARTBEAT_SECONDS = 1.0
_LEASE_SECONDS = 30.0


def run_lock(host: str) -> str:
    return f"run-{host}" if host else "run"


def lease_seconds() -> float:
    stated = os.environ.get("CREWPOST_LEASE_SECONDS", "").strip()
    if stated and not (stated.isdecimal() and int(stated) >= 3):
        raise BadInput(f"CREWPOST_LEASE_SECONDS is {stated!r}.", "Set it to 3 or more.")
    return float(stated or _LEASE_SECONDS)


class Hosts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._ledger = store.ledger
        self.here = store.host

    def last_run(self) -> Record:
        """On this host. Empty if there was none."""
        return self._ledger.fact("run", self.here) or {}

    def latest_run(self) -> Record:
        """On any host: the one that says what the team's members, policy and limits are."""
        return max(self._ledger.facts("run").values(), key=lambda run: run["at"], default={})

    def record_run(self, run: Record, event: Event) -> None:
        with self._ledger.transaction():
            self._ledger.set_fact("run", self.here, run)
            self._ledger.record(event)

    def spawned(self) -> dict[str, Record]:
        """The members that come back with every run, each with its `host` and its `table`."""
        return self._ledger.facts("spawned")

    def keep_spawned(self, name: str, table: Record) -> None:
        self._ledger.set_fact("spawned", name, {"host": self.here, "table": table})

    def forget_spawned(self, name: str) -> None:
        self._ledger.drop_fact("spawned", name)

    def running(self) -> list[str]:
        known = sorted({self.here, *self._ledger.facts("run")})
        return [host for host in known if self._store.locks.is_taken(run_lock(host))]

    def beat(self) -> None:
        heartbeat = {"at": self._ledger.now(), "pid": os.getpid(), "lease": lease_seconds()}
        self._ledger.set_fact("heartbeat", self.here, heartbeat)

    def heartbeat(self, host: str) -> Record:
        return self._ledger.fact("heartbeat", host) or {"at": 0, "pid": None, "lease": 0}

    def has(self, host: str, supervisor: Process) -> bool:
        """Whether that run goes on. For another host, whether its lease does."""
        if host == self.here:
            return supervisor.alive
        heartbeat = self.heartbeat(host)
        # Nobody can renew a lease while the server is away, so that time does not count.
        renewed = max(heartbeat["at"], self._ledger.reachable_since())
        lapsed = self._ledger.now() - renewed > heartbeat["lease"]
        return bool(heartbeat["pid"] == supervisor.pid and not lapsed)
