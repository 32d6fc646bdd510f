"""The life of a team, of its runs, and of its notes."""

from crewpost.model.events.base import Event


class TeamCreated(Event, frozen=True, kw_only=True):
    """The team was created."""

    wording = ("The team {team} was created",)

    team: str


class TeamImported(Event, frozen=True, kw_only=True):
    """The team was made from an export."""

    wording = ("The team {team} was imported",)

    team: str


class TeamResumed(Event, frozen=True, kw_only=True):
    """The team got a new lead session."""

    wording = ("The team was resumed", " for the session {session}")

    session: str | None
    reset: list[str]


class TeamDeleted(Event, frozen=True, kw_only=True):
    """The team was deleted. Its log stays."""

    wording = ("The team was deleted",)


class HistoryTrimmed(Event, frozen=True, kw_only=True):
    """`cleanup` deleted the finished history from before a time."""

    wording = ("Finished history from before {to} was deleted",)

    to: str


class FileSalvaged(Event, frozen=True, kw_only=True):
    """A damaged file was rewritten, and its bytes were kept."""

    wording = ("{file} was damaged. Its bytes are kept in {copy}",)

    file: str
    copy: str


class NoteAdded(Event, frozen=True, kw_only=True):
    """A note was added to the team's notes."""

    wording = ("{actor} added note {note}: {text}",)

    note: int
    text: str


class NoteRemoved(Event, frozen=True, kw_only=True):
    """A note was removed or replaced."""

    wording = ("{actor} removed note {note}",)

    note: int


class RunStarted(Event, frozen=True, kw_only=True):
    """A run began."""

    wording = ("Running {team}", " from {file}")

    team: str
    file: str | None


class RunEnded(Event, frozen=True, kw_only=True):
    """A run ended. It has a reason if it ended before its board was finished."""

    wording = ("The run ended", ". {reason}")

    ok: bool
    reason: str | None
    cause: str | None = None


class BranchLanded(Event, frozen=True, kw_only=True):
    """The team's branch was merged into the user's branch."""

    wording = ("{actor} landed {branch} on {into}, now at {commit:.10}",)

    branch: str
    into: str
    commit: str


class PullRequestPushed(Event, frozen=True, kw_only=True):
    """Work was pushed to the branch of a pull request."""

    wording = ("{actor} pushed {commit:.10} to {branch}, for {url}",)

    url: str
    branch: str
    commit: str


class Notice(Event, frozen=True, kw_only=True):
    """A run has something to tell whoever is watching."""

    wording = ("{text}",)

    text: str


class TokenRefused(Event, frozen=True, kw_only=True):
    """Something called the team tools with an unknown token."""

    wording = ("A call to the team tools was refused: its token is unknown",)
