"""Why a member waits or has stopped, and why a run has ended early."""

from enum import StrEnum


class Cause(StrEnum):
    """What stands in the way of the work. None of these is the fault of a task."""

    # A member waits these out.
    USAGE_LIMIT = "usage_limit"
    OUTAGE = "outage"

    # These stop a member until the user acts.
    LOGIN = "login"
    NO_CREDIT = "no_credit"
    UNKNOWN_MODEL = "unknown_model"
    REFUSED = "refused"
    """The model refuses even a new conversation that holds no task."""
    UNMETERED = "unmetered"
    """A cap could not be held, because the member's tokens or their price are unknown."""
    CANNOT_START = "cannot_start"

    # A member rests after one of these, and stops after several in a row.
    CRASH = "crash"
    FAILED_TURN = "failed_turn"

    # These keep a member idle.
    CAP = "cap"
    MAIL_LOOP = "mail_loop"

    # These end a run.
    STOPPED = "stopped"
    KILLED = "killed"
    QUEUE_PAUSED = "queue_paused"
    HELD_OUTSIDE = "held_outside"
    """The remaining tasks are held by someone outside the run."""
    ERROR = "error"
