"""The background process that escalates a team's overdue mail. Its argument is the team's name."""

import sys
import time
from contextlib import suppress

from crewpost.errors import CrewpostError
from crewpost.team.mail import escalation
from crewpost.team.team import Team

_LOOK_SECONDS = 0.25


def keep(team: Team) -> None:
    # The deadlines are read again once the lock is free. A sender that found the lock taken has
    # started no other keeper.
    while team.escalation.deadlines():
        lock = team.store.locks.take(escalation.LOCK)
        if lock is None:
            return
        with lock:
            while team.escalation.deadlines():
                # This raises once the team is deleted, which ends the process.
                team.store.roster.read()
                with suppress(CrewpostError):
                    team.escalation.advance()
                time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    keep(Team.open(sys.argv[1]))
