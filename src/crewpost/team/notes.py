"""A team's shared memory of decisions.

A note never changes. It is replaced by a new one, and only once, so no update can hide another.
"""

from crewpost.errors import BadInput, Conflict
from crewpost.model import envelope, limits, names, stamps
from crewpost.model.events.teams import NoteAdded, NoteRemoved
from crewpost.model.records import LastNote, Note
from crewpost.store.ledger import Ledger


class Notes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def all(self) -> list[Note]:
        """Oldest first, each with `id`, `text`, `by` and `time`."""
        return sorted(self._ledger.records.all(Note).values(), key=lambda note: note.id)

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
            if len(ledger.records.all(Note)) >= limits.NOTES:
                raise Conflict(f"A team keeps {limits.NOTES} notes.", "Replace or remove one.")
            number = (ledger.records.get(LastNote) or LastNote()).id + 1
            note = Note(number, text, by, stamps.iso(ledger.now()))
            ledger.records.put(LastNote(number))
            ledger.records.put(note, str(number))
            ledger.record(NoteAdded(actor=by, note=number, text=text))
        return note

    def remove(self, number: int, *, by: str = names.HUMAN) -> None:
        """Raises Conflict if it is gone."""
        with self._ledger.transaction():
            if self._ledger.records.get(Note, str(number)) is None:
                raise Conflict(
                    f"There is no note {number}. Someone may have replaced it.", "Read the notes."
                )
            self._ledger.records.drop(Note, str(number))
            self._ledger.record(NoteRemoved(actor=by, note=number))
