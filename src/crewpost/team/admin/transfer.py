"""A whole team as JSON lines, which is its backup and its way to another store.

The first line has the format and the roster, each further line is a row of the ledger, and the last
line counts those rows.
"""

import json
from collections.abc import Iterator
from typing import BinaryIO

from crewpost.errors import BadInput
from crewpost.model import jsontext, names
from crewpost.model.events.teams import TeamImported
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.store.contract import name_taken
from crewpost.store.ledger import Ledger, rows
from crewpost.store.selection import backend_from_environment
from crewpost.team.team import Team

_FORMAT = "crewpost-team"
_REMEDY = "Give a whole file that `crewpost teams export` wrote."


def export(team: Team, file: BinaryIO) -> int:
    """Returns the number of rows. The team's writers wait until the export is done."""
    team.back_up(handled_too=True)
    ledger, count = team.store.ledger, 0
    with ledger.transaction():
        head = {"format": _FORMAT, "version": rows.VERSION, "roster": team.roster.record}
        file.write(jsontext.encode(head) + b"\n")
        for row in rows.read_all(ledger):
            file.write(jsontext.encode(row) + b"\n")
            count += 1
    file.write(jsontext.encode({"rows": count}) + b"\n")
    return count


def load(file: BinaryIO, name: str | None = None) -> Team:
    """Imports the whole team, or nothing. A team of that name must not exist."""
    roster, version = _check(file)
    backend = backend_from_environment()
    name = names.check(name or roster.team, "team")
    if backend.open(name):
        raise name_taken(name)

    def fill(ledger: Ledger, stored_roster: Roster) -> None:
        rows.load(ledger, _rows_in(file), version=version, host=backend.host)
        ledger.records.put_roster(stored_roster.record)
        ledger.record(TeamImported(actor=names.HUMAN, team=name))

    backend.import_ledger(_renamed(roster, name), fill)
    backend.restore(name)
    return Team.open(name, backend=backend)


def _lines_of(file: BinaryIO) -> Iterator[bytes]:
    """An editor may have added blank lines."""
    return (line for line in file if line.strip())


def _rows_in(file: BinaryIO) -> Iterator[rows.Row]:
    file.seek(0)
    values = map(json.loads, _lines_of(file))
    return (value for value in values if isinstance(value, list))


def _renamed(roster: Roster, name: str) -> Roster:
    if name == roster.team:
        return roster
    members = [row | {"agentId": f"{member}@{name}"} for member, row in roster.members.items()]
    fields = {"name": name, "leadAgentId": f"{roster.lead}@{name}", "members": members}
    return Roster(roster.record | fields, name)


def _check(file: BinaryIO) -> tuple[Roster, int]:
    """Returns the team's roster, and the version of the file's format."""
    lines = _lines_of(file)
    number = 1
    try:
        roster, version = _read_head(jsontext.decode(next(lines, b"{}")))
        for number, line in enumerate(lines, 2):
            value, row_count = jsontext.decode(line), number - 2
            if isinstance(value, list):
                rows.check(value)
            elif value != {"rows": row_count}:
                raise ValueError(f"it is neither a row nor the end of {row_count} rows")
            elif next(lines, None):
                raise ValueError("more follows the end of the team")
            else:
                return roster, version
    except json.JSONDecodeError:
        fault = "it is not valid JSON"
    except ValueError as error:
        fault = str(error)
    except (LookupError, TypeError):
        fault = "a field is missing or of the wrong type"
    else:
        raise BadInput(f"The file is cut short after line {number}.", _REMEDY)
    raise BadInput(f"Line {number} is not part of a team: {fault}.", _REMEDY)


def _read_head(head: Record) -> tuple[Roster, int]:
    roster = Roster(dict(head["roster"]), "") if "roster" in head else None
    if roster is None or not roster.members or head["format"] != _FORMAT:
        raise ValueError("it is empty, has another format, or has no roster")
    if head["version"] > rows.VERSION:
        raise BadInput("A newer crewpost wrote this file.", "Upgrade crewpost.")
    return roster, head["version"]
