"""Orders from a command to the team's running supervisor. They travel through the ledger."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from crewpost import errors
from crewpost.errors import Conflict, CrewpostError
from crewpost.model.jsontext import Record
from crewpost.store.contract import Store
from crewpost.team.liveness.hosts import run_lock
from crewpost.team.liveness.presence import Presence

_PATIENCE = 60.0

T = TypeVar("T")


def wait_until(look: Callable[[], T | None], seconds: float) -> T | None:
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return found


class Control:
    def __init__(self, store: Store, presence: Presence) -> None:
        self._store = store
        self._presence = presence
        self._ledger = store.ledger

    @property
    def running(self) -> bool:
        """On this host."""
        return self._store.locks.is_taken(run_lock(self._store.host))

    def give_for(self, member: str, kind: str, by: str) -> Record:
        """To the run that holds the member."""
        activity = self._presence.activity(member)
        return self.give(kind, by, host=activity and activity.host, name=member)

    def give(self, kind: str, by: str, host: str | None = None, **details: object) -> Record:
        """Returns the supervisor's answer, or raises the error that it met."""
        self._presence.require_authority(by, f"give the order to {kind}")
        host, seats = host or self._store.host, self._store.locks
        if not seats.is_taken(seat := run_lock(host)):
            raise Conflict("The team is not running.", "Start it with `crewpost run`.")
        order_id = os.urandom(8).hex()
        expires = self._ledger.now() + _PATIENCE
        order = {"kind": kind, "by": by, "host": host, "expires": expires, **details}
        self._ledger.set_fact("order", order_id, order)
        try:
            wait_until(
                lambda: self._ledger.fact("answer", order_id) or not seats.is_taken(seat), _PATIENCE
            )
            answer = self._ledger.fact("answer", order_id)
        finally:
            self._ledger.drop_fact("order", order_id)
            self._ledger.drop_fact("answer", order_id)
        if answer is None:
            raise Conflict("No run of this team answered.", "See `crewpost status`.")
        if "error" in answer:
            raise getattr(errors, answer["error"], CrewpostError)(*answer["words"])
        return answer

    def serve(self, carry_out: Callable[[Record], Record | None]) -> None:
        """For the supervisor: carry out each waiting order, once."""
        for order_id, order in self._ledger.facts("order").items():
            if order["host"] != self._store.host:
                continue
            self._ledger.drop_fact("order", order_id)
            if order["expires"] < self._ledger.now():
                continue
            try:
                answer = {"done": True, **(carry_out(order) or {})}
            except CrewpostError as error:
                answer = {"error": type(error).__name__, "words": error.args}
            self._ledger.set_fact("answer", order_id, answer)
