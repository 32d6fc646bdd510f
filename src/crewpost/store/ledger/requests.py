"""The ledger's requests for permission."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from crewpost.model.jsontext import Record, encode_text
from crewpost.store.sql import queries
from crewpost.store.sql.database import Database


class RequestRow(NamedTuple):
    """A request as it is stored."""

    id: str
    asker: str
    payload: str
    opened: float
    deadline: float | None
    decision: Record | None = None


class RequestTable:
    """The open and the decided requests of one team."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, request: RequestRow) -> bool:
        """Adds an open request. Returns False, and changes nothing, if its id is known."""
        return bool(self._database.fetch(queries.ADD_REQUEST, **request._asdict()))

    def get(self, request_id: str) -> RequestRow | None:
        rows = self._database.fetch(queries.REQUEST, id=request_id)
        return _request(rows[0]) if rows else None

    def open(self) -> list[RequestRow]:
        """The undecided requests, oldest first."""
        return [_request(row) for row in self._database.fetch(queries.OPEN_REQUESTS)]

    def latest_decided(self, limit: int) -> list[RequestRow]:
        """Newest first."""
        rows = self._database.fetch(queries.LATEST_DECIDED_REQUESTS, limit=limit)
        return [_request(row) for row in rows]

    def decide(self, request_id: str, decision: Record) -> bool:
        """Returns False if the request has a decision already, because the first one stands."""
        text = encode_text(decision)
        return bool(self._database.fetch(queries.DECIDE_REQUEST, id=request_id, decision=text))

    def erase_payloads(self, types: Iterable[str], before: float) -> None:
        """Erases all but the type from the payloads of old, decided requests.

        The rows stay, because a message that still holds such a request would open it again.
        """
        rows = []
        for kind in types:
            erased = encode_text({"type": kind})
            pattern = erased.removesuffix("}") + ",%"
            rows.append({"payload": erased, "pattern": pattern, "before": before})
        with self._database.transaction(durable=False):
            self._database.execute_many(queries.REPLACE_DECIDED_PAYLOADS, rows)


def _request(row: Any) -> RequestRow:
    request_id, asker, payload, opened, deadline, decided = row
    decision = json.loads(decided) if decided else None
    return RequestRow(request_id, asker, payload, opened, deadline, decision)
