"""What a forge holds, in one form for all forges. Every text in here is someone else's words."""

import re
from enum import StrEnum
from typing import NamedTuple

_ISSUE_KEY = re.compile(r"issue:([1-9][0-9]{0,14})")


class Issue(NamedTuple):
    """An open issue."""

    number: int
    title: str
    body: str
    url: str
    author: str
    labels: tuple[str, ...]
    may_be_blocked: bool
    """False if the forge has said that the issue waits for no other."""

    @property
    def task_key(self) -> str:
        """The key of the task for this issue, by which a pull request closes the issue."""
        return f"issue:{self.number}"


def issue_number(task_key: str | None) -> int | None:
    """The issue that a task with this key was made from, if there is one."""
    found = _ISSUE_KEY.fullmatch(task_key or "")
    return int(found[1]) if found else None


class PullState(StrEnum):
    """Where a pull request is in its life."""

    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class PullRequest(NamedTuple):
    """A pull request from one branch of a repository into another."""

    number: int
    url: str
    title: str
    body: str
    state: PullState
    base: str
    commit: str
    """The tip of its branch."""


class Comment(NamedTuple):
    """What someone wrote about a pull request: in its conversation, in a review, or on a line."""

    id: str
    """Unique within the pull request, over all three kinds."""
    author: str
    text: str
    url: str
    path: str | None = None
    line: int | None = None
    is_on_old_file: bool = False
    """The line's number counts in the file as it was before the pull request."""
    hunk: str = ""
    """The part of the diff that ends with the line."""


class CiState(StrEnum):
    """How far a CI job has come."""

    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"
    """The job was skipped or cancelled, or waits for a person. No change to the code helps."""


class CiResult(NamedTuple):
    """The latest word of one CI job on one commit: a commit status, or a check run."""

    name: str
    commit: str
    state: CiState
    summary: str
    url: str
    job: int | None = None
    """The job in GitHub Actions, whose log can be fetched."""
