"""One member's try at a task or at its review, and the checks that judged it."""

from enum import StrEnum

from crewpost.model import stamps, usage
from crewpost.model.jsontext import Record
from crewpost.model.stored import Stored
from crewpost.model.usage import Usage


class Outcome(StrEnum):
    """How an attempt ended."""

    HANDED_IN = "handed in"
    """The work waits for its reviewer or for the merge queue, which will give the last word."""
    MERGED = "merged"
    DONE = "done"
    APPROVED = "approved"

    # The task's own faults, each of which costs it an attempt.
    GAVE_UP = "gave up"
    AGENT_FAILED = "agent failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    CHECK_FAILED = "check failed"
    REFUSED = "refused"
    """The work held something that must not be merged."""

    # These cost no attempt.
    SENT_BACK = "sent back"
    CONFLICT = "conflict"
    CUT_SHORT = "cut short"
    """A stop, a kill, a limit or a lost claim ended the attempt."""
    CANCELLED = "cancelled"
    NOT_CHOSEN = "not chosen"
    """Another candidate's work was merged instead."""
    REJECTED = "rejected"
    """The work was merged, and the user took it off the team's branch again."""

    @property
    def costs_an_attempt(self) -> bool:
        return self in _OWN_FAULTS


_OWN_FAULTS = frozenset(
    {Outcome.GAVE_UP, Outcome.AGENT_FAILED, Outcome.CRASHED, Outcome.TIMED_OUT}
    | {Outcome.CHECK_FAILED, Outcome.REFUSED}
)


class Attempt(Stored, frozen=True, kw_only=True):
    """One claim of a task, from its start to its outcome."""

    task: str
    number: int
    """The fence of its claim. The steps and checks in the log carry the same number."""
    member: str
    is_review: bool = False
    candidate: int = 0
    """Which of the task's candidates the attempt is for, if the task has several."""
    started: float
    ended: float | None = None
    base: str | None = None
    """The commit of the team's branch that the attempt started from."""
    commit: str | None = None
    """The commit that holds what the attempt left."""
    usage: Usage | None = None
    outcome: Outcome | None = None
    """None while the attempt is under way."""
    report: str | None = None
    """The member's result, or the reviewer's verdict."""
    reason: str | None = None
    """Why the attempt did not finish the task."""

    def to_json(self) -> Record:
        return {
            "number": self.number,
            "kind": "review" if self.is_review else "work",
            "member": self.member,
            "candidate": self.candidate or None,
            "started": stamps.iso(self.started),
            "ended": None if self.ended is None else stamps.iso(self.ended),
            "base": self.base,
            "commit": self.commit,
            "usage": usage.as_json(self.usage),
            "outcome": self.outcome,
            "report": self.report,
            "reason": self.reason,
        }


class CheckRun(Stored, frozen=True, kw_only=True):
    """One run of a check command. A batch of tasks shares it."""

    id: str
    command: str
    started: float
    seconds: float
    commit: str | None = None
    """What was checked. None for a check in a shared folder."""
    failure: str | None = None
    """How the check failed, as in "exited with status 1". None if it passed."""
    output: str = ""
    """Standard output and standard error, in the order in which they were written."""
    lacks_hosts: bool = False
    """The set-up failed after the sandbox had refused it a host, which is no task's fault."""

    @property
    def passed(self) -> bool:
        return self.failure is None

    def to_json(self) -> Record:
        return {
            "id": self.id,
            "command": self.command,
            "started": stamps.iso(self.started),
            "seconds": self.seconds,
            "commit": self.commit,
            "passed": self.passed,
            "failure": self.failure,
            "output": self.output,
        }
