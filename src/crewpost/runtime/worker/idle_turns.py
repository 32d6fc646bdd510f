"""Stops members that only keep each other awake."""

import re

_MOST_WHILE_NO_TASK_STARTS = 25
_MOST_OF_MAIL_ALONE = 10
# Each agent puts a prefix of its own before the name of a team tool.
_MAIL_TOOL = re.compile(r"(.*crewpost[\W_]+)?(send|ask_lead|roster|board)")


def is_mail_tool(tool: str) -> bool:
    return _MAIL_TOOL.fullmatch(tool) is not None


class IdleTurns:
    """Counts the turns in a row that one member has taken on mail."""

    def __init__(self) -> None:
        self._while_no_task_starts = 0
        self._of_mail_alone = 0
        self._has_given_up = False

    @property
    def are_begun(self) -> bool:
        return self._while_no_task_starts > 0 or self._of_mail_alone > 0

    @property
    def spent(self) -> str | None:
        """What the member has done, if mail is to wake it no more."""
        if self._has_given_up:
            return "keeps failing on its mail"
        if self._of_mail_alone >= _MOST_OF_MAIL_ALONE:
            return f"took {_MOST_OF_MAIL_ALONE} turns in which it only exchanged mail"
        if self._while_no_task_starts >= _MOST_WHILE_NO_TASK_STARTS:
            return f"took {_MOST_WHILE_NO_TASK_STARTS} turns on mail while no task started"
        return None

    def count(self) -> None:
        self._while_no_task_starts += 1

    def count_mail_alone(self) -> None:
        self._of_mail_alone += 1

    def note_work(self) -> None:
        self._of_mail_alone = 0

    def note_task_started(self) -> None:
        """Any member's task counts."""
        self._while_no_task_starts = 0
        self._has_given_up = False

    def reset(self) -> None:
        self.note_task_started()
        self.note_work()

    def give_up(self) -> None:
        self._has_given_up = True
