"""Keeps the record of one attempt within its size."""

from crewpost.model import limits
from crewpost.model.events.members import MemberSaid, Step, ToolCalled, ToolReturned
from crewpost.model.plaintext import both_ends

_TEXT_FIELD: dict[type[Step], str] = {
    MemberSaid: "text",
    ToolCalled: "input",
    ToolReturned: "output",
}
_STUB_LENGTH = 200
"""What is kept of each step once the attempt has used up its room."""
_MOST_STEPS = 100_000


class Transcript:
    """The steps of one attempt, or of one answer to mail."""

    def __init__(self, attempt: int | None) -> None:
        self._attempt = attempt
        self._room = limits.TRANSCRIPT_LENGTH
        self._steps = 0

    def fit(self, step: Step) -> Step | None:
        """The step as it is to be stored. None once the attempt has too many."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return None
        field = _TEXT_FIELD[type(step)]
        text = both_ends(
            getattr(step, field), max(min(limits.STEP_LENGTH, self._room), _STUB_LENGTH)
        )
        self._room -= len(text)
        return step.replace(attempt=self._attempt, **{field: text})
