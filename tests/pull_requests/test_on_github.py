"""`crewpost pr` against a loopback server that keeps to GitHub's OpenAPI description."""

import pytest

from crewpost.model.task import Task
from crewpost.pull_requests import description
from crewpost.report import building
from support.github import TOKEN, GitHub, user
from support.loopback import HANG_UP, Answer, LoopbackServer
from support.pages import shows
from support.project import crewpost_json
from support.shell_team import shell_member, write_team

LOG = b"".join(
    b"2027-01-01T00:00:00.0000000Z " + line + b"\n"
    for line in [b"\x1b[31mFAILED test_a\x1b[0m", b"##[error]Exit code 1.", *[b"Cleaning"] * 2_000]
)


@pytest.fixture
def github(project, repository, tmp_path, monkeypatch):
    """A team has finished the tasks 1 and 2. git's side of the forge is a bare repository."""
    bare = tmp_path / "app.git"
    repository.git("init", "--quiet", "--bare", bare)
    with GitHub() as server:
        repository.git("remote", "add", "origin", bare)
        repository.git("config", "remote.origin.forgeUrl", f"{server.url}/olga/app")
        server.tip_of = lambda branch: repository.git("-C", bare, "rev-parse", branch)
        monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
        worker = shell_member("worker", 'echo "$description" > "task-$id"')
        write_team(project, repository, {"issue:7": "One.", "b": "Two."}, worker)
        repository.git("push", "--quiet", "origin", "main")
        project.run()
        yield server


def test_a_check_run_and_a_line_comment_are_fixed_in_spite_of_a_lost_reply(github, repository):
    def lose_the_reply(request, proceed):
        answer = proceed()
        return HANG_UP if request.method == "POST" else answer

    github.interfere = lose_the_reply
    failed = {"id": 5, "name": "unit", "status": "completed", "conclusion": "failure"}
    tip = repository.git("rev-parse", "crewpost/crew")
    github.check_runs[tip] = [failed | {"app": {"slug": "github-actions"}}]
    github.reviews = [{"id": 1, "state": "COMMENTED", "user": user("olga")}]
    line = {"pull_request_review_id": 1, "path": "task-1", "line": 1}
    github.line_comments = [
        line | {"id": 1, "user": user("olga"), "body": "Say more."},
        line | {"id": 2, "user": user("sam"), "body": "No.", "author_association": "MEMBER"},
    ]
    with LoopbackServer(lambda _: Answer(200, LOG)) as storage:
        github.logs[5] = storage.url
        shown = crewpost_json("pr", "--follow", "--wait", "0")

    [pull] = github.pulls
    assert (shown["url"], shown["rounds"], shown["tasks"]) == (pull["html_url"], 1, list("1234"))
    assert "\nCloses #7\n" in pull["body"]
    assert github.tip_of("crewpost/crew") == repository.git("rev-parse", "crewpost/crew")
    assert "olga has commented on task-1:1" in repository.show("task-3")
    assert repository.show("task-4").endswith("\nFAILED test_a\n##[error]Exit code 1.\n</quoted>")


@shows("docs/pull-requests.md", "^crewpost")
def test_the_page_on_pull_requests(lines, github):
    assert "This would push" in lines.run("--dry-run")
    assert "Opened http" in lines.run("pr  ")
    assert "/pull/2" in lines.run("pr 2")
    with lines.running("--follow") as follower:
        follower.wait_for("Following")


@shows("docs/reference.md", r"^crewpost pr\b")
def test_following_outlasts_a_rate_limit(lines, github):
    limited = []

    def limit_the_comments(request, proceed):
        if request.path.endswith("/reviews") and not limited:
            limited.append(request)
            return Answer(429, {"message": "Slow down."}, {"Retry-After": "600"})
        return proceed()

    github.interfere = limit_the_comments
    with lines.running() as follower:
        follower.wait_for("Slow down. The next try is in 10 min.")


def test_the_text_fits_the_forge_and_keeps_what_people_wrote(team):
    for _ in range(100):
        team.tasks.add("é" * 500)
    report = building.build(team, None)
    tasks = [Task(str(number), "", key=f"issue:{number}") for number in range(1, 5_000)]
    first = description.body(report, tasks, "x" * 40_000)
    for task in report.tasks:
        task.result = first[-200:]
    second = description.body(report, tasks, f"{first}\nBelow.")
    third = description.body(report, tasks[:1], second)
    assert max(len(text.encode()) for text in (first, second, third)) <= 65_536
    assert (third[:40_001], third[-10:]) == ("x" * 40_000 + "\n", "-->\nBelow.")
    assert (first.count("Closes #"), third.count("Closes #")) == (1_000, 1)
