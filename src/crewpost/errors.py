"""Every error that crewpost raises on purpose. Each has a stable code and names its remedy."""

from collections.abc import Iterable


class CrewpostError(Exception):
    """Has a stable `code`, a `cause` and a `remedy`."""

    code = "error"

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".rstrip()


class BadInput(CrewpostError):
    """A name, value or file is wrong, or past a limit."""

    code = "bad_input"


class NotFound(CrewpostError):
    """There is no such team, member, task or request."""

    code = "not_found"


class Conflict(CrewpostError):
    """The team's present state rules this out: a name is taken, a task has an owner."""

    code = "conflict"


class ClaimLost(Conflict):
    """The caller does not hold the task, or holds it no longer."""

    code = "claim_lost"


class NotAllowed(CrewpostError):
    """The caller may not do this, whatever the state."""

    code = "not_allowed"


class StoreError(CrewpostError):
    """The store could not be read or written."""

    code = "store_error"


def choices(wanted: str, known: Iterable[str], noun: str) -> str:
    """A remedy for a mistyped word: the nearest known one, then a list."""
    import difflib

    names = sorted(known)
    if not names:
        return f"There are no {noun}."
    nearest = difflib.get_close_matches(wanted[:100], names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"{guess}The {noun} are: {', '.join(names[:20])}{more}."
