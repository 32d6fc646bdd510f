"""Gitea, and Forgejo, which has the same API."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from crewpost.forge import replies, tokens
from crewpost.forge.address import Address
from crewpost.forge.base import Forge, as_comment, label_query
from crewpost.forge.connection import Connection, Query, Reply, whole_number
from crewpost.forge.items import CiResult, Comment

HEADERS = {"Accept": "application/json"}


def api_url(address: Address) -> str:
    return f"{address.site}/api/v1"


def connect(address: Address) -> "Gitea":
    variables = tokens.gitea_variables(address)
    advice = f"Make one at {address.site}/user/settings/applications, and set GITEA_TOKEN."
    if not variables:
        advice = f"GITEA_INSTANCE_URL names another host than {address.host}."
    token = tokens.from_variables(variables)
    connection = Connection(api_url(address), token, headers=HEADERS, login_advice=advice)
    return Gitea(address, connection)


class Gitea(Forge):
    """A repository on Gitea or Forgejo."""

    page_size_parameter = "limit"

    def can_write(self, login: str) -> bool | None:
        """Gitea tells the permissions of others only to the repository's administrators.

        Anyone may list whom an issue can be assigned to. In a person's repository those are exactly
        the writers, but in an organisation's they include teams that may only read.
        """
        answer = super().can_write(login)
        if answer is not None:
            return answer
        assignees = self.connection.get(f"{self._root}/assignees").read(list[replies.User])
        if login not in [user.login for user in assignees]:
            return False
        teams = self.connection.retrying(lambda: self.connection.ask("GET", f"{self._root}/teams"))
        belongs_to_a_person = teams.status == 405
        return True if belongs_to_a_person else None

    def _is_last_page(self, page: Reply, items_so_far: int) -> bool:
        """The server chooses the size of a page, and only some of its lists link to the next."""
        total = whole_number(page.headers, "x-total-count")
        return not page.has_next_page and total is not None and items_so_far >= total

    def _issue_query(self, labels: Sequence[str]) -> Query:
        return {"state": "open", "type": "issues", **label_query(labels)}

    def _may_be_blocked(self, issue: replies.Issue) -> bool:
        return True

    def _blockers_path(self, number: int) -> str:
        return f"/issues/{number:d}/dependencies"

    def _branch_query(self, branch: str) -> Query:
        return {}

    def _status_query(self) -> Query:
        # The default order is by the second, and so may differ from one page to the next.
        return {"sort": "highestindex"}

    def _line_comments(self, number: int, reviews: list[replies.Review]) -> list[Comment]:
        found: list[replies.LineComment] = []
        for review in reviews:
            if review.comments_count:
                path = f"{self._root}/pulls/{number:d}/reviews/{review.id:d}/comments"
                found += self.connection.get(path).read(list[replies.LineComment])
        return [
            as_comment("line", each)._replace(
                path=each.path,
                line=each.position or each.original_position or None,
                is_on_old_file=bool(each.original_position),
                hunk=each.diff_hunk,
            )
            for each in sorted(found, key=lambda each: each.id)
            if each.resolver is None
        ]

    def _job_of(self, result: CiResult) -> int | None:
        """A status of Gitea Actions links to its job's page, whose URL lacks the job's id."""
        page = _path_of(result.url)
        if "/actions/runs/" not in page:
            return None
        jobs = self._jobs_on(result.commit)
        return next((job.id for job in jobs if _path_of(job.html_url or "") == page), None)


def _path_of(url: str) -> str:
    try:
        return urlsplit(url).path
    except ValueError:
        return ""
