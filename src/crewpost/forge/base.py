"""The operations on a repository's forge, and the requests that all forges have in common."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, Self, TypeVar
from urllib.parse import quote

from crewpost.errors import BadInput, NotFound
from crewpost.forge import replies
from crewpost.forge.address import Address
from crewpost.forge.connection import Connection, Query, Reply
from crewpost.forge.errors import ForgeError, Unavailable
from crewpost.forge.items import CiResult, CiState, Comment, Issue, PullRequest, PullState

ItemT = TypeVar("ItemT", bound=replies.Item)

MOST_LISTED = 10_000
PAGE_SIZE = 100
LOG_END_BYTES = 256 * 1024
TITLE_LENGTH = 255
BODY_LENGTH = 65_536
"""GitHub refuses a pull request with a longer text."""

_STATUS_STATES = {
    "pending": CiState.RUNNING,
    "success": CiState.PASSED,
    "failure": CiState.FAILED,
    "error": CiState.FAILED,
}


class Forge(ABC):
    """One repository on its forge. Close it after use."""

    page_size_parameter: ClassVar[str]

    def __init__(self, address: Address, connection: Connection) -> None:
        self.address = address
        self.connection = connection
        self._root = f"/repos/{address.full_name}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def default_branch(self) -> str:
        return self.connection.get(self._root).read(replies.Repository).default_branch

    # Issues

    def open_issues(
        self, *, labels: Sequence[str] = (), numbers: Sequence[int] = ()
    ) -> list[Issue]:
        """The open issues that have all the labels, lowest number first, and no pull requests.

        With `numbers`, only those issues are looked at, and one that is closed is left out.
        """
        if numbers:
            found = [self._issue(number) for number in dict.fromkeys(numbers)]
        else:
            query = self._issue_query(labels)
            found = self._list("/issues", lambda page: page.read(list[replies.Issue]), query)
        issues = [_as_issue(each, self._may_be_blocked(each)) for each in found if _is_open(each)]
        # Gitea ignores a label that it does not know, and would answer with every issue.
        wanted = _folded(labels)
        issues = [issue for issue in issues if wanted <= _folded(issue.labels)]
        return sorted(issues, key=lambda issue: issue.number)

    def blockers_of(self, issue: Issue) -> list[int]:
        """The open issues of this repository that the forge says the issue waits for."""
        if not issue.may_be_blocked:
            return []
        try:
            path = self._blockers_path(issue.number)
            found = self._list(path, lambda page: page.read(list[replies.Issue]))
        except ForgeError as error:
            if error.status == 404:
                # The repository has dependencies turned off.
                return []
            raise
        folder = issue.url.rpartition("/")[0]
        own = [each for each in found if each.html_url.rpartition("/")[0] == folder]
        return sorted(each.number for each in own if _is_open(each))

    def _issue(self, number: int) -> replies.Issue:
        name = self.address.full_name
        try:
            found = self.connection.get(f"{self._root}/issues/{number:d}").read(replies.Issue)
        except ForgeError as error:
            if error.status in (404, 410):
                raise NotFound(f"{name} has no issue {number}.", error.remedy) from None
            raise
        if found.pull_request is not None:
            raise BadInput(f"Number {number} of {name} is a pull request.", "Name an issue.")
        if found.number != number:
            raise NotFound(f"Issue {number} of {name} has moved to another repository.")
        return found

    # Pull requests

    def pull_request(self, number: int) -> PullRequest:
        reply = self.connection.get(f"{self._root}/pulls/{number:d}")
        return _as_pull_request(reply.read(replies.PullRequest))

    def open_pull_request_from(self, branch: str) -> PullRequest | None:
        """The open pull request from this branch of the repository itself, and not of a fork."""
        query = {"state": "open", **self._branch_query(branch)}
        for found in self._list("/pulls", lambda page: page.read(list[replies.PullRequest]), query):
            head, base = found.head.repo, found.base.repo
            if found.head.ref == branch and head and base and head.id == base.id:
                return _as_pull_request(found)
        return None

    def create_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Opens a pull request, or returns the one that the branch has by then."""
        request = {"head": branch, "base": base, "title": title[:TITLE_LENGTH], "body": body}

        def create_unless_there() -> PullRequest:
            # An earlier try may have arrived although its reply did not.
            existing = self.open_pull_request_from(branch)
            if existing:
                return existing
            reply = self.connection.post_once(f"{self._root}/pulls", request)
            return _as_pull_request(reply.read(replies.PullRequest))

        try:
            return self.connection.retrying(create_unless_there)
        except Unavailable:
            raise
        except ForgeError:
            # The forge refuses a second pull request, if the first appeared only just now.
            existing = self.open_pull_request_from(branch)
            if existing is None:
                raise
            return existing

    def edit_pull_request(
        self, number: int, *, body: str, title: str | None = None, base: str | None = None
    ) -> PullRequest:
        changes = {"body": body}
        if title:
            changes["title"] = title[:TITLE_LENGTH]
        if base:
            changes["base"] = base
        reply = self.connection.patch(f"{self._root}/pulls/{number:d}", changes)
        return _as_pull_request(reply.read(replies.PullRequest))

    # Comments

    def comments(self, number: int) -> list[Comment]:
        """What people have said about a pull request, whatever their access to the repository.

        Left out are reviews that are unsent or dismissed, and the text of an approval.
        """
        reviews = self._list(
            f"/pulls/{number:d}/reviews", lambda page: page.read(list[replies.Review])
        )
        reviews = [review for review in reviews if _stands(review)]
        conversation = self._list(
            f"/issues/{number:d}/comments", lambda page: page.read(list[replies.Comment])
        )
        comments = [as_comment("comment", each) for each in conversation]
        comments += [as_comment("review", each) for each in reviews if each.state != "APPROVED"]
        comments += self._line_comments(number, reviews)
        return [comment for comment in comments if comment.author and comment.text.strip()]

    def can_write(self, login: str) -> bool | None:
        """Whether the account may push to the repository. None if the forge will not tell."""
        path = f"{self._root}/collaborators/{quote(login, safe='')}/permission"
        try:
            permission = self.connection.get(path).read(replies.Permission).permission
        except ForgeError as error:
            if error.status == 404:
                return False
            if error.status == 403:
                return None
            raise
        return permission in ("write", "admin", "owner")

    # CI

    def ci_results(self, commit: str) -> list[CiResult]:
        statuses = self._list(
            f"/commits/{commit}/statuses",
            lambda page: page.read(list[replies.Status]),
            self._status_query(),
        )
        latest = {each.context: each for each in sorted(statuses, key=lambda each: each.id)}
        return [
            CiResult(
                name=status.context,
                commit=commit,
                state=_STATUS_STATES.get(status.state or status.gitea_state, CiState.UNDECIDED),
                summary=status.description or "",
                url=status.target_url or "",
            )
            for status in latest.values()
        ]

    def log_end(self, result: CiResult) -> str:
        """The end of a job's log, or "" if the forge has none to give."""
        try:
            job = self._job_of(result)
            if job is None:
                return ""
            end = self.connection.get_end(f"{self._root}/actions/jobs/{job:d}/logs", LOG_END_BYTES)
        except ForgeError:
            # A log expires, and needs a permission of its own. The failure counts without it.
            return ""
        return end.decode("utf-8-sig", errors="replace")

    def _jobs_on(self, commit: str) -> Iterator[replies.Job]:
        runs = self._list(
            "/actions/runs",
            lambda page: page.read(replies.WorkflowRuns).workflow_runs,
            {"head_sha": commit},
        )
        for run in runs:
            path = f"/actions/runs/{run.id:d}/jobs"
            yield from self._list(path, lambda page: page.read(replies.Jobs).jobs)

    # Paging

    def _list(
        self, path: str, read: Callable[[Reply], list[ItemT]], query: Query | None = None
    ) -> list[ItemT]:
        """Pages are asked for by number, since a forge behind a proxy links to another host."""
        items: dict[int, ItemT] = {}
        for number in itertools.count(1):
            paging = {self.page_size_parameter: PAGE_SIZE, "page": number}
            page = self.connection.get(self._root + path, {**(query or {}), **paging})
            known = len(items)
            items |= {item.id: item for item in read(page)}
            if len(items) > MOST_LISTED:
                raise ForgeError(
                    f"The reply to {page.request} lists more than {MOST_LISTED:,} items.",
                    "Ask for fewer, as with a label.",
                )
            if len(items) == known or self._is_last_page(page, len(items)):
                break
        return list(items.values())

    # What differs between forges

    @abstractmethod
    def _is_last_page(self, page: Reply, items_so_far: int) -> bool: ...

    @abstractmethod
    def _issue_query(self, labels: Sequence[str]) -> Query: ...

    @abstractmethod
    def _may_be_blocked(self, issue: replies.Issue) -> bool: ...

    @abstractmethod
    def _blockers_path(self, number: int) -> str: ...

    @abstractmethod
    def _branch_query(self, branch: str) -> Query: ...

    @abstractmethod
    def _status_query(self) -> Query: ...

    @abstractmethod
    def _line_comments(self, number: int, reviews: list[replies.Review]) -> list[Comment]: ...

    @abstractmethod
    def _job_of(self, result: CiResult) -> int | None: ...


def label_query(labels: Sequence[str]) -> Query:
    """A label with a comma cannot be asked for. The caller's own filter sees to that label."""
    askable = ",".join(label for label in labels if "," not in label)
    return {"labels": askable} if askable else {}


def as_comment(kind: str, reply: replies.Comment) -> Comment:
    author = reply.user.login if reply.user else ""
    return Comment(f"{kind}-{reply.id}", author, reply.body or "", reply.html_url)


def _folded(labels: Iterable[str]) -> set[str]:
    return {label.strip().casefold() for label in labels}


def _is_open(issue: replies.Issue) -> bool:
    return issue.state == "open" and issue.pull_request is None


def _stands(review: replies.Review) -> bool:
    return not review.dismissed and review.state not in ("PENDING", "DISMISSED")


def _as_issue(reply: replies.Issue, may_be_blocked: bool) -> Issue:
    return Issue(
        number=reply.number,
        title=reply.title,
        body=(reply.body or "").replace("\r\n", "\n"),
        url=reply.html_url,
        author=reply.user.login if reply.user else "",
        labels=tuple(each if isinstance(each, str) else each.name for each in reply.labels or []),
        may_be_blocked=may_be_blocked,
    )


def _as_pull_request(reply: replies.PullRequest) -> PullRequest:
    if reply.state == "open":
        state = PullState.OPEN
    else:
        state = PullState.MERGED if reply.merged_at else PullState.CLOSED
    return PullRequest(
        number=reply.number,
        url=reply.html_url,
        title=reply.title,
        body=reply.body or "",
        state=state,
        base=reply.base.ref,
        commit=reply.head.sha,
    )
