"""A `crewpost` command that a sandboxed member has typed. The run starts it outside the sandbox.

CREWPOST_TEAM and CREWPOST_MEMBER come from the run, and the arguments from the member.
"""

import os
import sys

from crewpost.cli import main, notes, reading, sending, status, tasks
from crewpost.cli.agents import brief
from crewpost.cli.command import Options
from crewpost.errors import NotAllowed
from crewpost.model import names
from crewpost.team import settings

_ACTIONS = (
    *(sending.send, sending.broadcast, sending.acknowledge, reading.read),
    *(status.status, status.members, brief, notes.list_notes, notes.add),
    *(tasks.list_tasks, tasks.show),
)
_AVAILABLE = (
    "send, broadcast, read, ack, status, members, brief, notes, notes add, tasks list and "
    "tasks show"
)


def check(options: Options) -> None:
    team, member = os.environ["CREWPOST_TEAM"], os.environ["CREWPOST_MEMBER"]
    if options.run not in _ACTIONS:
        raise NotAllowed("This command does not work inside the sandbox.", f"Use {_AVAILABLE}.")
    named = getattr(options, "name", None)
    is_reading = options.run is reading.read
    identities = [options.identity, named if is_reading else None]
    if any(name and names.fold(name) != names.fold(member) for name in identities):
        raise NotAllowed(f"Inside the sandbox you act only as {member}.", "Leave the name out.")

    address = getattr(options, "to", "").strip()
    alias = settings.aliases().get(address.lower())
    recipients_team = (alias.value if alias else address).partition("@")[2]
    teams = [options.team, recipients_team, None if is_reading else named]
    if any(name and name != team for name in teams):
        raise NotAllowed(f"Inside the sandbox you reach only {team}.", "Leave the team out.")
    if getattr(options, "file", None):
        raise NotAllowed("Nobody else can read a file in your sandbox.", "Send its text instead.")
    options.team, options.identity = team, member
    if is_reading:
        options.name = None


if __name__ == "__main__":
    sys.exit(main.main(check=check))
