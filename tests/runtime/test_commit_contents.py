"""A task's commit holds that task's work, all of it and nothing else."""

import re
from pathlib import Path

from support.crew import put_on_path
from support.project import crewpost, events
from support.repository import Repository

HABITS = {
    "stash": "echo x > $KEY; git stash -qu; git stash pop -q",
    "commit": "echo x > $KEY; git add .; git commit -qm Mine; git commit -q --amend -m Again",
    "branch": "git switch -qc mine; echo x > $KEY; git add .; git commit -qm Mine",
    "rebase": "git switch -qc mine; echo x > $KEY; git add .; git commit -qm Mine\n"
    "git rebase -q main",
    "from-main": "git checkout -q main; echo x > $KEY",
    "reset": "git reset -q --hard main; git clean -qfdx; echo x > $KEY",
    "hidden": "echo x > $KEY; mkdir -p .git/info; echo $KEY >> .git/info/exclude",
    "no-git": "rm -rf .git; echo x > $KEY",
}


def test_p14_a_commit_holds_the_work_however_its_member_uses_git(project, crew):
    keys = list(HABITS)
    crew.write({key: {"do": HABITS[key], "after": keys[: keys.index(key)]} for key in keys})
    tasks = project.run()
    assert {key: crew.changed_by(task) for key, task in tasks.items()} == {k: {k} for k in keys}
    assert [task["remarks"] for task in tasks.values()] == [[]] * len(keys)


def test_p14_a_member_that_rewrites_the_teams_history_hands_in_just_its_files(
    project, repository, crew
):
    scripts = {
        "first": "echo 1 > draft; echo 1 > text; echo 1 > other",
        "amend": "git stash -q; rm draft; git commit -qa --amend --no-edit",
        "squash": "echo 2 > text; git reset -q --soft main; git commit -qam All",
        "reset": "git reset -q --hard main; touch made",
    }
    keys = list(scripts)
    crew.write({key: {"do": scripts[key], "after": keys[: keys.index(key)]} for key in keys})
    tasks = project.run()
    assert [crew.changed_by(tasks[key]) for key in keys[1:]] == [{"draft"}, {"text"}, {"made"}]


def test_p14_every_kind_of_change_is_in_the_commit(project, repository, crew):
    repository.commit(gone="x", tool="x", swap="x", same="abc", **{"folder/inner": "x"})
    work = """
        git update-index --assume-unchanged same; printf xyz > same
        rm gone; chmod +x tool
        rm swap; mkdir swap; echo x > swap/inner
        rm -r folder; echo x > folder
        git init -q scaffolded; echo x > scaffolded/main.rs
        echo x > 'odd [name] *é'; echo x > ./:colon; echo x > ./-dash
    """
    crew.write({"a": {"do": work, "subject": "Café"}})
    repository.git("config", "i18n.commitEncoding", "ISO-8859-1")
    assert crew.changed_by(project.run()["a"]) == {
        *("same", "gone", "tool", "swap", "swap/inner", "folder", "folder/inner"),
        *("scaffolded/main.rs", "odd [name] *é", ":colon", "-dash"),
    }
    repository.git("config", "--unset", "i18n.commitEncoding")
    assert repository.merged() == ["Café"]


def test_p14_what_was_copied_set_up_cached_or_ignored_stays_out(project, repository, crew):
    repository.commit(**{".gitignore": ".env\nlocal.ini\ndist/\n*.log\n", "lock": "old\n"})
    repository.commit(**{".worktreeinclude": "local.ini\n"})
    for name in (".env", "local.ini"):
        (project / name).write_text("mine")
    scaffolder = """
        git stash -q; git stash pop -q
        echo node_modules > .gitignore; echo x > app.js; touch shared
        mkdir -p __pycache__ env target; touch __pycache__/a.pyc .DS_Store
        touch env/pyvenv.cfg env/python target/CACHEDIR.TAG target/app; echo x > debug.log
    """
    named = {"do": "mkdir dist; echo x > dist/app.js; echo x > dist/b", "paths": ["dist/app.js"]}
    setup = 'cp "$CREWPOST_PROJECT/.env" .; touch prepared; echo new > lock'
    crew.write({"named": named, "scaffolder": scaffolder}, setup=setup)
    tasks = project.run()
    assert crew.changed_by(tasks["named"]) == {"dist/app.js"}
    assert crew.changed_by(tasks["scaffolder"]) == {".gitignore", "app.js"}
    kept = [Path(event["folder"]) for event in events("ignored_files_kept")]
    assert ((kept[0] / "dist/b").exists(), (kept[1] / "debug.log").exists()) == (True, True)
    assert not (kept[1] / "prepared").exists()


def test_p14_only_claude_codes_local_settings_count_as_a_cache(project, crew):
    crew.write(
        {"a": "for f in .claude config; do mkdir $f; echo {} > $f/settings.local.json; done"}
    )
    assert crew.changed_by(project.run()["a"]) == {"config/settings.local.json"}


def test_p14_the_report_names_a_file_that_is_left_out_though_no_longer_ignored(
    project, repository, crew
):
    repository.commit(**{".gitignore": "lib/\n*.log\n"})
    crew.write({"a": "echo '*.log' > .gitignore; mkdir lib; touch lib/x.py debug.log"})
    assert crew.changed_by(project.run()["a"]) == {".gitignore"}
    assert "leaves out these new files: lib/x.py." in crewpost("report").stdout


def test_p14_files_that_are_too_large_to_keep_or_to_store_are_named(project, repository, crew):
    put_on_path("truncate")
    repository.commit(**{".gitignore": "*.log\n"})
    crew.write({"a": "touch small.log; truncate -s 65M large.log; truncate -s 2G huge"})
    reason = project.run(status=1)["a"]["reason"]
    assert Path(re.search(r"huge is over 1 GiB, so it was moved to (\S+)\.", reason)[1]).exists()
    [kept] = events("ignored_files_kept")
    assert (kept["files"], kept["dropped"]) == ("small.log", "large.log")


def test_p14_a_file_that_only_looks_changed_is_nobodys_work(project, repository, crew):
    (project / "old.bat").write_bytes(b"one\r\ntwo\r\n")
    repository.commit()
    (project / ".gitattributes").write_text("* text eol=lf\n")
    repository.git("add", ".gitattributes")
    repository.git("commit", "--quiet", "--message=Attributes")
    crew.write({"a": "touch old.bat made"}, setup="true", check="touch old.bat")
    assert crew.changed_by(project.run()["a"]) == {"made"}


def test_p14_a_stray_gitlink_is_left_as_it_is(project, repository, crew, home):
    (home / "library").mkdir()
    Repository(home / "library").commit()
    repository.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", home / "library")
    stray = f"160000,{repository.git('rev-parse', 'HEAD')},.claude/worktrees/agent-1"
    repository.git("update-index", "--add", "--cacheinfo", stray)
    repository.git("commit", "--quiet", "--message=Oops")
    crew.write({"a": "touch made"}, check="true")
    assert crew.changed_by(project.run()["a"]) == {"made"}


def test_p14_work_that_was_left_in_a_stash_or_on_a_branch_is_kept(project, crew):
    commit = "echo PRECIOUS > lost; git add .; git commit -qm Mine"
    scripts = {
        "stash": "echo PRECIOUS > lost; git stash -qu",
        "branch": f"git switch -qc mine; {commit}; git switch -q main",
        "detached": f"{commit}; git checkout -q main",
        "in-part": "echo PRECIOUS >> shared; git stash -q; touch made",
    }
    crew.write(scripts)
    tasks = project.run(status=1)
    for key, task in tasks.items():
        assert (task["outcome"] == "completed") == (key == "in-part")
        said = task["reason"] or task["remarks"][0]
        assert "+PRECIOUS" in Path(re.search(r"\S+\.patch", said)[0]).read_text()


def test_lost_tests_and_stray_changes_are_told_to_the_reviewer_and_the_user(
    project, repository, team_of, home
):
    repository.commit(**{"tests/test_a.py": "def test_one(): ...\ndef test_two(): ...\n"})
    body = """if task["review"]: note(home / "heard", task["review"]["remarks"])
else: put("ruff.toml"); put("tests/test_a.py", "@pytest.mark.skip\\ndef test_one(): ...")"""
    team_of(body, {"a": {"paths": ["ruff.toml"], "reviewer": "worker"}}, count=2)
    summary = crewpost("run", project.file).stdout
    [remarks] = project.notes(home / "heard")
    assert remarks == [
        "It changes the settings of a test runner or linter in ruff.toml.",
        "It removes tests from tests/test_a.py.",
        "It skips tests in tests/test_a.py.",
        "It changes files outside the task's paths: tests/test_a.py.",
    ]
    report = crewpost("report").stdout
    assert all(remark in summary and remark in report for remark in remarks)
