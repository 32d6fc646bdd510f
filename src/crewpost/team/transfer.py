"""A whole team as JSON lines: its backup, and its way to another store."""

import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from crewpost.errors import BadInput, CrewpostError
from crewpost.protocol import jsontext, names
from crewpost.protocol.events import Event
from crewpost.protocol.jsontext import Record
from crewpost.protocol.roster import Roster
from crewpost.store import schema, site_from_environment
from crewpost.store.ledger import TABLES
from crewpost.team import presence
from crewpost.team.team import Team

_FORMAT = "crewpost-team"
# These speak of live processes, or of the files that the team is leaving.
_LEFT_BEHIND = ("heartbeat", "order", "answer", "session", "roster", "deleted")
_REMEDY = "Give a whole file that `crewpost teams export` wrote."


def export(team: Team, file: BinaryIO) -> int:
    """The team's writers wait until it is done. Returns the number of rows."""
    team.snapshot(handled_too=True)
    ledger, count = team.store.ledger, 0
    with ledger.transaction():
        head = {"format": _FORMAT, "version": len(schema.MIGRATIONS), "roster": team.roster.record}
        file.write(jsontext.encode(head) + b"\n")
        for table in TABLES:
            for row in ledger.rows(table):
                file.write(jsontext.encode([table, *row]) + b"\n")
                count += 1
    file.write(jsontext.encode({"rows": count}) + b"\n")
    return count


def load(file: BinaryIO, name: str | None = None) -> Team:
    """All of it, or nothing. A team of that name must not exist."""
    roster = _check(file)
    name = names.check(name or roster.team, "team")
    if name != roster.team:
        members = [row | {"agentId": f"{member}@{name}"} for member, row in roster.members.items()]
        renamed = {"name": name, "leadAgentId": f"{roster.lead}@{name}", "members": members}
        roster = Roster(roster.record | renamed, name)
    event = Event("team_imported", names.HUMAN, None, {"team": name})
    store = site_from_environment().create(roster, event)
    try:
        file.seek(0)
        rows = (row for row in map(json.loads, filter(bytes.strip, file)) if isinstance(row, list))
        store.ledger.replace_rows(_moved(rows, store.host, roster := store.roster.read()))
        store.ledger.record(event)
    except (CrewpostError, ValueError, LookupError, TypeError) as error:
        store.delete()
        raise BadInput(f"The team could not be imported: {error}", "Nothing was kept.") from None
    store.tasks.restore()
    (team := Team(store)).mail.deliver_owed()
    return team


def _check(file: BinaryIO) -> Roster:
    lines, count = enumerate(filter(bytes.strip, file), 1), 0
    try:
        number, head = 1, jsontext.decode(next(lines)[1])
        if head["format"] != _FORMAT:
            raise ValueError("it has another format")
        if head["version"] > len(schema.MIGRATIONS):
            raise BadInput("A newer crewpost wrote this file.", "Upgrade crewpost.")
        for number, line in lines:
            row = jsontext.decode(line)
            if isinstance(row, dict) and row["rows"] == count:
                return Roster(dict(head["roster"]), "")
            if len(row) != 1 + len(TABLES[row[0]]):
                raise ValueError("it has the wrong number of values")
            count = number - 1
    except (ValueError, LookupError, TypeError, StopIteration) as error:
        raise BadInput(
            f"Line {count + 1 + bool(count)} is not part of a team: {error!r}.", _REMEDY
        ) from None
    raise BadInput("The file is cut short.", _REMEDY)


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
        "member": {"state": presence.STOPPED, "process": None, "host": host},
        "run": {"ended": True},
        "spawned": {"host": host},
    }
    return fact | changes.get(kind, {})
