"""A team's shared memory of decisions.

A note never changes. It is replaced by a new one, and only once, so no update can hide another.
"""

from typing import NamedTuple

from crewpost.errors import BadInput, Conflict
from crewpost.model import envelope, limits, names, stamps
from crewpost.model.events import Event
from crewpost.model.jsontext import Record
from crewpost.store.ledger import Ledger


class Note(NamedTuple):
    id: int
    text: str
    by: str
    time: str

    def to_json(self) -> Record:
        return self._asdict()


class Notes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def all(self) -> list[Note]:
        """Oldest first, each with `id`, `text`, `by` and `time`."""
        return sorted(Note(**fact) for fact in self._ledger.facts("note").values())

    def add(self, text: str, *, replaces: int | None = None, by: str = names.HUMAN) -> Note:
        """Raises Conflict if the note to replace is gone: read the notes again."""
        if not text.strip() or len(envelope.check_text(text, "The note")) > limits.NOTE_LENGTH:
            raise BadInput(
                f"A note has 1 to {limits.NOTE_LENGTH:,} characters.", "Put long text in a file."
            )
        ledger = self._ledger
        with ledger.transaction():
            if replaces is not None:
                self.remove(replaces, by=by)
            if len(ledger.facts("note")) >= limits.NOTES:
                raise Conflict(f"A team keeps {limits.NOTES} notes.", "Replace or remove one.")
            number = (ledger.fact("last note") or {"id": 0})["id"] + 1
            note = Note(number, text, by, stamps.iso(ledger.now()))
            ledger.set_fact("last note", "", {"id": number})
            ledger.set_fact("note", str(number), note.to_json())
            ledger.record(Event("note_added", by, None, {"note": number, "text": text}))
        return note

    def remove(self, number: int, *, by: str = names.HUMAN) -> None:
        """Raises Conflict if it is gone."""
        with self._ledger.transaction():
            if self._ledger.fact("note", str(number)) is None:
                raise Conflict(
                    f"There is no note {number}. Someone may have replaced it.", "Read the notes."
                )
            self._ledger.drop_fact("note", str(number))
            self._ledger.record(Event("note_removed", by, None, {"note": number}))
