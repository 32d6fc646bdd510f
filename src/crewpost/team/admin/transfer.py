"""A whole team as JSON lines: its backup, and its way to another store."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from crewpost.errors import BadInput, StoreError
from crewpost.model import jsontext, names, task_file
from crewpost.model.events.teams import TeamImported
from crewpost.model.jsontext import Record
from crewpost.model.records import MemberState
from crewpost.model.roster import Roster
from crewpost.store import backend_from_environment
from crewpost.store.contract import name_taken
from crewpost.store.ledger import TABLES, Ledger
from crewpost.store.sql import schema
from crewpost.team.team import Team

_FORMAT = "crewpost-team"
# These speak of live processes, or of the files that the team is leaving.
_LEFT_BEHIND = ("heartbeat", "order", "answer", "session", "roster", "deleted", "reader", "queue")
_REMEDY = "Give a whole file that `crewpost teams export` wrote."
_NUMBERS = ("seq", "at", "placed", "taken", "opened", "deadline", "task", "number")
_OBJECTS = ("data", "record", "fields", "payload", "ending")
_OPTIONAL = ("ref", "target", "deadline", "ending")


def export(team: Team, file: BinaryIO) -> int:
    """The team's writers wait until it is done. Returns the number of rows."""
    team.back_up(handled_too=True)
    ledger, count = team.store.ledger, 0
    with ledger.transaction():
        head = {"format": _FORMAT, "version": schema.VERSION, "roster": team.roster.record}
        file.write(jsontext.encode(head) + b"\n")
        for table in TABLES:
            for row in ledger.rows(table):
                file.write(jsontext.encode([table, *row]) + b"\n")
                count += 1
    file.write(jsontext.encode({"rows": count}) + b"\n")
    return count


def load(file: BinaryIO, name: str | None = None) -> Team:
    """All of it, or nothing. A team of that name must not exist."""
    roster, version = _check(file)
    backend = backend_from_environment()
    name = names.check(name or roster.team, "team")
    if backend.open(name):
        raise name_taken(name)
    if name != roster.team:
        members = [row | {"agentId": f"{member}@{name}"} for member, row in roster.members.items()]
        renamed = {"name": name, "leadAgentId": f"{roster.lead}@{name}", "members": members}
        roster = Roster(roster.record | renamed, name)

    def fill(ledger: Ledger, roster: Roster) -> None:
        file.seek(0)
        rows = (row for row in map(json.loads, filter(bytes.strip, file)) if isinstance(row, list))
        ledger.replace_rows(_moved(rows, backend.host, roster), version)
        ledger.record(TeamImported(actor=names.HUMAN, team=name))

    backend.adopt(roster, fill)
    backend.restore(name)
    return Team.open(name, backend=backend)


def _check(file: BinaryIO) -> tuple[Roster, int]:
    """Returns the team's roster, and the version of the format that the file has."""
    lines, number = enumerate(filter(bytes.strip, file), 1), 1
    try:
        head = jsontext.decode(next(lines, (1, b"{}"))[1])
        roster = Roster(dict(head["roster"]), "") if "roster" in head else None
        if not (roster and roster.members) or head["format"] != _FORMAT:
            raise ValueError("it is empty, has another format, or has no roster")
        if head["version"] > schema.VERSION:
            raise BadInput("A newer crewpost wrote this file.", "Upgrade crewpost.")
        for number, line in lines:
            if isinstance(row := jsontext.decode(line), list):
                _check_row(*row)
            elif row != {"rows": number - 2}:
                raise ValueError(f"it is neither a row nor the end of {number - 2} rows")
            elif next(lines, None):
                raise ValueError("more follows the end of the team")
            else:
                return roster, head["version"]
    except json.JSONDecodeError:
        fault = "it is not valid JSON"
    except ValueError as error:
        fault = str(error)
    except (LookupError, TypeError):
        fault = "a field is missing or of the wrong type"
    else:
        raise BadInput("The file is cut short.", _REMEDY)
    raise BadInput(f"Line {number} is not part of a team: {fault}.", _REMEDY)


def _check_row(table: str, *values: Any) -> None:
    if table not in TABLES or len(values) != len(TABLES[table]):
        raise ValueError(f"there is no table {table!r} with {len(values)} columns")
    row = dict(zip(TABLES[table], values, strict=True))
    for column, value in row.items():
        is_number = column in _NUMBERS or (table, column) == ("tasks", "id")
        if value is None and column in _OPTIONAL:
            continue
        if not isinstance(value, (int | float) if is_number else str) or (
            column in _OBJECTS and not isinstance(json.loads(str(value)), dict)
        ):
            raise ValueError(f"its {column} is of the wrong type")
    if table == "tasks":
        try:
            task_file.read(str(row["id"]), json.loads(row["record"]), json.loads(row["fields"]))
        except StoreError as error:
            raise ValueError(error.cause.removesuffix(".")) from None


def _moved(rows: Iterable[list[object]], host: str, roster: Roster) -> Iterator[list[object]]:
    for row in rows:
        if row[0] == "queue":
            row[1 + TABLES["queue"].index("placed")] = 0
        elif row[0] == "facts" and row[1] in _LEFT_BEHIND:
            continue
        elif row[0] == "facts":
            row[3] = jsontext.encode_text(_at_rest(str(row[1]), json.loads(str(row[3])), host))
        yield row
    yield ["facts", "roster", "", jsontext.encode_text(roster.record)]


def _at_rest(kind: str, fact: Record, host: str) -> Record:
    changes: dict[str, Record] = {
        "member": {"state": MemberState.STOPPED, "process": None, "host": host},
        "run": {"ended": True},
        "spawned": {"host": host},
    }
    return fact | changes.get(kind, {})
