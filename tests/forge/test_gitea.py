"""The client against a real Gitea."""

import pytest

from crewpost.errors import BadInput, NotFound
from crewpost.forge.discovery import open_forge
from crewpost.forge.errors import ForgeError
from crewpost.forge.items import CiState, PullState
from support.project import until


@pytest.fixture
def forge(hosted, repository):
    with open_forge(str(repository.folder)) as forge:
        yield forge


@pytest.fixture
def pull(forge, hosted, repository):
    repository.git("switch", "--quiet", "--create", "crewpost/crew")
    repository.commit(shared="two\n")
    hosted.git(repository, "push", "--quiet", "origin", "main", "crewpost/crew")
    until(lambda: not hosted.call("GET")["empty"])
    return forge.create_pull_request("crewpost/crew", "main", "Count", "The text.")


def numbers(issues):
    return [issue.number for issue in issues]


def test_open_issues_are_listed_by_label_or_number_without_pull_requests(forge, hosted, pull):
    bugs = [hosted.open_issue(f"Bug {n}", "One.\r\nTwo.", ["Bug"]) for n in range(7)]
    both = hosted.open_issue("Both", labels=["Bug", "a, b"])
    closed = hosted.open_issue("Closed", labels=["Bug"])
    hosted.call("PATCH", f"/issues/{closed}", state="closed")
    plain = hosted.open_issue("Plain")

    assert numbers(forge.open_issues()) == [*bugs, both, plain]
    assert numbers(forge.open_issues(labels=["bug"])) == [*bugs, both]
    assert numbers(forge.open_issues(labels=["Bug", "a, b"])) == [both]
    assert forge.open_issues(labels=["mistyped"]) == []
    first, last = forge.open_issues(numbers=[plain, closed, bugs[0], plain])
    assert (first.title, first.body, first.author) == ("Bug 0", "One.\nTwo.", "olga")
    assert (last.task_key, last.url) == (f"issue:{plain}", f"{hosted.url}/issues/{plain}")
    with pytest.raises(BadInput, match="is a pull request"):
        forge.open_issues(numbers=[pull.number])
    with pytest.raises(NotFound, match="has no issue 99"):
        forge.open_issues(numbers=[99])


def test_an_issue_waits_for_the_open_issues_that_block_it(forge, hosted):
    waiting, closed, *blockers = [hosted.open_issue(f"Issue {n}") for n in range(8)]
    owner, name = hosted.name.split("/")
    for number in (closed, *blockers):
        hosted.call("POST", f"/issues/{waiting}/dependencies", owner=owner, repo=name, index=number)
    hosted.call("PATCH", f"/issues/{closed}", state="closed")
    [issue] = forge.open_issues(numbers=[waiting])
    assert forge.blockers_of(issue) == blockers


def test_a_branch_gets_one_pull_request_also_after_a_rename(forge, hosted, pull):
    assert forge.create_pull_request("crewpost/crew", "main", "Again", "").number == pull.number
    hosted.call("PATCH", f"/pulls/{pull.number}", state="closed")
    assert forge.pull_request(pull.number).state is PullState.CLOSED
    hosted.call("PATCH", name=f"renamed-{hosted.name.partition('/')[2]}")
    second = forge.create_pull_request("crewpost/crew", "main", "Second", "")
    edited = forge.edit_pull_request(second.number, body="New text.")
    assert (edited.number, edited.title, edited.body) == (pull.number + 1, "Second", "New text.")


def test_comments_come_with_their_lines_and_without_unsent_ones(forge, hosted, pull):
    hosted.invite("will", "write")
    reviews = f"/pulls/{pull.number}/reviews"
    for n in range(6):
        hosted.call("POST", f"/issues/{pull.number}/comments", body=f"Talk {n}")
        hosted.call("POST", reviews, event="COMMENT", body=f"Review {n}")
    lines = [
        {"path": "shared", "new_position": 1, "body": "New"},
        {"path": "shared", "old_position": 1, "body": "Old"},
    ]
    hosted.call("POST", reviews, by="will", event="APPROVED", body="Fine.", comments=lines)
    hosted.call("POST", reviews, body="Unsent", comments=[lines[0] | {"body": "Unsent"}])

    *general, new, old = forge.comments(pull.number)
    expected = [f"{kind} {n}" for kind in ("Talk", "Review") for n in range(6)]
    assert [comment.text for comment in general] == expected
    assert (new.author, new.path, new.line, new.is_on_old_file) == ("will", "shared", 1, False)
    assert (old.text, old.line, old.is_on_old_file) == ("Old", 1, True)
    assert new.hunk.endswith("+two")


def test_only_the_latest_status_of_each_job_counts(forge, hosted, pull):
    said = [("lint", "failure"), ("docs", "pending"), ("style", "warning"), ("unit", "success")]
    for context, state in [*said, *said, ("lint", "success"), ("unit", "error")]:
        hosted.call("POST", f"/statuses/{pull.commit}", context=context, state=state)
    assert {result.name: result.state for result in forge.ci_results(pull.commit)} == {
        "lint": CiState.PASSED,
        "docs": CiState.RUNNING,
        "style": CiState.UNDECIDED,
        "unit": CiState.FAILED,
    }


@pytest.mark.parametrize("asker", ["olga", "will"])
def test_owners_and_writers_learn_who_may_write(hosted, gitea, repository, monkeypatch, asker):
    hosted.invite("will", "write")
    hosted.invite("rita", "read")
    gitea.account("sam")
    monkeypatch.setenv("GITEA_TOKEN", gitea.account(asker).token)
    with open_forge(str(repository.folder)) as forge:
        answers = [forge.can_write(name) for name in ("olga", "will", "rita", "sam", "gone")]
    assert answers == [True, True, False, False, False]


def test_a_reader_in_an_organisation_never_passes_for_a_writer(gitea, repository, monkeypatch):
    olga = gitea.account("olga")
    olga.call("POST", "/orgs", username="acme")
    hosted = gitea.new_repository(organization="acme")
    hosted.add_as_remote(repository)
    hosted.invite("will", "write")
    units = {"repo.code": "read", "repo.pulls": "read"}
    team = olga.call(
        "POST", "/orgs/acme/teams", name="readers", units_map=units, includes_all_repositories=True
    )
    olga.call("PUT", f"/teams/{team['id']}/members/{gitea.account('rita').name}")
    for asker, answer in (("olga", False), ("will", None)):
        monkeypatch.setenv("GITEA_TOKEN", gitea.account(asker).token)
        with open_forge(str(repository.folder)) as forge:
            assert forge.can_write("rita") is answer


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "No token was found. Make one at http://127.0.0.1"),
        ({"FORGEJO_TOKEN": "dummy-1234"}, "from the variable FORGEJO_TOKEN is wrong"),
        ({"GITHUB_TOKEN": "dummy-1234"}, "No token was found."),
    ],
)
def test_a_missing_or_wrong_token_is_named(hosted, repository, monkeypatch, variables, advice):
    monkeypatch.delenv("GITEA_TOKEN")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with open_forge(str(repository.folder)) as forge, pytest.raises(ForgeError) as refusal:
        forge.open_issues()
    assert advice in str(refusal.value)
    assert "dummy-1234" not in str(refusal.value)
