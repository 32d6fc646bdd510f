"""Follows a pull request: its feedback becomes tasks, and their work is pushed."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from crewpost.config.team_file import TeamFile
from crewpost.forge.errors import RateLimited, Unavailable
from crewpost.forge.items import PullRequest, PullState
from crewpost.model import graph
from crewpost.model.figures import counted, duration
from crewpost.model.plaintext import brief, listed
from crewpost.model.records import PullRequestRecord
from crewpost.model.task import Task
from crewpost.pull_requests.feedback import Feedback, FeedbackReader
from crewpost.pull_requests.fixes import FixWriter
from crewpost.pull_requests.publishing import Published, Publisher

T = TypeVar("T")

_LOOK_SECONDS = 0.5
_AGAIN = "The same command carries on."


class Patience(NamedTuple):
    """How long to follow a pull request."""

    rounds: int = 3
    wait: float = 1_800
    """Seconds without anything new, after which the following ends."""
    interval: float = 30
    """Seconds between two looks at the forge."""


class Followed(NamedTuple):
    """How the following ended."""

    published: Published
    rounds: int
    ok: bool
    """Nothing is known to be left for the user to deal with."""
    reason: str


class Follower:
    """Follows the pull request of one publisher."""

    def __init__(
        self,
        publisher: Publisher,
        published: Published,
        file: TeamFile,
        patience: Patience,
        *,
        run_team: Callable[[TeamFile], str | None],
        tell: Callable[[str], None],
    ) -> None:
        """`run_team` returns why the run stopped early, if it did."""
        assert published.number
        self._publisher = publisher
        self._team = publisher.team
        self._published = published
        self._number = published.number
        self._file = file
        self._patience = patience
        self._run_team = run_team
        self._tell = tell
        self._reader = FeedbackReader(publisher.forge, tell)
        self._rounds = 0
        self._deadline = time.monotonic() + patience.wait

    def follow(self) -> Followed:
        while True:
            pull = self._patiently(self._pull)
            if pull.state is not PullState.OPEN:
                return self._ended(f"The pull request is {pull.state}.", ok=True)
            feedback = self._patiently(partial(self._feedback, pull))
            # Tasks are left open if an earlier command was killed or stopped in a round.
            if feedback.ids or self._open_fixes():
                ending = self._round(feedback)
                if ending:
                    return ending
            elif time.monotonic() >= self._deadline:
                return self._quiet_ending(feedback)
            else:
                time.sleep(max(min(self._patience.interval, self._deadline - time.monotonic()), 0))

    def _round(self, feedback: Feedback) -> Followed | None:
        if self._rounds >= self._patience.rounds:
            used = counted(self._rounds, "round")
            return self._ended(f"After {used}, there is more to fix. {_AGAIN}", ok=False)
        self._rounds += 1
        # The fixes must start from what others have pushed meanwhile.
        self._publish()
        self._add_tasks(feedback)
        self._tell(f"Round {self._rounds}: {counted(len(self._open_fixes()), 'task')} to do.")
        stopped = self._have_fixes_done()
        if stopped:
            return self._ended(f"{stopped} This round's fixes are not pushed. {_AGAIN}", ok=False)
        self._publish()
        if left := self._open_fixes():
            return self._ended(f"No member took {_named(left)}. See `crewpost report`.", ok=False)
        return None

    def _pull(self) -> PullRequest:
        return self._publisher.forge.pull_request(self._number)

    def _feedback(self, pull: PullRequest) -> Feedback:
        # For a moment after a push, the forge still gives the commit before it.
        ours = self._published.commit
        is_stale = self._publisher.repository.contains(ours, pull.commit)
        return self._reader.read(pull, ours if is_stale else pull.commit, self._record().handled)

    def _add_tasks(self, feedback: Feedback) -> None:
        """After a kill between these steps, the keys tell which tasks have been added."""
        publisher, board = self._publisher, self._team.tasks
        known = board.by_id()
        proposed = [known[task_id] for task_id in self._published.tasks if task_id in known]
        writer = FixWriter(self._team, self._file, publisher.forge, publisher.changes(), proposed)
        wanted = writer.tasks_for(self._number, self._record().url, feedback)
        keys = {task.key for task in known.values()}
        board.add_many([task for task in wanted if task.key not in keys])
        prefix = f"pr:{self._number}:"
        fixes = [task.id for task in board.all() if (task.key or "").startswith(prefix)]
        record = self._record()
        handled = (*record.handled, *feedback.ids)
        fixes = list(dict.fromkeys([*record.fixes, *fixes]))
        publisher.keep(record.replace(handled=handled, fixes=tuple(fixes)))

    def _have_fixes_done(self) -> str | None:
        """A team that is running takes the tasks by itself."""
        while self._open_fixes() and self._team.hosts.running():
            time.sleep(_LOOK_SECONDS)
        return self._run_team(self._file) if self._open_fixes() else None

    def _publish(self) -> None:
        self._deadline = time.monotonic() + self._patience.wait
        self._published = self._patiently(partial(self._publisher.publish, may_open=False))
        for note in self._published.notes:
            self._tell(note)
        if self._published.pushed:
            self._tell(f"Pushed {self._published.commit[:10]} to {self._published.branch}.")

    def _quiet_ending(self, feedback: Feedback) -> Followed:
        failed = [task for task in self._fixes() if task.failed]
        if failed:
            return self._ended(
                f"The team failed {_named(failed)}. See `crewpost report`.", ok=False
            )
        if feedback.failing:
            jobs = listed([brief(name) for name in feedback.failing])
            return self._ended(f"CI still fails, and the team has no fix for it: {jobs}.", ok=False)
        return self._ended(
            "Nothing new has come, so the pull request is no longer followed.", ok=True
        )

    def _ended(self, reason: str, *, ok: bool) -> Followed:
        return Followed(self._published, self._rounds, ok, reason)

    def _record(self) -> PullRequestRecord:
        record = self._publisher.record()
        assert record
        return record

    def _fixes(self) -> list[Task]:
        board = self._team.tasks.by_id()
        return [board[task_id] for task_id in self._record().fixes if task_id in board]

    def _open_fixes(self) -> list[Task]:
        return [task for task in self._fixes() if graph.is_unfinished(task) and not task.failed]

    def _patiently(self, action: Callable[[], T]) -> T:
        """An outage or a rate limit is waited out, for as long as feedback would be waited for."""
        while True:
            try:
                return action()
            except Unavailable as error:
                pause = error.seconds if isinstance(error, RateLimited) else self._patience.interval
                if time.monotonic() + pause > self._deadline:
                    raise
                self._tell(f"{error.cause} The next try is in {duration(pause)}.")
                time.sleep(pause)


def _named(tasks: list[Task]) -> str:
    return listed([f"task {task.id}" for task in tasks])
