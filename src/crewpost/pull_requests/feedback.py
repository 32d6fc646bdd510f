"""Finds the comments and CI failures of a pull request that no task has been made for."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from crewpost.forge.base import Forge
from crewpost.forge.items import CiResult, CiState, Comment, PullRequest
from crewpost.model.plaintext import brief

MOST_COMMENTS = 50
"""In one round. The others wait for the next."""


class Feedback(NamedTuple):
    """What a pull request newly asks of the team."""

    comments: list[Comment]
    failures: list[CiResult]
    failing: list[str]
    """The names of all the jobs that fail now, also those that have had their task."""

    @property
    def ids(self) -> list[str]:
        return [*(comment.id for comment in self.comments), *map(id_of, self.failures)]


def id_of(failure: CiResult) -> str:
    """A job that is run again on the same commit is the same failure."""
    return f"ci-{failure.commit[:12]}-{brief(failure.name, 200)}"


class FeedbackReader:
    """Reads one pull request again and again. Only people with write access are listened to."""

    def __init__(self, forge: Forge, tell: Callable[[str], None]) -> None:
        self._forge = forge
        self._tell = tell
        self._ignored: set[str] = set()

    def read(self, pull: PullRequest, commit: str, handled: Collection[str]) -> Feedback:
        """`commit` is the one whose CI counts."""
        failed = [each for each in self._forge.ci_results(commit) if each.state is CiState.FAILED]
        new = [
            comment
            for comment in self._forge.comments(pull.number)
            if comment.id not in handled and comment.id not in self._ignored
        ]
        writers = {author for author in {each.author for each in new} if self._may_write(author)}
        self._ignored |= {comment.id for comment in new if comment.author not in writers}
        return Feedback(
            comments=[comment for comment in new if comment.author in writers][:MOST_COMMENTS],
            failures=[each for each in failed if id_of(each) not in handled],
            failing=[each.name for each in failed],
        )

    def _may_write(self, author: str) -> bool:
        answer = self._forge.can_write(author)
        if answer is None:
            self._tell(
                f"The comments of {brief(author)} are ignored, since the forge does not tell this "
                "token whether they have write access. An administrator's token is told."
            )
        elif not answer:
            self._tell(f"The comments of {brief(author)} are ignored: they have no write access.")
        return bool(answer)
