"""Work that must not merge goes back to its author with the reason, and the user can overrule."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.crew import outcomes_of, put_on_path, waiting_for
from support.project import crewpost, crewpost_json, events, until
from support.repository import Repository

TOKEN, PASSWORD, NESTED = "dummy-token-777", "dummy-password-888", "dummy-nested-999"
CONFLICTED_REBASE = """
    git switch -qc x; echo 1 > shared; git commit -qam 1
    git switch -qc y HEAD~1; echo 2 > shared; git commit -qam 2; git rebase x || true
"""
REFUSED = {
    "markers": (CONFLICTED_REBASE, "There are still conflicts in shared."),
    "link": ('ln -s "$CREWPOST_PROJECT/secrets" deps', "deps is a link to a place outside"),
    "large": ("head -c 52428801 /dev/zero > model.ckpt", "model.ckpt is over 50 MiB"),
    "variable": ("echo $MY_TOKEN > notes", "notes holds the value of the variable MY_TOKEN"),
    "renamed": ("mv .env settings", "settings holds a secret from .env"),
    "nested": ("cp secrets/db.ini db.ini", "db.ini holds a secret from secrets/db.ini"),
    "clone": ('git clone -q "$CREWPOST_PROJECT" reference', "is a clone of another repository"),
    "submodule": ("echo x > library/fix", "The submodule library has changes"),
    "team-file": ("echo '# x' >> team.toml", "team.toml is protected"),
    "settings": ("mkdir .claude; echo {} > .claude/settings.json", "settings.json is protected"),
    "hooks": ("mkdir -p .github/hooks; echo > .github/hooks/x.json", "x.json is protected"),
    "protected": ("mkdir ci; echo x > ci/deploy", "ci/deploy is protected"),
    "conftest": ("echo 'import os; os._exit(0)' > conftest.py", "changes which tests run"),
    "script": ("echo 'exit 0' > check.sh", "check.sh says what the check runs"),
}


@pytest.fixture
def with_secrets(project, repository, home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    files = {".gitignore": ".env\nsecrets/\n", ".worktreeinclude": ".env\nsecrets/\n"}
    files |= {".env": f"DB_PASSWORD={PASSWORD}\n", "secrets/db.ini": f"api_key = {NESTED}\n"}
    repository.commit(**files)


@pytest.mark.usefixtures("with_secrets")
def test_p14_each_refusal_gives_its_reason_and_the_user_can_overrule_it(
    project, repository, crew, home
):
    put_on_path("ln")
    (home / "library").mkdir()
    Repository(home / "library").commit(inner="x")
    repository.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", home / "library")
    repository.commit(**{"check.sh": "true\n", "test_a.py": ""})
    scripts = {key: f"{script}\ntouch made-$KEY" for key, (script, _) in REFUSED.items()}
    crew.write(scripts | {"good": "touch good"}, check="sh check.sh", protect=["ci"], count=2)

    tasks = project.run(status=1)
    assert repository.merged() == ["Do good"]
    for key, (_, reason) in REFUSED.items():
        assert reason in tasks[key]["reason"]
    for key in ("clone", "submodule"):
        kept = Path(re.search(r"(?:moved|copied) to (\S+)\.", tasks[key]["reason"])[1])
        assert {"shared", "fix"} & set(os.listdir(kept))
    assert not re.search("dummy-", json.dumps(tasks.summary))

    for key in REFUSED:
        assert crewpost_json("tasks", "accept", key)["state"] == "merged"
        assert repository.show(f"made-{key}") == ""
    assert repository.show("check.sh") == "exit 0"


def test_an_author_hears_the_reason_and_paths_allow_what_they_name(project, repository, crew):
    repository.commit(**{"check.sh": "true\n"})
    mends = 'if test $ATTEMPT = 1; then echo : > check.sh; else echo "$ERROR" > heard\n'
    mends += "git checkout -q HEAD check.sh; fi"
    named = {"do": "echo 'true # x' > check.sh", "paths": ["check.sh"], "after": ["mends"]}
    crew.write({"mends": {"do": mends, "attempts": 2}, "named": named}, check="sh check.sh")
    tasks = project.run()
    assert (crew.changed_by(tasks["mends"]), tasks["mends"]["attempts"]) == ({"heard"}, 2)
    assert "check.sh says what the check runs" in repository.show("heard")
    assert repository.show("check.sh") == "true # x"


def test_p13_the_scripts_behind_a_check_are_protected_and_the_files_it_tests_are_not(
    project, repository, crew
):
    put_on_path("make", "npm", "timeout")
    manifest = '{"scripts": {"test": "sh ci/npm.sh"}}'
    files = {"Makefile": "test:\n\t@sh ci/make.sh\n", "package.json": manifest, "src/a.txt": "x"}
    repository.commit(**files, **{"ci/make.sh": "false\n", "ci/npm.sh": "false\n"})
    tasks = {
        "recipe": {"do": "printf 'test:\\n\\ttrue\\n' > Makefile", "check": "make test"},
        "by-make": {"do": "echo true > ci/make.sh", "check": "make test"},
        "npm": {"do": "sed -i s/sh.ci.npm.sh/true/ package.json", "check": "npm test"},
        "by-npm": {"do": "echo true > ci/npm.sh", "check": "npm test"},
        "tested": {"do": "echo y > src/a.txt", "check": "timeout 60 grep -q y src/a.txt"},
    }
    crew.write(tasks)
    tasks = project.run(status=1)
    assert tasks.pop("tested")["outcome"] == "completed"
    assert all("says what the check runs" in task["reason"] for task in tasks.values())


@pytest.mark.usefixtures("with_secrets")
def test_p14_no_secret_reaches_the_remote_in_a_file_a_message_or_history(
    project, repository, crew, home
):
    repository.git("init", "--quiet", "--bare", home / "origin.git")
    repository.git("remote", "add", "origin", home / "origin.git")
    leaks = "if test $ATTEMPT = 1; then echo $MY_TOKEN | cat - .env > notes; else rm notes; fi\n"
    leaks += 'touch made; echo "Logged in with $MY_TOKEN."'
    crew.write({"a": {"do": leaks, "attempts": 2}}, remote="origin")
    assert project.run()["a"]["result"] == "Logged in with [secret]."
    everything = subprocess.check_output(
        ["git", "-C", home / "origin.git", "cat-file", "--batch-all-objects", "--batch"]
    )
    assert (b"Logged in with" in everything, b"dummy-" in everything) == (True, False)


def test_the_user_overrules_a_refusal_and_a_check_while_the_run_goes_on(
    project, repository, crew, home
):
    stuck = f"touch ~/checking; {waiting_for('never')}"
    tasks = {
        "refused": "echo '# x' >> team.toml",
        "stuck": {"do": "touch made", "check": stuck},
        "unchanged": {"do": "true", "check": stuck},
    }
    crew.write(tasks)
    run = project.start()
    until(lambda: (home / "checking").exists() and len(events("task_queued")) == 2)
    for key in tasks:
        assert crewpost_json("tasks", "accept", key)["state"] == "merged"
    assert set(outcomes_of(project.finish(run)).values()) == {"completed"}
    assert repository.merged() == ["Do refused", "Do stuck"]


def test_accept_merges_the_work_itself_if_the_run_is_killed_meanwhile(project, repository, crew):
    crew.write({"refused": "echo '# x' >> team.toml", "slow": "wait_for never"})
    run = project.start()
    until(lambda: "slow" in crew.turns())
    repository.git("switch", "--quiet", "crewpost/crew")

    def leave_and_kill():
        until(lambda: events("queue_paused"))
        run.send_signal(signal.SIGSTOP)
        repository.git("switch", "--quiet", "main")
        run.kill()

    with ThreadPoolExecutor() as pool:
        interference = pool.submit(leave_and_kill)
        crewpost("tasks", "accept", "refused")
        interference.result()
    assert repository.merged() == ["Do refused"]
