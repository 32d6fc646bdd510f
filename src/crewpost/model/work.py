"""Where a task's changes stand, for a task that is done in a worktree."""

from typing import NamedTuple

OPEN = "open"
FINISHED = "finished"
IN_REVIEW = "in review"
APPROVED = "approved"

DEFAULT_ROUNDS = 3


class Work(NamedTuple):
    branch: str
    stage: str = OPEN
    commit: str | None = None
    """What its author last handed in, or else what the latest attempt began from."""
    attempts: int = 0
    """The task's count of them when the latest began."""
    conflicts: dict[str, str] | None = None
    """The files that its author has yet to resolve, each with a digest of how it was left."""
    result: str = ""
    author: str = ""
    backend: str = ""
    reviewed_by: str | None = None
    rounds: int = 0
    """How often a reviewer has sent it back."""
    landing: str | None = None
    """The commit that the team's branch was about to move to. It may or may not have."""
