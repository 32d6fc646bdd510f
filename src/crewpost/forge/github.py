"""GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server."""

from collections.abc import Sequence

from crewpost.forge import replies, tokens
from crewpost.forge.address import Address
from crewpost.forge.base import Forge, as_comment, label_query
from crewpost.forge.connection import Connection, Query, Reply
from crewpost.forge.errors import ForgeError
from crewpost.forge.items import CiResult, CiState, Comment

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}

_CONCLUSIONS = {
    "success": CiState.PASSED,
    "failure": CiState.FAILED,
    "timed_out": CiState.FAILED,
}


def api_url(address: Address) -> str:
    if tokens.is_hosted_by_github(address):
        return f"https://api.{address.host}"
    return f"{address.site}/api/v3"


def connect(address: Address) -> "GitHub":
    variables = tokens.github_variables(address)
    token = tokens.from_variables(variables) or tokens.from_gh(address)
    advice = f"Run `gh auth login --hostname {address.host}`"
    advice += f", or set {variables[0]}." if variables else "."
    connection = Connection(api_url(address), token, headers=HEADERS, login_advice=advice)
    return GitHub(address, connection)


class GitHub(Forge):
    """A repository on GitHub."""

    page_size_parameter = "per_page"

    def ci_results(self, commit: str) -> list[CiResult]:
        return super().ci_results(commit) + self._check_runs(commit)

    def _check_runs(self, commit: str) -> list[CiResult]:
        try:
            runs = self._list(
                f"/commits/{commit}/check-runs",
                lambda page: page.read(replies.CheckRuns).check_runs,
                {"filter": "latest"},
            )
        except ForgeError as error:
            if error.status != 403:
                raise
            # A fine-grained token cannot be given the permission for checks, only that for Actions.
            return [_job_result(job, commit) for job in self._jobs_on(commit)]
        return [_check_result(run, commit) for run in runs]

    def _is_last_page(self, page: Reply, items_so_far: int) -> bool:
        return not page.has_next_page

    def _issue_query(self, labels: Sequence[str]) -> Query:
        # With the oldest first, an issue that is opened meanwhile shifts no page.
        return {"state": "open", "sort": "created", "direction": "asc", **label_query(labels)}

    def _may_be_blocked(self, issue: replies.Issue) -> bool:
        summary = issue.issue_dependencies_summary
        return summary is not None and summary.blocked_by > 0

    def _blockers_path(self, number: int) -> str:
        return f"/issues/{number:d}/dependencies/blocked_by"

    def _branch_query(self, branch: str) -> Query:
        return {"head": f"{self.address.owner}:{branch}"}

    def _status_query(self) -> Query:
        return {}

    def _line_comments(self, number: int, reviews: list[replies.Review]) -> list[Comment]:
        found = self._list(
            f"/pulls/{number:d}/comments", lambda page: page.read(list[replies.LineComment])
        )
        review_ids = {None, *(review.id for review in reviews)}
        return [
            as_comment("line", each)._replace(
                path=each.path,
                line=each.line or each.original_line,
                is_on_old_file=each.side == "LEFT",
                hunk=each.diff_hunk,
            )
            for each in found
            if each.pull_request_review_id in review_ids
        ]

    def _job_of(self, result: CiResult) -> int | None:
        return result.job


def _job_result(job: replies.Job, commit: str) -> CiResult:
    if job.status == "completed":
        state = _CONCLUSIONS.get(job.conclusion or "", CiState.UNDECIDED)
    else:
        state = CiState.RUNNING
    return CiResult(job.name, commit, state, summary="", url=job.html_url or "", job=job.id)


def _check_result(run: replies.CheckRun, commit: str) -> CiResult:
    said = run.output.title, run.output.summary, run.output.text
    is_job = run.app is not None and run.app.slug == "github-actions"
    return _job_result(run, commit)._replace(
        summary="\n\n".join(part for part in said if part), job=run.id if is_job else None
    )
