"""Control commands to a team's running supervisor. They travel through the ledger."""

import os

from crewpost import errors
from crewpost.errors import Conflict, CrewpostError
from crewpost.model.records import ControlCommand, ControlReply
from crewpost.store.contract import Store
from crewpost.system.waiting import wait_until
from crewpost.team.liveness.hosts import run_lock
from crewpost.team.liveness.presence import Presence

_TIMEOUT_SECONDS = 60.0


class Control:
    """Both ends of the channel from a command to a run."""

    def __init__(self, store: Store, presence: Presence) -> None:
        self._store = store
        self._presence = presence
        self._records = store.ledger.records

    @property
    def running(self) -> bool:
        """Whether the team is running on this host."""
        return self._store.locks.is_taken(run_lock(self._store.host))

    def send_for_member(self, command: ControlCommand) -> ControlReply:
        """Sends the command to the run that holds the member that it names."""
        activity = self._presence.activity(command.name)
        return self.send(command, activity.host if activity else None)

    def send(self, command: ControlCommand, host: str | None = None) -> ControlReply:
        """Returns the supervisor's reply, or raises the error that the supervisor met."""
        self._presence.require_authority(command.by, f"tell the run to {command.kind}")
        host = host or self._store.host
        if not self._store.locks.is_taken(run_lock(host)):
            raise Conflict("The team is not running.", "Start the team with `crewpost run`.")
        command_id = os.urandom(8).hex()
        expires = self._store.ledger.now() + _TIMEOUT_SECONDS

        def is_over() -> bool:
            has_reply = self._records.get(ControlReply, command_id) is not None
            return has_reply or not self._store.locks.is_taken(run_lock(host))

        self._records.put(command.replace(host=host, expires=expires), command_id)
        try:
            wait_until(is_over, _TIMEOUT_SECONDS)
            reply = self._records.get(ControlReply, command_id)
        finally:
            self._records.drop(ControlCommand, command_id)
            self._records.drop(ControlReply, command_id)
        if reply is None:
            raise Conflict(
                f"The team's run did not answer the command to {command.kind}.",
                "See whether the run is alive with `crewpost status`.",
            )
        if reply.error:
            raise getattr(errors, reply.error, CrewpostError)(*reply.words)
        return reply

    def take(self) -> dict[str, ControlCommand]:
        """For the supervisor: the commands that wait for this host, by id. Each comes once."""
        taken = {}
        for command_id, command in self._records.all(ControlCommand).items():
            if command.host == self._store.host:
                self._records.drop(ControlCommand, command_id)
                if command.expires >= self._store.ledger.now():
                    taken[command_id] = command
        return taken

    def reply(self, command_id: str, outcome: ControlReply | CrewpostError) -> None:
        if isinstance(outcome, CrewpostError):
            outcome = ControlReply(type(outcome).__name__, (outcome.cause, outcome.remedy))
        self._records.put(outcome, command_id)
