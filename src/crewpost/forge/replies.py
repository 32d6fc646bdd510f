"""The fields of the forges' replies that crewpost reads. Most are the same on all of them."""

from typing import Any

from msgspec import Struct, field


class Complaint(Struct):
    """The body of a refusal."""

    message: str = ""
    errors: list[dict[str, Any] | str] | None = None

    def text(self) -> str:
        details = [
            error if isinstance(error, str) else str(error.get("message") or error.get("code"))
            for error in self.errors or []
        ]
        return ": ".join([self.message, *details])


class Item(Struct, kw_only=True):
    """One entry of a list that comes in pages."""

    id: int


class User(Item):
    """An account."""

    login: str


class Label(Struct):
    """A label of an issue."""

    name: str = ""


class DependencySummary(Struct):
    """GitHub's count of the open issues that an issue waits for."""

    blocked_by: int = 0


class Issue(Item):
    """An issue, or a pull request in a list of issues."""

    number: int
    title: str
    state: str
    html_url: str
    body: str | None = None
    user: User | None = None
    labels: list[Label | str] | None = None
    pull_request: dict[str, Any] | None = None
    issue_dependencies_summary: DependencySummary | None = None


class Repository(Item):
    """A repository."""

    default_branch: str = ""


class Branch(Struct):
    """One end of a pull request. A fork that was deleted has no `repo`."""

    ref: str
    sha: str
    repo: Repository | None = None


class PullRequest(Item):
    """A pull request."""

    number: int
    title: str
    state: str
    html_url: str
    head: Branch
    base: Branch
    body: str | None = None
    merged_at: str | None = None


class Comment(Item):
    """A comment in a pull request's conversation. An account that was deleted has no `user`."""

    html_url: str = ""
    body: str | None = None
    user: User | None = None


class Review(Comment):
    """A review, without its comments on lines."""

    state: str = ""
    dismissed: bool = False
    comments_count: int = 0
    """Only Gitea gives this."""


class LineComment(Comment):
    """A review's comment on a file or on one of its lines."""

    path: str = ""
    diff_hunk: str = ""
    pull_request_review_id: int | None = None

    # GitHub's fields. A comment on code that has changed since has only `original_line`.
    line: int | None = None
    original_line: int | None = None
    side: str | None = None

    # Gitea gives the line of the new file, or else of the old file, in these.
    position: int | None = None
    original_position: int | None = None
    resolver: User | None = None


class Permission(Struct):
    """What an account may do in a repository."""

    permission: str


class Status(Item):
    """What a CI system said about a commit. A later status of the same context replaces it."""

    context: str = ""
    state: str = ""
    gitea_state: str = field(default="", name="status")
    description: str | None = None
    target_url: str | None = None


class CheckOutput(Struct):
    """What one of GitHub's check runs says about itself."""

    title: str | None = None
    summary: str | None = None
    text: str | None = None


class App(Struct):
    """The GitHub App that made a check run."""

    slug: str = ""


class Job(Item):
    """One job of a workflow run in a forge's Actions."""

    name: str
    status: str
    conclusion: str | None = None
    html_url: str | None = None


class CheckRun(Job):
    """One of GitHub's check runs. For a job of GitHub Actions, it has that job's id."""

    output: CheckOutput = field(default_factory=CheckOutput)
    app: App | None = None


class CheckRuns(Struct):
    """A page of GitHub's check runs."""

    check_runs: list[CheckRun]


class WorkflowRun(Item):
    """One run of a workflow in a forge's Actions."""


class WorkflowRuns(Struct):
    """A page of workflow runs."""

    workflow_runs: list[WorkflowRun]


class Jobs(Struct):
    """A page of jobs."""

    jobs: list[Job]


class Version(Struct):
    """Gitea's and Forgejo's answer to the question what they are."""

    version: str
