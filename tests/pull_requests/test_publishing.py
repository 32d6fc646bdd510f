"""`crewpost pr` against a real Gitea."""

import re

import pytest

from crewpost import Team
from crewpost.errors import Conflict
from crewpost.pull_requests.publishing import Choices, open_publisher
from support.project import crewpost, crewpost_json, until
from support.shell_team import shell_member


def branches(hosted):
    return [branch["name"] for branch in hosted.call("GET", "/branches")]


def merge(hosted, number, **how):
    path = f"/repos/{hosted.name}/pulls/{number}/merge"
    until(lambda: hosted.owner.request("POST", path, **how).is_success)


def test_the_teams_branch_is_proposed_once_and_then_updated(
    project, repository, hosted, run_team, pushed, home
):
    (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    failing = {"description": "touch no", "check": "false", "attempts": 1}
    run_team({"a": 'echo "${error:+re}done" > a; echo Wrote A.', "b": failing}, status=1)
    before = repository.users_state()
    assert "Wrote A." in crewpost("pr", "--dry-run").stdout
    assert (branches(hosted), hosted.call("GET", "/pulls")) == (["main"], [])

    url = crewpost_json("pr")["url"]
    [pull] = hosted.call("GET", "/pulls")
    assert (pull["html_url"], pull["title"], pull["base"]["ref"]) == (url, "Do a", "main")
    assert ("Wrote A." in pull["body"], "failed: `Do b`" in pull["body"]) == (True, True)
    assert (branches(hosted), pushed()) == (["crewpost/crew", "main"], {"a": "done"})
    assert "no new commits" in crewpost("pr").stdout
    assert url in crewpost("report").stdout

    hosted.call("PATCH", "/pulls/1", title="Mine", body=f"Above.\n{pull['body']}\nBelow.")
    crewpost("tasks", "reject", "a", "--reason", "Again.")
    project.run(status=1)
    assert f"Updated {url}" in crewpost("pr").stdout
    [pull] = hosted.call("GET", "/pulls")
    assert re.fullmatch(r"Above\..*Again\..*Below\.", pull["body"], re.DOTALL)
    assert (pull["title"], pushed()) == ("Mine", {"a": "redone"})
    assert repository.users_state() == before
    for file in (home / ".git-credentials", project / ".git/config"):
        assert hosted.owner.token not in file.read_text()


def test_merging_closes_the_issues_of_merged_tasks_and_none_that_an_agent_names(
    project, hosted, run_team
):
    hosted.invite("vera", "read")
    solved, failed, named = (hosted.open_issue(title) for title in ("Solved", "Failed", "Named"))
    words = f"Fixes #{named}, @vera"
    tasks = {"a": {"subject": words, "description": f"touch a; echo '{words}'"}}
    run_team(tasks | {f"issue:{solved}": "touch b", f"issue:{failed}": "false"}, status=1)
    number = crewpost_json("pr")["number"]
    # A squash with the pull request's text as its message takes the text out of its code blocks.
    merge(
        hosted,
        number,
        Do="squash",
        MergeMessageField=hosted.call("GET", f"/pulls/{number}")["body"],
    )

    def state(issue):
        return hosted.call("GET", f"/issues/{issue}")["state"]

    until(lambda: state(solved) == "closed")
    assert (state(failed), state(named)) == ("open", "open")
    really = hosted.open_issue("A real mention", "@vera")
    mentions = hosted.call("GET", "/issues?state=all&mentioned_by=vera")
    assert [issue["number"] for issue in mentions] == [really]
    assert "nothing to propose" in crewpost("pr", status=1).stderr


@pytest.mark.parametrize(
    ("style", "has_pulled"),
    [
        ("squash", False),
        pytest.param("squash", True, marks=pytest.mark.thorough),
        pytest.param("merge", False, marks=pytest.mark.thorough),
        pytest.param("rebase", False, marks=pytest.mark.thorough),
    ],
)
def test_the_pull_request_after_a_merged_one_has_only_the_new_work(
    project, repository, hosted, run_team, pushed, colleague, style, has_pulled
):
    def add_task(subject, script):
        crewpost("tasks", "add", subject, "--description", script)
        project.run()

    run_team({f"issue:{hosted.open_issue('Old')}": "echo 1 > a; touch old"})
    number = crewpost_json("pr")["number"]
    colleague("main", theirs="kept\n")
    merge(hosted, number, Do=style, delete_branch_after_merge=has_pulled)
    if has_pulled:
        hosted.git(repository, "pull", "--quiet", "origin", "main")

    add_task("Change it", "echo 2 > a")
    second = crewpost_json("pr")
    assert (second["created"], second["tasks"], second["title"]) == (True, ["2"], "Change it")
    assert "Closes" not in second["body"]
    hosted.git(repository, "fetch", "--quiet", "origin", "main")
    assert pushed() == {"a": "2"}

    add_task("Add more", "touch b")
    updated = crewpost_json("pr")
    assert (updated["url"], updated["tasks"], updated["notes"]) == (second["url"], ["2", "3"], [])
    merge(hosted, second["number"], Do=style)
    hosted.git(repository, "pull", "--quiet", "origin", "main")
    assert [repository.show(name, "main") for name in ("a", "b", "theirs")] == ["2", "", "kept"]


def test_one_task_is_proposed_alone_or_refused_with_what_it_needs(
    project, repository, hosted, run_team, pushed, colleague
):
    tasks = {
        "first": {"description": "touch first; echo 1 > shared"},
        "declared": {"description": "touch declared", "after": ["first"]},
        "same-lines": {"description": "echo 2 > shared", "paths": ["shared"]},
        "undeclared": {"description": "touch undeclared", "check": "test -e first"},
        "alone": {"description": 'touch "alone${error:+-2}"', "check": "ls alone*"},
        "failed": "false",
    }
    tasks["first"]["paths"] = ["shared", "first"]
    run_team(tasks, status=1)
    repository.commit(private="not pushed\n")
    for key, why in {
        "declared": "comes after task 1, whose work main lacks",
        "same-lines": "builds on the changes of task 1 to shared",
        "undeclared": "without the team's other work, task 4 fails its check",
        "failed": "is not merged",
    }.items():
        assert why in crewpost("pr", key, status=1).stderr
    assert branches(hosted) == ["main"]

    shown = crewpost_json("pr", "alone")
    assert (shown["tasks"], "Do first" in shown["body"]) == (["5"], False)
    assert pushed("crewpost/crew.pr-5") == {"alone": ""}
    colleague("crewpost/crew.pr-5", theirs="kept\n")
    crewpost("tasks", "reject", "alone", "--reason", "Again.")
    project.run(status=1)
    assert crewpost_json("pr", "alone")["url"] == shown["url"]
    assert pushed("crewpost/crew.pr-5") == {"alone-2": "", "theirs": "kept"}
    assert not crewpost_json("pr", "alone")["pushed"]

    merge(hosted, crewpost_json("pr", "first")["number"], Do="squash")
    assert crewpost_json("pr", "declared")["tasks"] == ["2"]


def test_commits_of_others_are_kept_checked_and_never_overwritten(
    project, repository, hosted, run_team, pushed, colleague
):
    def add_task(script):
        crewpost("tasks", "add", "More", "--description", script)
        project.run()

    def tip():
        return hosted.call("GET", "/branches/crewpost/crew")["commit"]["id"]

    run_team({"a": "touch a"}, top='check = "test ! -e broken"')
    crewpost("pr")
    colleague("crewpost/crew", theirs="kept\n")
    add_task("touch b")
    assert "gains 1 commit that others pushed" in crewpost("pr").stdout
    assert pushed() == {"a": "", "b": "", "theirs": "kept"}
    assert repository.show("theirs") == "kept"

    colleague("crewpost/crew", broken="")
    assert "would fail its check" in crewpost("pr", status=1).stderr
    theirs = colleague("crewpost/crew", shared="theirs\n")
    add_task("echo ours > shared")
    assert "conflict with the team's new work in shared" in crewpost("pr", status=1).stderr
    project.run("--fresh")
    assert "holds other work" in crewpost("pr", status=1).stderr
    assert tip() == theirs
    assert crewpost_json("pr", "--branch", "second-try")["number"] == 2


def test_the_users_unpushed_commits_are_published_only_on_request(
    project, repository, hosted, run_team, pushed
):
    run_team({"a": "touch a"})
    repository.commit(draft="not for others\n")
    draft = repository.git("rev-parse", "--short", "HEAD")
    crewpost("tasks", "add", "More", "--description", "touch b")
    project.run()
    # The team's branch keeps the commit although the user drops it.
    repository.git("reset", "--quiet", "--hard", "HEAD^")
    for flags in [], ["--dry-run"], ["--follow"]:
        refusal = crewpost("pr", *flags, status=1).stderr
        assert f'1 commit of yours that origin does not have: "{draft} Start"' in refusal
    assert branches(hosted) == ["main"]

    hosted.git(repository, "push", "--quiet", "origin", f"{draft}:refs/heads/shown")
    crewpost("pr", "--dry-run")
    hosted.git(repository, "push", "--quiet", "origin", ":shown")

    assert "includes 1 commit of yours" in crewpost("pr", "--with-my-commits").stdout
    assert pushed() == {"a": "", "b": "", "draft": "not for others"}
    assert "no new commits" in crewpost("pr").stdout

    # `--follow` publishes again and again, and a run may bring in new commits meanwhile.
    choices = Choices(with_users_commits=True)
    with open_publisher(Team.open("crew"), choices, by="human") as publisher:
        publisher.publish()
        repository.commit(later="not for others\n")
        project.run()
        with pytest.raises(Conflict, match="1 commit of yours"):
            publisher.publish()


def test_nothing_is_pushed_on_a_refusal(project, repository, hosted, run_team, monkeypatch):
    monkeypatch.setenv("API_KEY", "dummy-0123456789")
    asks = shell_member("worker", 'crewpost pr --as human 2> ~/said || true; eval "$description"')
    run_team({"a": "touch a", "leak": "echo $API_KEY > f"}, members=asks, status=1)
    assert "belongs to the member worker" in (project.folder.parent / "home/said").read_text()
    for flags, why in {
        ("--base", "develop"): "origin has no branch develop",
        ("--branch", "main"): "cannot be the branch of a pull request",
        ("--branch", "a:b"): "not a valid name",
        ("--remote", "orign"): "Did you mean 'origin'?",
    }.items():
        assert why in crewpost("pr", *flags, status=1).stderr
    crewpost("tasks", "accept", "leak")
    assert "Task 2 was accepted although it holds a secret" in crewpost("pr", status=1).stderr
    monkeypatch.delenv("GITEA_TOKEN")
    assert "and set GITEA_TOKEN" in crewpost("pr", status=1).stderr
    assert branches(hosted) == ["main"]
