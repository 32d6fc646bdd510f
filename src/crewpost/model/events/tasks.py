"""A task's way from the board to the team's branch."""

from crewpost.model.events.base import Event


class TaskEvent(Event, frozen=True, kw_only=True):
    """The base of the events that change a task."""

    subject: str


class TaskAdded(TaskEvent, frozen=True, kw_only=True):
    """A task was added."""

    wording = ("{actor} added #{id} {subject}",)


class TaskEdited(TaskEvent, frozen=True, kw_only=True):
    """A task's words, blockers or settings changed."""

    wording = ("{actor} edited #{id} {subject}",)

    changed: list[str]


class TaskAssigned(TaskEvent, frozen=True, kw_only=True):
    """A task was kept for one member."""

    wording = ("{actor} assigned #{id} {subject} to {owner}",)

    owner: str


class TaskClaimed(TaskEvent, frozen=True, kw_only=True):
    """A member began an attempt, or a review. `fence` is the attempt's number."""

    wording = ("{actor} {started} #{id} {subject}", ", as candidate {candidate}")

    fence: int
    review: bool = False
    candidate: int | None = None


class CandidateEnded(TaskEvent, frozen=True, kw_only=True):
    """One of a task's candidates is finished. It has a reason if it is out of the running."""

    wording = (
        "{actor} finished candidate {candidate} of #{id} {subject}",
        ", which failed: {reason}",
    )

    candidate: int
    reason: str | None = None


class CandidateChosen(TaskEvent, frozen=True, kw_only=True):
    """One candidate's work became the task's, by a reviewer's choice or as the smallest."""

    wording = ("{actor} chose candidate {candidate} of #{id} {subject}, by {author}",)

    candidate: int
    author: str


class TaskRenewed(TaskEvent, frozen=True, kw_only=True):
    """A member extended its claim."""

    wording = ("{actor} renewed its claim on #{id} {subject}",)


class TaskReleased(TaskEvent, frozen=True, kw_only=True):
    """A task went back on the board, and no attempt was counted."""

    wording = ("#{id} {subject} is back on the board", ": {reason}")

    owner: str | None
    reason: str | None = None


class TaskPassed(TaskEvent, frozen=True, kw_only=True):
    """A task went from its author to its reviewer, or back with a reason."""

    wording = ("{actor} passed #{id} {subject} to {to}", ". {reason}")

    to: str | None
    reason: str | None


class TaskReviewed(Event, frozen=True, kw_only=True):
    """A reviewer gave a verdict."""

    wording = ("{actor} reviewed #{id} and {reviewed}",)

    approved: bool
    feedback: str | None


class TaskQueued(TaskEvent, frozen=True, kw_only=True):
    """A task's work entered the merge queue."""

    wording = ("#{id} {subject} is in the merge queue",)


class TaskChecked(Event, frozen=True, kw_only=True):
    """A check judged a tree with this task's work, and the work of `batch` tasks in all."""

    wording = (
        "The check `{short_command}` {checked} {batched}#{id} after {seconds:.1f} s",
        ": it {failure}",
    )

    check: str
    attempt: int
    command: str
    failure: str | None
    seconds: float
    batch: int = 1
    flaky: bool = False


class TaskConflicted(TaskEvent, frozen=True, kw_only=True):
    """A task's work conflicts with the team's branch, and went back at no cost."""

    wording = ("#{id} {subject} goes back to resolve a conflict. {reason}",)

    files: list[str]
    reason: str


class TaskMerged(Event, frozen=True, kw_only=True):
    """A task's commit is on the team's branch."""

    wording = ("#{id} was merged into {branch} as {commit:.10}",)

    commit: str
    branch: str


class TaskCompleted(TaskEvent, frozen=True, kw_only=True):
    """A task was completed. The actor is its author."""

    wording = ("{actor} completed #{id} {subject}", ": {result}")

    result: str | None


class TaskAttemptFailed(TaskEvent, frozen=True, kw_only=True):
    """An attempt failed, and the task will be tried again."""

    wording = ("{actor} failed attempt {attempts} at #{id} {subject}: {reason}",)

    attempts: int
    reason: str


class TaskFailed(TaskEvent, frozen=True, kw_only=True):
    """A task failed for good."""

    wording = ("{actor} failed #{id} {subject}: {reason}",)

    attempts: int
    reason: str


class TaskRetried(TaskEvent, frozen=True, kw_only=True):
    """A failed or cancelled task was reopened."""

    wording = ("{actor} reopened #{id} {subject}", ": {reason}")

    reason: str | None = None


class TaskAccepted(TaskEvent, frozen=True, kw_only=True):
    """The user had a task's work merged in spite of its check or reviewer."""

    wording = ("{actor} accepted the work on #{id} {subject} as it is",)


class TaskRejected(TaskEvent, frozen=True, kw_only=True):
    """A task's `commit` was undone by the commit `revert`, and the task is open again."""

    wording = ("#{id} {subject} is open again. {reason}",)

    reason: str
    commit: str | None
    revert: str | None


class TaskCancelled(TaskEvent, frozen=True, kw_only=True):
    """A task is no longer wanted."""

    wording = ("{actor} cancelled #{id} {subject}", ", which waited for #{because_of}")

    because_of: str | None = None


class TaskDeleted(TaskEvent, frozen=True, kw_only=True):
    """A task was removed from the board."""

    wording = ("{actor} deleted #{id} {subject}",)


class TaskFileCorrected(TaskEvent, frozen=True, kw_only=True):
    """A task's file had been given a status that the rules do not allow, and was put right."""

    wording = ("The file of #{id} {subject} said {said}, and was set back to {status}",)

    said: str
    status: str


class ResultDiscarded(Event, frozen=True, kw_only=True):
    """A member finished a task that it no longer held."""

    wording = ("{actor} finished #{id} too late. {reason}", " Its result: {result}")

    reason: str
    result: str | None


class IgnoredFilesKept(Event, frozen=True, kw_only=True):
    """Files that git ignores were moved out of a workspace."""

    wording = (
        "#{id} made files that git ignores, now in {folder}: {files}",
        ". Too large to keep: {dropped}",
    )

    folder: str
    files: str
    dropped: str


class QueuePaused(Event, frozen=True, kw_only=True):
    """The merge queue cannot go on until the user acts."""

    wording = ("The merge queue is paused. {reason}",)

    reason: str
