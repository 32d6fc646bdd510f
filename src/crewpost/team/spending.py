"""What a team's models have used over all its runs and hosts."""

from collections.abc import Callable

from crewpost.model.records import SpendingRecord
from crewpost.model.usage import Usage
from crewpost.store.ledger import Ledger


class Spending:
    """The total that the team's caps are held against."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def total(self) -> Usage | None:
        record = self._ledger.records.get(SpendingRecord)
        return record.usage if record else None

    def add(self, more: Usage, permit: Callable[[Usage], None] | None = None) -> None:
        """`permit` sees the total so far and may raise, in which case nothing is added."""

        def add_once() -> None:
            record = self._ledger.records.get(SpendingRecord) or SpendingRecord(Usage())
            if permit:
                permit(record.usage)
            self._ledger.records.put(record.replace(usage=record.usage.plus(more)))

        self._ledger.retrying(add_once)
