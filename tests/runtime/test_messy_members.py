"""One task's mess costs at most its own attempt, and stops no other task."""

import json
import subprocess

from support.crew import as_an_ordinary_user, outcomes_of, put_on_path
from support.project import PROGRAM, outcomes, until

HARMLESS = {
    "read-only-cache": "mkdir -p .cache/mod; echo x > .cache/mod/f; chmod -R a-w .cache",
    "read-only-ignored": "mkdir -p out/mod; echo x > out/mod/f; chmod -R a-w out",
    "closed-ignored": "mkdir -p out/mod; echo x > out/mod/f; chmod 0 out/mod out",
    "read-only-all": "echo x > src/a.log; chmod -R a-w .",
    "closed": "mkdir new; echo x > new/f; chmod 0 new/f new src .git .",
    "pipes": "mkdir out; mkfifo pipe out/pipe",
    "inner-repository": "git init -q src",
    "ruined-git": "echo junk > .git/config; echo junk > .git/HEAD; echo junk > .git/index",
    "git-file": "rm -rf .git; echo 'gitdir: /nowhere' > .git",
    "global-settings": 'echo junk > "$GIT_CONFIG_GLOBAL"',
    "locks": "touch .git/index.lock; git bisect start",
    "server": "setsid sleep 600 > /dev/null 2>&1 &",
}
COSTLY = {
    "clone": 'git clone -q "$CREWPOST_PROJECT" reference',
    "gone": 'rm -rf "$PWD"',
    "bad-name": "mkdir .GIT; echo x > .GIT/f",
    "no-checkout": "echo 'fatal filter=broken' > .gitattributes; echo x > fatal",
}
IS_AS_NEW = """
    test "$(git status --porcelain --ignored)" = ""; test ! -e src/.git; test ! -e out
    touch src/$KEY; test -w src/a
"""


def test_p16_each_mess_costs_at_most_its_own_task(project, repository, crew):
    put_on_path("mkfifo", "setsid")
    repository.commit(**{".gitignore": "out/\n*.log\n", "src/a": "x\n"})
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        repository.git("config", f"filter.broken.{key}", value)
    # Each task first makes sure that nothing is left of the mess before it.
    tasks = {key: f"{IS_AS_NEW}\n{mess}" for key, mess in (HARMLESS | COSTLY).items()}
    tasks["no-checkout"] = {"do": tasks["no-checkout"], "attempts": 2}
    crew.write(tasks | {"last": IS_AS_NEW}, check="mkdir -p .cache/x; chmod -R a-w .cache src")

    command = [*as_an_ordinary_user(), *PROGRAM, "run", project.file, "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    tasks = outcomes(json.loads(done.stdout))
    expected = dict.fromkeys([*HARMLESS, "last"], "completed") | dict.fromkeys(COSTLY, "failed")
    assert outcomes_of(tasks) == expected, done.stderr
    assert (tasks.summary["stopped"], tasks.summary["git"]["worktrees"]) == (None, [])
    assert crew.changed_by(tasks["closed"]) == {"src/closed", "new/f"}


def test_p16_a_project_that_was_renamed_after_a_kill_carries_on(project, repository, crew, home):
    unfinished = "test -e ~/moved || { touch half ~/began; wait_for never; }; touch b"
    crew.write({"a": "touch a", "b": {"do": unfinished, "after": ["a"]}})
    run = project.start()
    until((home / "began").exists)
    run.kill()
    run.wait()
    (home / "moved").touch()
    repository.folder = project.folder = project.folder.rename(home / "renamed")
    project.file = project / "team.toml"
    [kept] = project.run().summary["git"]["unmerged"]
    assert (crew.turns(), repository.merged()) == (["a", "b", "b"], ["Do a", "Do b"])
    assert repository.show("half", kept) == ""
