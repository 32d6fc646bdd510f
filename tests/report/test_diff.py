"""`crewpost diff` shows a task's change in any state, or the team's."""

import subprocess

from support.project import PROGRAM, crewpost, crewpost_json, events, until
from support.shell_team import DO_AS_DESCRIBED, shell_member, write_team
from support.terminal import Terminal

JUDGE = f'if [ "$review" ]; then sleep 600; fi; {DO_AS_DESCRIBED}'


def paths(*words):
    return [file["path"] for file in crewpost_json("diff", *words)["files"]]


def test_each_task_has_its_own_diff_whatever_became_of_it(project, repository):
    tasks = {
        "merged": "echo two >> shared",
        "failed": {"description": "touch try-$attempt", "check": "false", "after": ["merged"]},
        "unreviewed": {"description": "touch draft", "for": "worker", "reviewer": "judge"},
        "rejected": "touch unwanted",
        "empty": "true",
        "blocked": {"description": "true", "after": ["failed"]},
    }
    write_team(project, repository, tasks, shell_member("worker") + shell_member("judge", JUDGE))
    run = project.start()
    until(lambda: (len(events("task_completed")), len(events("task_failed"))) == (3, 1))
    until(lambda: crewpost_json("tasks", "show", "unreviewed")["state"] == "reviewing")
    assert paths("unreviewed") == ["draft"]
    run.terminate()
    project.finish(run, status=1)
    crewpost("tasks", "reject", "rejected", "--reason", "No.")
    repository.commit(mine="the user's later work\n")
    before = repository.users_state()

    assert "@@ -1 +1,2 @@\n one\n+two\n" in crewpost("diff", "1").stdout
    assert paths("failed") == ["try-1", "try-2"]
    assert paths("unreviewed") == ["draft"]
    assert paths("rejected") == ["unwanted"]
    assert paths() == ["shared"]
    for key, note in (("empty", "committed no change"), ("blocked", "has not saved any")):
        shown = crewpost("diff", key)
        assert (shown.stdout, note in shown.stderr) == ("", True)
    assert "There is no task 'nine'" in crewpost("diff", "nine", status=1).stderr
    assert repository.users_state() == before

    repository.git("switch", "--quiet", "crewpost/crew.task-2")
    repository.commit(fix="by the user\n")
    assert (paths("failed"), paths()) == (["fix", "try-1", "try-2"], ["shared"])
    repository.git("switch", "--quiet", "main")
    crewpost("land")
    assert "main has all the work" in crewpost("diff").stderr
    assert paths("merged") == ["shared"]


def test_a_pipe_gets_a_patch_that_applies_and_a_terminal_gets_no_escapes(project, repository):
    script = r"printf 'caf\351\r\n\033]0;title\007' > text; printf '\0\1' > blob"
    write_team(project, repository, {"a": script})
    project.run()
    with Terminal("crewpost diff", project.folder) as terminal:
        terminal.wait_for("EXITED-WITH 0")
        assert r"+\x1b]0;title\x07" in terminal.screen()
    printed = subprocess.check_output([*PROGRAM, "diff", "--binary"])
    subprocess.run(["git", "apply", "--index"], input=printed, cwd=project.folder, check=True)
    assert repository.git("write-tree") == repository.git("rev-parse", "crewpost/crew^{tree}")


def test_each_candidate_has_a_diff(project, repository):
    script = 'touch "by-$CREWPOST_MEMBER"; head -n "$candidate" team.toml > copy'
    tasks = {"a": {"description": script, "candidates": 2}}
    write_team(project, repository, tasks, shell_member("worker", count=2))
    project.run()
    first, second = (paths("a", "--candidate", number) for number in (1, 2))
    assert paths("a") == first != second
    assert "candidates 1 to 2" in crewpost("diff", "a", "--candidate", 3, status=1).stderr


def test_no_secret_is_shown(project, repository, monkeypatch):
    write_team(
        project, repository, {"leak": "echo $API_KEY > f", "plain": "echo pw-$((6*7))000 > g"}
    )
    monkeypatch.setenv("API_KEY", "dummy-0123456789")
    project.run(status=1)
    monkeypatch.delenv("API_KEY")
    refusal = crewpost("diff", "leak", status=1)
    assert "holds a secret" in refusal.stderr
    assert "0123456789" not in refusal.stdout + refusal.stderr

    (project / ".env").write_text("DB_PASSWORD=pw-42000\n")
    shown = crewpost("diff")
    assert ("+[secret]\n" in shown.stdout, "do not apply it" in shown.stderr) == (True, True)


def test_a_team_in_a_shared_folder_is_told_where_its_work_is(team):
    assert "never run with worktrees" in crewpost("diff", status=1).stderr


def test_work_that_the_user_has_squashed_is_no_longer_shown_as_new(project, repository):
    write_team(project, repository, {"a": "touch a", "b": "touch b"})
    project.run()
    repository.git("cherry-pick", "--no-commit", "crewpost/crew")
    repository.commit(mine="the user's later work\n")
    assert "2 commits for you" in crewpost("report").stdout

    repository.git("merge", "--quiet", "--squash", "crewpost/crew")
    repository.commit()
    assert "main has all the work" in crewpost("diff").stderr
    assert "for you" not in crewpost("report").stdout
