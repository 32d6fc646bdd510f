"""A GitHub Enterprise Server on loopback, for the one repository `olga/app`.

It takes only requests, and gives only replies, that GitHub's OpenAPI description allows.
"""

from urllib.parse import unquote

from support.loopback import Answer, LoopbackServer
from support.openapi import Operation

TOKEN = "dummy-github-token"
_REPOSITORY = "/repos/{owner}/{repo}"
_PAGE = 3
_WRAPPED_LISTS = {"check-runs": "check_runs", "runs": "workflow_runs", "jobs": "jobs"}
_NOT_FOUND = 404, {"message": "Not Found"}


def user(login):
    return {"id": 1, "login": login}


class GitHub(LoopbackServer):
    """The lists hold only the fields that a test cares about, and replies are completed."""

    def __init__(self):
        super().__init__(self._answer)
        self.issues, self.pulls, self.reviews, self.comments, self.line_comments = (
            [],
            [],
            [],
            [],
            [],
        )
        self.statuses, self.check_runs, self.blockers, self.logs = {}, {}, {}, {}
        self.jobs = {}
        """The jobs of each workflow run."""
        self.permissions = {"olga": "admin"}
        self.tip_of = lambda branch: "0" * 40
        self.interfere = lambda request, proceed: proceed()
        """Stands between the client and the server, as a proxy or a rate limiter does."""
        routes = {
            "GET ": lambda _: (200, {"id": 1, "default_branch": "main"}),
            "GET /issues": self._list_issues,
            "GET /issues/{issue_number}": self._get_issue,
            "GET /issues/{issue_number}/comments": lambda _: (200, self.comments),
            "GET /issues/{issue_number}/dependencies/blocked_by": self._list_blockers,
            "GET /pulls": self._list_pulls,
            "POST /pulls": self._create_pull,
            "GET /pulls/{pull_number}": self._get_pull,
            "PATCH /pulls/{pull_number}": self._edit_pull,
            "GET /pulls/{pull_number}/reviews": lambda _: (200, self.reviews),
            "GET /pulls/{pull_number}/comments": lambda _: (200, self.line_comments),
            "GET /commits/{ref}/statuses": lambda at: (200, self.statuses.get(at["ref"], [])),
            "GET /commits/{ref}/check-runs": lambda at: (200, self.check_runs.get(at["ref"], [])),
            "GET /actions/runs": lambda _: (200, [{"id": number} for number in self.jobs]),
            "GET /actions/runs/{run_id}/jobs": lambda at: (200, self.jobs[int(at["run_id"])]),
            "GET /actions/jobs/{job_id}/logs": lambda _: (302, None),
            "GET /collaborators/{username}/permission": self._get_permission,
        }
        self._routes = [("GET", Operation("GET", "/meta"), lambda _: (200, {}))]
        for route, serve in routes.items():
            method, path = route.split(" ")
            self._routes.append((method, Operation(method, _REPOSITORY + path), serve))

    def add_issue(self, title, **fields):
        number = len(self.issues) + 1
        issue = {"id": number, "number": number, "title": title, "state": "open"}
        self.issues.append(issue | {"html_url": f"{self.url}/olga/app/issues/{number}"} | fields)
        return number

    def add_pull(self, branch, base="main", repository_id=1, **fields):
        number = len(self.pulls) + 1
        pull = {"id": number, "number": number, "state": "open"}
        pull["html_url"] = f"{self.url}/olga/app/pull/{number}"
        pull["head"] = {"ref": branch, "repo": {"id": repository_id}}
        pull["base"] = {"ref": base, "repo": {"id": 1}}
        self.pulls.append(pull | fields)
        return self.pulls[-1]

    def _answer(self, request):
        if not request.path.startswith("/api/v3/"):
            return Answer(404, b"<html>Not Found</html>")
        return self.interfere(request, lambda: self._serve(request))

    def _serve(self, request):
        path = request.path.removeprefix("/api/v3")
        routes = [
            (operation, serve, operation.match(path))
            for method, operation, serve in self._routes
            if method == request.method and operation.match(path) is not None
        ]
        if not routes:
            return Answer(*_NOT_FOUND)
        [(operation, serve, in_path)] = routes
        parameters = {name: unquote(value) for name, value in in_path.items()} | request.query
        operation.check_request(parameters, request.body)
        assert request.headers["user-agent"]
        if path != "/meta":
            assert request.headers["x-github-api-version"] == "2022-11-28"
            if request.headers.get("authorization") != f"Bearer {TOKEN}":
                return Answer(401, {"message": "Bad credentials"})
        status, value = serve(parameters | (request.body or {}))
        headers = {"Location": self.logs[int(in_path["job_id"])]} if status == 302 else {}
        if isinstance(value, list):
            page, total = int(request.query["page"]), len(value)
            value = value[(page - 1) * _PAGE : page * _PAGE]
            if page * _PAGE < total:
                headers["Link"] = f'<{self.url}/api/v3/repositories/1?page={page + 1}>; rel="next"'
            if field := _WRAPPED_LISTS.get(path.rpartition("/")[2]):
                value = {"total_count": total, field: value}
        return Answer(status, operation.reply(status, value), headers)

    def _list_issues(self, query):
        wanted = set(filter(None, query.get("labels", "").lower().split(",")))
        found = [
            issue
            for issue in self.issues
            if wanted <= {label["name"].lower() for label in issue.get("labels", [])}
        ]
        return 200, [issue for issue in found if issue["state"] == query["state"]]

    def _get_issue(self, at):
        number = int(at["issue_number"])
        return (200, self.issues[number - 1]) if number <= len(self.issues) else _NOT_FOUND

    def _list_blockers(self, at):
        return 200, self.blockers[int(at["issue_number"])]

    def _list_pulls(self, query):
        branch = query["head"].removeprefix("olga:")
        found = [pull for pull in self.pulls if pull["head"]["ref"] == branch]
        return 200, [self._with_tip(pull) for pull in found if pull["state"] == query["state"]]

    def _create_pull(self, body):
        _, others = self._list_pulls({"head": body["head"], "state": "open"})
        if any(pull["head"]["repo"]["id"] == 1 for pull in others):
            return _invalid(f"A pull request already exists for olga:{body['head']}.")
        if len(body["body"]) > 65_536:
            return _invalid("body is too long (maximum is 65536 characters)")
        pull = self.add_pull(body["head"], body["base"], title=body["title"], body=body["body"])
        return 201, self._with_tip(pull)

    def _get_pull(self, at):
        return 200, self._with_tip(self.pulls[int(at["pull_number"]) - 1])

    def _edit_pull(self, body):
        pull = self.pulls[int(body["pull_number"]) - 1]
        pull |= {name: body[name] for name in ("title", "body") if name in body}
        return self._get_pull(body)

    def _get_permission(self, at):
        permission = self.permissions.get(at["username"])
        return (200, {"permission": permission}) if permission else _NOT_FOUND

    def _with_tip(self, pull):
        return pull | {"head": pull["head"] | {"sha": self.tip_of(pull["head"]["ref"])}}


def _invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}
