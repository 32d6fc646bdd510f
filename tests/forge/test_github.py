"""The client against a loopback server that keeps to GitHub's OpenAPI description."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.errors import BadInput, CrewpostError, NotFound
from crewpost.forge import github as client
from crewpost.forge.address import Address
from crewpost.forge.connection import Connection
from crewpost.forge.discovery import open_forge
from crewpost.forge.errors import ForgeError, RateLimited, Unavailable
from crewpost.forge.items import CiResult, CiState, Comment
from crewpost.forge.tokens import Token
from support.github import TOKEN, GitHub, user
from support.loopback import HANG_UP, Answer, LoopbackServer

COMMIT = "c" * 40


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def forge(github, pauses):
    address = Address(github.url, "olga", "app")
    connection = Connection(
        client.api_url(address),
        Token(TOKEN, "the test"),
        headers=client.HEADERS,
        sleep=pauses.append,
    )
    with client.GitHub(address, connection) as forge:
        yield forge


def answering_first(*answers):
    left = list(answers)
    return lambda request, proceed: left.pop(0) if left else proceed()


def numbers(issues):
    return [issue.number for issue in issues]


def test_an_enterprise_server_is_recognised_before_it_gets_a_token(github, repository, monkeypatch):
    repository.git("remote", "add", "origin", f"{github.url}/olga/app.git")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    with open_forge(str(repository.folder)) as forge:
        assert forge.default_branch() == "main"
    assert ["authorization" in each.headers for each in github.requests] == [False, False, True]


def test_another_kind_of_server_is_refused(repository):
    with LoopbackServer(lambda _: Answer(200, b"<html>GitLab</html>")) as server:
        repository.git("remote", "add", "origin", f"{server.url}/olga/app.git")
        with pytest.raises(BadInput, match="does not answer as GitHub, Gitea or Forgejo"):
            open_forge(str(repository.folder))


def test_issues_come_from_every_page_and_without_pull_requests(forge, github):
    bug = [{"name": "Bug"}]
    bugs = [github.add_issue(f"Bug {n}", labels=bug, body=None, user=None) for n in range(7)]
    pull = github.add_issue("A pull request", labels=bug, pull_request={})
    closed = github.add_issue("Closed", labels=bug, state="closed")
    waiting = github.add_issue("Waiting", issue_dependencies_summary={"blocked_by": 2})
    elsewhere = github.issues[1] | {"html_url": f"{github.url}/olga/other/issues/2"}
    github.blockers[waiting] = [github.issues[0], github.issues[closed - 1], elsewhere]

    assert numbers(forge.open_issues(labels=["bug"])) == bugs
    first, last = forge.open_issues(numbers=[waiting, closed, bugs[0]])
    assert (forge.blockers_of(first), forge.blockers_of(last)) == ([], [bugs[0]])
    with pytest.raises(BadInput, match="is a pull request"):
        forge.open_issues(numbers=[pull])
    with pytest.raises(NotFound, match="olga/app has no issue 99"):
        forge.open_issues(numbers=[99])


def test_comments_come_with_their_lines_and_without_unsent_or_dismissed_ones(forge, github):
    def said(number, text, **fields):
        return {"id": number, "body": text, "user": user("will")} | fields

    states = ["CHANGES_REQUESTED", "APPROVED", "PENDING", "DISMISSED"]
    github.reviews = [said(n, state, state=state) for n, state in enumerate(states, 1)]
    github.comments = [said(1, "Talk"), said(2, "By a ghost", user=None)]
    github.line_comments = [
        said(n, "Line", pull_request_review_id=n, path="a.py", original_line=7, diff_hunk="@@")
        for n in range(1, 5)
    ]
    github.line_comments[0] |= {"line": 9, "side": "LEFT"}
    assert forge.comments(1) == [
        Comment("comment-1", "will", "Talk", ""),
        Comment("review-1", "will", "CHANGES_REQUESTED", ""),
        Comment("line-1", "will", "Line", "", "a.py", 9, True, "@@"),
        Comment("line-2", "will", "Line", "", "a.py", 7, False, "@@"),
    ]


def test_write_access_is_what_the_forge_says_now(forge, github):
    github.permissions |= {"will": "write", "rita": "read", "bot[bot]": "none"}
    answers = [forge.can_write(name) for name in ("olga", "will", "rita", "bot[bot]", "gone")]
    assert answers == [True, True, False, False, False]


def test_statuses_and_check_runs_both_count_and_a_log_is_fetched_without_the_token(forge, github):
    github.statuses[COMMIT] = [
        {"id": 2, "context": "jenkins", "state": "failure", "description": "2 failed"},
        {"id": 1, "context": "jenkins", "state": "pending"},
    ]
    conclusions = ["success", "failure", "timed_out", "cancelled", "skipped"]
    github.check_runs[COMMIT] = [
        {"id": n, "name": conclusion, "status": "completed", "conclusion": conclusion}
        | {"app": {"slug": "github-actions"}, "output": {"title": "Title", "text": "Text"}}
        for n, conclusion in enumerate(conclusions)
    ] + [{"id": 9, "name": "waiting", "status": "queued"}]
    results = {result.name: result for result in forge.ci_results(COMMIT)}
    failed = [name for name, result in results.items() if result.state is CiState.FAILED]
    assert failed == ["jenkins", "failure", "timed_out"]
    assert results["waiting"].state is CiState.RUNNING
    assert results["failure"].summary == "Title\n\nText"

    with LoopbackServer(lambda _: Answer(200, b"step\n" * 200_000 + b"THE END")) as storage:
        github.logs[1] = f"{storage.url}/log?signature=1"
        end = forge.log_end(results["failure"])
    assert (end[-12:], len(end)) == ("step\nTHE END", 256 * 1024)
    assert "authorization" not in storage.requests[0].headers
    assert forge.log_end(results["jenkins"]) == ""


def test_a_token_that_may_not_read_check_runs_reads_the_jobs_of_actions(forge, github):
    refusal = Answer(403, {"message": "Resource not accessible by personal access token"})
    github.interfere = answering_first(Answer(200, []), refusal)
    github.jobs[7] = [{"id": 5, "name": "unit", "status": "completed", "conclusion": "failure"}]
    assert forge.ci_results(COMMIT) == [CiResult("unit", COMMIT, CiState.FAILED, "", "", job=5)]
    assert github.requests[2].query["head_sha"] == COMMIT


@pytest.mark.parametrize("lost_reply", [HANG_UP, Answer(502), Answer(201, b'{"id": 1, "num')])
def test_a_retry_after_a_lost_reply_opens_no_second_pull_request(forge, github, lost_reply):
    def lose_the_reply(request, proceed):
        answer = proceed()
        return lost_reply if request.method == "POST" else answer

    github.add_pull("crewpost/crew", repository_id=2, title="From a fork")
    github.interfere = lose_the_reply
    assert forge.create_pull_request("crewpost/crew", "main", "Ours", "Text").title == "Ours"
    assert [request.method for request in github.requests].count("POST") == 1


def test_a_request_that_never_arrived_is_made_again(forge, github):
    github.interfere = answering_first(Answer(200, []), HANG_UP)
    number = forge.create_pull_request("crewpost/crew", "main", "Ours", "Text").number
    assert forge.edit_pull_request(number, body="New").body == "New"
    assert len(github.pulls) == 1


def test_a_pull_request_that_appears_meanwhile_is_taken(forge, github):
    github.add_pull("crewpost/crew", title="First")
    github.interfere = answering_first(Answer(200, []))
    assert forge.create_pull_request("crewpost/crew", "main", "Second", "").title == "First"


def test_a_refusal_is_given_in_the_forges_words(forge, github, pauses):
    with pytest.raises(ForgeError, match="422: Validation Failed: body is too long"):
        forge.create_pull_request("crewpost/crew", "main", "Long", "x" * 70_000)
    github.interfere = answering_first(Answer(403, {"message": f"{TOKEN} lacks a scope"}))
    with pytest.raises(ForgeError, match=r"\[secret\] lacks a scope. Check that the token from"):
        forge.default_branch()
    assert pauses == []


def test_short_rate_limits_are_waited_for_and_a_long_one_is_reported(forge, github, pauses):
    def used_up(seconds):
        reset = str(int(time.time()) + seconds)
        return Answer(403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset})

    secondary = Answer(403, {"message": "You have exceeded a secondary rate limit."})
    github.interfere = answering_first(
        Answer(429, {}, {"retry-after": "7"}), secondary, used_up(30)
    )
    assert forge.default_branch() == "main"
    assert pauses == [7, 60, pytest.approx(30, abs=10)]
    github.interfere = answering_first(used_up(1_770))
    with pytest.raises(RateLimited, match="ends in 30 min"):
        forge.default_branch()
    assert len(pauses) == 3


def test_an_outage_is_tried_four_times(forge, github, pauses):
    github.interfere = lambda *_: Answer(503, b"<html>Unicorn!</html>")
    with pytest.raises(Unavailable, match=r"status 503\. Try again later"):
        forge.default_branch()
    assert (pauses, len(github.requests)) == ([1, 4, 15], 4)


def test_a_list_that_never_ends_is_refused(forge, github):
    def one_more_page(request, _):
        first = int(request.query["page"]) * 1_000
        page = [{"id": number} for number in range(first, first + 1_000)]
        return Answer(200, page, {"Link": '<next>; rel="next"'})

    github.interfere = one_more_page
    with pytest.raises(ForgeError, match="more than 10,000 items"):
        forge.comments(1)


CALLS = [
    lambda forge: forge.default_branch(),
    lambda forge: [forge.blockers_of(issue) for issue in forge.open_issues(labels=["bug"])],
    lambda forge: forge.open_issues(numbers=[1]),
    lambda forge: forge.create_pull_request("b", "main", "Title", "Text"),
    lambda forge: forge.pull_request(1),
    lambda forge: forge.comments(1),
    lambda forge: forge.can_write("olga"),
    lambda forge: forge.ci_results(COMMIT),
    lambda forge: forge.log_end(CiResult("unit", COMMIT, CiState.FAILED, "", "", 1)),
]
ODD_VALUES = st.sampled_from([None, True, -1, 10**30, 1.5, "", "\ud800", "\0", [], [[]], {}, [{}]])
ODD_BODIES = [b"", b"\xff\xfe", b"[" * 100_000, b'{"x":' * 100_000, b"<html>", b"[null]"]
ODD_HEADERS = st.dictionaries(
    st.sampled_from(["Link", "Retry-After", "X-RateLimit-Reset", "Content-Encoding", "Location"]),
    # A location that is not a path could lead away from the test's own server.
    st.sampled_from(["/", "/%", "gzip", "9" * 30, "-1", "\xb2", '</a>; rel="next"', "<;,=>"]),
)


def damaged(value, data):
    """The value with one of its parts replaced or removed."""
    if not isinstance(value, dict | list) or not value:
        return data.draw(ODD_VALUES)
    key = data.draw(st.sampled_from(list(value) if type(value) is dict else range(len(value))))
    if data.draw(st.integers(0, 9)) == 0:
        del value[key]
    else:
        value[key] = damaged(value[key], data)
    return value


def test_any_damaged_reply_gives_a_result_or_a_clear_error(forge, github):
    github.add_issue("Bug", labels=[{"name": "bug"}], issue_dependencies_summary={"blocked_by": 1})
    github.blockers[1] = github.issues
    github.add_pull("b")
    github.reviews = github.comments = github.line_comments = [{"id": 1, "user": user("olga")}]
    github.statuses[COMMIT] = github.check_runs[COMMIT] = [{"id": 1}]
    github.logs[1] = f"{github.url}/expired"
    outcomes = set()

    @settings(max_examples=200)
    @given(st.sampled_from(CALLS), st.data())
    def call_with_damage(call, data):
        whole = []
        github.interfere = lambda _, proceed: whole.append(proceed()) or whole[-1]
        call(forge)
        *earlier, last = whole[: data.draw(st.integers(1, len(whole)))]
        status = data.draw(st.sampled_from([last.status] * 6 + [204, 301, 403, 404, 429, 500]))
        body = json.dumps(damaged(last.body, data)).encode()
        body = data.draw(st.sampled_from([body] * 12 + ODD_BODIES))
        github.interfere = answering_first(*earlier, Answer(status, body, data.draw(ODD_HEADERS)))
        try:
            call(forge)
            outcomes.add("result")
        except CrewpostError:
            outcomes.add("error")

    call_with_damage()
    assert outcomes == {"result", "error"}
