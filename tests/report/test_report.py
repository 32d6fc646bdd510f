"""`crewpost report` tells what became of each task, and what the user has to do next."""

import subprocess
from xml.etree import ElementTree

import pytest

from crewpost import Team
from support.model import done, shell
from support.project import crewpost, crewpost_json, events, member_text, requests, until
from support.shell_team import shell_member, write_team

REVIEWS_TWICE = """
    test "$review" || { eval "$description"; exit; }
    test -e ~/reviewed || { touch ~/reviewed; echo "Name it better." >&2; exit 1; }
    echo "Good, but it needs docs."
"""
FLAKY = "test -e ~/checked || { touch ~/checked; exit 1; }"


def report():
    shown = crewpost_json("report")
    shown["tasks"] = {task["key"]: task for task in shown["tasks"]}
    return shown


def needs():
    return [(need["kind"], need["task"]) for need in report()["needs_you"]]


def follow_advice(kind, purpose, status=0):
    """Pastes the report's command into a shell."""
    [command] = [
        suggestion["command"]
        for need in report()["needs_you"]
        for suggestion in need["commands"]
        if (need["kind"], suggestion["purpose"]) == (kind, purpose)
    ]
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_each_task_has_its_changes_checks_reviews_and_reasons(project, repository, each_store):
    check = "echo 3 tests failed; false"
    tasks = {
        "plain": {"description": "echo two >> shared; echo Added.", "check": "echo 5 passed"},
        "reviewed": {"description": "echo x >> name", "for": "worker", "reviewer": "judge"},
        "flaky": {"description": "touch f", "check": FLAKY},
        "failed": {"description": "touch wrong", "check": check},
        "blocked": {"description": "true", "after": ["failed"]},
        "contest": {"description": 'head -n "$candidate" team.toml > n', "candidates": 2},
        "redone": 'touch "draft${error:+-2}"',
    }
    members = shell_member("worker") + shell_member("judge", REVIEWS_TWICE)
    write_team(project, repository, tasks, members)
    assert "crewpost report --team crew" in crewpost("run", project.file, status=1).stdout
    crewpost("tasks", "reject", "redone", "--reason", "Too slow.")
    assert ("unfinished", None) in needs()
    follow_advice("unfinished", "Run the team", status=1)
    before = repository.users_state()

    shown = report()
    plain, reviewed, flaky, failed, blocked, contest, redone = shown["tasks"].values()
    assert shown["counts"] == {"merged": 5, "failed": 1, "blocked": 1}
    assert plain["files"] == [{"path": "shared", "added": 1, "removed": 0}]
    assert (plain["result"], plain["check"]["output"]) == ("Added.", "5 passed")
    reviews = [each for each in reviewed["attempts"] if each["is_review"]]
    assert [each["outcome"] for each in reviews] == ["sent back", "approved"]
    assert "Name it better." in reviews[0]["words"]
    assert (flaky["check"]["failure"], flaky["check"]["flaky"]) == (None, True)
    assert [each["outcome"] for each in failed["attempts"]] == ["check failed"] * 2
    assert (failed["check"]["output"], failed["branch"]) == (
        "3 tests failed",
        "crewpost/crew.task-4",
    )
    assert blocked["waits_for"] == ["4"]
    assert [each["chosen"] for each in contest["candidates"]] == [True, False]
    assert [file["path"] for file in redone["files"]] == ["draft-2"]
    assert "Too slow." in redone["rejections"][0]["reason"]
    assert len(shown["branch"]["files"]) == 5
    assert needs() == [
        ("task_failed", "4"),
        ("worth_a_look", "2"),
        ("worth_a_look", "3"),
        ("ready", None),
    ]

    for form in ("text", "markdown", "html", "junit"):
        text = crewpost("report", "--format", form).stdout
        for words in ("5 passed", "Name it better.", "needs docs", "3 tests failed", "Too slow."):
            assert words in text, form
        assert "crewpost/crew.task-6.candidate-2" in text
        assert form == "junit" or text.index("crewpost tasks accept 4") < text.index("5 passed")
    suite = ElementTree.fromstring(text).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == list("7101")
    assert suite.find("testcase[failure]").get("name") == "failed: Do failed"
    assert repository.users_state() == before


def test_the_commands_for_a_failed_task_work_from_any_folder(project, repository, home):
    tasks = {"a": {"description": "touch a", "attempts": 1}}
    write_team(project, repository, tasks)
    crewpost("run", "team.toml", "--fresh", "--check", "test -e ~/ok", cwd=project.folder, status=1)
    Team.create("another").close()
    (home / ".atm.toml").write_text('[core]\ndefault_team = "crew"\n')

    assert "check failed" in follow_advice("task_failed", "See each attempt")
    assert "new file" in follow_advice("task_failed", "See its work")
    follow_advice("task_failed", "Try again", status=1)
    assert len(report()["tasks"]["a"]["attempts"]) == 2
    follow_advice("task_failed", "Merge it anyway")
    assert report()["tasks"]["a"]["accepted_by"] == "human"
    (home / "ok").touch()
    follow_advice("ready", "Check and merge them")
    assert (project / "a").exists()
    assert crewpost("report").stdout.startswith("Nothing needs you.")


def test_a_killed_run_comes_first_and_fails_in_junit(project, repository, home):
    write_team(project, repository, {"a": "test -e ~/go || sleep 600"})
    run = project.start()
    until(lambda: events("task_claimed"))
    assert (report()["running"], needs()) == (True, [])
    run.kill()
    run.wait()
    assert needs() == [("stopped", None)]
    suite = ElementTree.fromstring(crewpost("report", "--format", "junit").stdout).find("testsuite")
    assert "killed" in suite.find("testcase/error").text
    (home / "go").touch()
    follow_advice("stopped", "Carry on")
    assert report()["counts"] == {"merged": 1}


def test_a_paused_queue_says_why(project, repository, home):
    tasks = {"a": "touch a", "b": {"description": "touch b ~/broken", "after": ["a"]}}
    write_team(project, repository, tasks, top='check = "test ! -e ~/broken"')
    project.run(status=1)
    assert report()["queue"]["waiting"] == ["2"]
    assert needs()[0] == ("queue_paused", None)
    (home / "broken").unlink()
    follow_advice("queue_paused", "Once that is put right, carry on")
    assert report()["counts"] == {"merged": 2}


@pytest.mark.agents
def test_a_models_requests_denials_and_cost_are_reported(project, repository, claude):
    top = '[policy]\nask = true\ndeny = ["run:git push *"]'
    write_team(project, repository, {"a": "Build it."}, member_text("ada", "claude"), top)
    pushes = [shell("git push origin main")] * 2
    claude.script("ada", *pushes, shell("touch built"), *done("Built."))
    run = project.start()
    until(requests)
    assert needs() == [("request", None)]
    follow_advice("request", "Refuse it")
    project.finish(run)

    shown = report()
    task = shown["tasks"]["a"]
    denied = {denial["subject"]: denial["count"] for denial in shown["denials"] + task["denials"]}
    assert [count for subject, count in denied.items() if "git push" in subject] == [2]
    assert [count for subject, count in denied.items() if "touch built" in subject] == [1]
    assert task["usage"]["cost_usd"] > 0
    assert f"${shown['usage']['cost_usd']:.4f}" in crewpost("report").stdout


@pytest.mark.agents
@pytest.mark.thorough
def test_a_run_that_reached_its_cap_is_carried_on_with_a_higher_one(project, repository, claude):
    write_team(project, repository, {"a": "One.", "b": "Two."}, member_text("ada", "claude"))
    claude.script("ada", *done("One."), *done("Two."))
    project.run("--max-turns", "1", status=1)
    assert (report()["stop_cause"], needs()) == ("cap", [("stopped", None)])
    follow_advice("stopped", "Carry on, with as much again")
    assert report()["counts"] == {"merged": 2}


@pytest.mark.agents
def test_a_denial_comes_with_the_command_that_allows_it(project, repository, claude):
    member = member_text("ada", "claude", sandbox=False)
    write_team(project, repository, {"a": "Build it."}, member)
    claude.script("ada", shell("touch 'two words'"), *done("Denied."))
    project.run("--unattended")
    [denial] = report()["tasks"]["a"]["denials"]
    assert (denial["subject"], denial["count"]) == ("run:touch 'two words'", 1)
    crewpost("tasks", "add", "Again")
    claude.script("ada", shell("touch 'two words'"), *done("Allowed."))
    follow_advice("denied", "Allow it in the next run")
    assert needs() == [("ready", None)]
    assert repository.show("two words") == ""


def test_a_board_that_no_run_has_worked_on_has_a_report(team, ada):
    ada.complete(ada.claim(team.tasks.add("By hand")), "Finished.")
    team.tasks.add("Still open")
    assert crewpost_json("report")["counts"] == {"done": 1, "ready": 1}
    assert "Finished." in crewpost("report", "--format", "html").stdout
