"""A team's shared memory of decisions.

A note never changes. It is replaced by a new one, and only once, so no update can hide another.
"""

from crewpost.errors import BadInput, Conflict
from crewpost.model import envelope, limits, names, stamps
from crewpost.model.events.teams import NoteAdded, NoteRemoved
from crewpost.model.records import LastNote, Note
from crewpost.store.ledger import Ledger


class Notes:
    """The notes of one team."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def all(self) -> list[Note]:
        """The notes, oldest first, each with `id`, `text`, `by` and `time`."""
        return sorted(self._ledger.records.all(Note).values(), key=lambda note: note.id)

    def add(self, text: str, *, replaces: int | None = None, by: str = names.HUMAN) -> Note:
        """Raises Conflict if the note to replace is gone: read the notes again."""
        envelope.check_text(text, "The note")
        if not text.strip():
            raise BadInput("The note is empty.", "Say in the note what was decided.")
        if len(text) > limits.NOTE_LENGTH:
            raise BadInput(
                f"The note has {len(text):,} characters, and the limit is {limits.NOTE_LENGTH:,}.",
                "Put the long text in a file, and name that file in the note.",
            )
        ledger = self._ledger
        with ledger.transaction():
            if replaces is not None:
                self.remove(replaces, by=by)
            if len(ledger.records.all(Note)) >= limits.NOTES:
                raise Conflict(
                    f"The team has {limits.NOTES} notes, which is the limit.",
                    "Replace or remove a note.",
                )
            number = (ledger.records.get(LastNote) or LastNote()).id + 1
            note = Note(number, text, by, stamps.iso(ledger.now()))
            ledger.records.put(LastNote(number))
            ledger.records.put(note, str(number))
            ledger.record(NoteAdded(actor=by, note=number, text=text))
        return note

    def remove(self, number: int, *, by: str = names.HUMAN) -> None:
        """Raises Conflict if the note is gone."""
        with self._ledger.transaction():
            if self._ledger.records.get(Note, str(number)) is None:
                raise Conflict(
                    f"There is no note {number}. Someone may have replaced it.",
                    "Read the notes again.",
                )
            self._ledger.records.drop(Note, str(number))
            self._ledger.record(NoteRemoved(actor=by, note=number))
