"""Parallel work in real git worktrees, and its way into the team's branch."""

from pathlib import Path

import pytest

from crewpost import Conflict, Team
from crewpost.model import paths
from support.model import Say, done, shell, team_tool, write
from support.project import crewpost, crewpost_json, events, member_text, tasks_text
from support.repository import Repository
from support.shell_team import shell_member, write_team


def test_tasks_see_their_blockers_and_the_users_checkout_is_untouched(project, repository, team_of):
    body = 'task["key"] == "c" or meet("a", "b")\nprint(*sorted(os.listdir()))\nput(task["key"])'
    setup = 'setup = "cp $CREWPOST_PROJECT/ignored ."'
    (project / ".gitignore").write_text("ignored\n")
    (project / "ignored").touch()
    team_of(
        body, {"a": {}, "b": {}, "c": {"after": ["a", "b"], "check": "test -f c -a -f a"}}, setup, 2
    )
    (project / "staged").touch()
    repository.git("add", "staged")
    before = repository.users_state()
    tasks = project.run()
    assert repository.users_state() == before
    seen = [
        set(task["result"].split()) & {"a", "b", "ignored", "staged"} for task in tasks.values()
    ]
    assert seen == [{"ignored"}, {"ignored"}, {"a", "b", "ignored"}]
    assert sorted(repository.merged()) == ["Do a", "Do b", "Do c"]
    assert repository.branches() == ["crewpost/crew", "main"]
    assert len(repository.git("worktree", "list").splitlines()) == 1
    assert "crewpost/crew has 3 commits for you" in crewpost("run", project.file).stdout


def test_a_commit_names_its_task_and_why_finds_it(project, repository, team_of):
    subject = "--amend $(touch hacked) `id` ../..\n\nCrewpost-Task: 99"
    team_of('put("made"); print("Crewpost-Member: forged")', {"a": {"subject": subject}})
    commit = project.run()["a"]["commit"]
    trailers = repository.merged("%(trailers:only)")
    assert [line.removeprefix("Crewpost-") for line in trailers if "Created" not in line] == [
        *("Team: crew", "Task: 1", "Key: a", "Member: worker", "Backend: command", "Usage: none")
    ]
    assert crewpost_json("why", commit[:8])["events"][0]["id"] == "1"
    repository.git("commit", "--allow-empty", "-qm", "Mine")
    repository.git("cherry-pick", commit)
    Team.create("another")
    assert "was merged into" in crewpost("why", "HEAD", cwd=project.folder).stdout
    project.run("--fresh")
    assert "earlier team" in crewpost("why", "HEAD", cwd=project.folder, status=1).stderr


def test_a_conflict_goes_back_at_no_cost_and_the_result_still_describes_the_task(
    project, repository, team_of
):
    body = """meet("a", "b")
if task["error"]: note(home / "heard", [task["error"], open("shared").read()])
put("shared", "both" if task["error"] else task["key"])
print("Resolved." if task["error"] else "Made " + task["key"])"""
    team_of(body, {key: {"attempts": 1, "description": f"For {key}."} for key in "ab"}, count=2)
    tasks = project.run()
    [(error, shown)] = project.notes(Path.home() / "heard")
    first = repository.merged()[0][-1]
    assert f"Do {first}. For {first}. Made {first}" in error
    assert "<<<<<<<" in shown
    assert [(t["result"], t["attempts"]) for t in tasks.values()] == [("Made a", 1), ("Made b", 1)]
    assert (repository.show("shared"), "Resolved" in str(repository.merged("%B"))) == (
        "both",
        False,
    )


@pytest.mark.parametrize("text", ["text", "binary\\0"])
def test_a_conflict_that_nobody_resolves_never_merges(project, repository, team_of, text):
    body = f'meet("a", "b")\nif not task["error"]: put("shared", task["key"] + "{text}")'
    team_of(body, {key: {"attempts": 4} for key in "ab"}, count=2)
    project.run(status=1)
    assert (len(repository.merged()), "<<<" in repository.show("shared")) == (1, False)


def test_the_check_sees_only_what_is_merged_and_one_that_hangs_goes_back(
    project, repository, team_of
):
    (project / ".gitignore").write_text("ignored\n")
    check = {"check": "test -f ignored || test -f made || sleep 60", "timeout": 2}
    team_of('put("made" if task["error"] else "ignored"); print(task["error"])', {"a": check})
    assert "was still running" in project.run()["a"]["result"]


def test_what_a_task_made_and_git_ignores_is_kept_but_for_caches(project, repository, team_of):
    (project / ".gitignore").write_text("dist/\n*.log\n__pycache__/\nprepared\n")
    folders = 'for name in "dist", "logs", "__pycache__": os.mkdir(name); put(f"{name}/x.log")'
    team_of(folders, {"a": {}}, 'setup = "touch prepared"')
    project.run()
    kept = Path(events("ignored_files_kept")[0]["folder"])
    assert {str(file.relative_to(kept)) for file in kept.rglob("*.*")} == {
        "dist/x.log",
        "logs/x.log",
    }
    assert not (kept / "prepared").exists()
    assert project.run().summary["git"]["worktrees"] == []


@pytest.mark.parametrize(
    "setting", ["core.ignoreStat true", "pull.twohead ours", "core.fsyncObjectFiles true"]
)
def test_a_users_git_settings_lose_no_work(project, repository, team_of, setting):
    team_of(
        'meet("a", "b"); put("shared" if task["key"] == "a" else "HEAD")',
        {"a": {}, "b": {}},
        count=2,
    )
    repository.git("config", *setting.split())
    project.run()
    assert (repository.show("shared"), repository.show("HEAD")) == ("x", "x")


def test_the_teams_check_holds_for_tasks_that_have_none(project, repository, team_of):
    team_of('put(task["key"])', {"bad": {}, "own": {"check": "true"}, "good": {}})
    tasks = project.run("--check", "test ! -f bad", status=1)
    assert [task["outcome"] for task in tasks.values()] == ["failed", "completed", "completed"]


@pytest.fixture
def library(repository, home):
    """A submodule that is one commit behind its own repository."""
    (home / "library").mkdir()
    library = Repository(home / "library")
    library.commit(inner="old")
    library.commit(inner="new")
    repository.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.folder)
    repository.git("-C", "library", "checkout", "-q", "HEAD~1")
    return library


def test_a_submodules_bump_outlasts_a_failed_attempt(project, repository, team_of, library):
    new = library.git("rev-parse", "HEAD")
    body = f'put("made") if task["error"] else os.system("git -C library checkout -q {new}")'
    setup = 'setup = "git -c protocol.file.allow=always submodule -q update --init"'
    team_of(body, {"a": {"check": "test -f made"}}, setup)
    project.run()
    assert repository.git("rev-parse", "crewpost/crew:library") == new


def test_the_check_runs_on_the_merged_result_and_guards_the_branch(project, repository, team_of):
    check = {"check": "touch litter; ! test -f a -a -f b || { echo not both; false; }"}
    team_of('meet("a", "b")\nput(task["key"])', dict.fromkeys("ab", check), count=2)
    won, lost = sorted(project.run(status=1).values(), key=lambda task: task["outcome"])
    assert (lost["attempts"], "not both" in lost["reason"]) == (2, True)
    files = repository.git("ls-tree", "--name-only", "crewpost/crew").split()
    assert set(files) & {"a", "b", "litter"} == {won["key"]}


def test_the_user_accepts_work_that_failed_its_check(project, repository, team_of):
    check = {"check": "echo It is wrong.; false", "attempts": 1}
    team_of('put(task["key"])', {"a": check, "b": {"after": ["a"]}})
    project.run(status=1)
    assert "crewpost tasks accept 1" in crewpost("tasks", "done", "a", status=1).stderr
    assert "| It is wrong." in crewpost("tasks", "show", "a", "--full").stdout
    assert crewpost_json("tasks", "accept", "a")["state"] == "merged"
    assert "Crewpost-Accepted-By: human" in repository.merged("%B")
    project.run()
    assert (repository.merged(), repository.branches()) == (
        ["Do a", "Do b"],
        ["crewpost/crew", "main"],
    )


def test_a_run_succeeds_without_a_cancelled_task_and_keeps_its_work(project, repository, team_of):
    team_of('put(task["key"])', {"a": {"check": "false", "attempts": 1}, "b": {}})
    project.run(status=1)
    crewpost("tasks", "cancel", "a")
    tasks = project.run()
    assert [task["outcome"] for task in tasks.values()] == ["cancelled", "completed"]
    assert repository.show("a", tasks.summary["git"]["unmerged"][0]) == "x"


def test_a_task_that_changes_nothing_completes_and_a_members_own_commits_count(
    project, repository, team_of
):
    git = "git -c user.name=T -c user.email=t@example.com"
    script = f"git switch -qc mine; touch b; git add b; {git} commit -qm b"
    body = f'task["key"] == "a" or os.system("{script}")'
    team_of(body, {"a": {}, "b": {}, "c": {"subject": "Nothing", "after": ["b"]}})
    project.run()
    assert repository.merged() == ["Do b"]


def test_hooks_a_missing_identity_and_gits_own_variables_change_nothing(
    project, repository, team_of, monkeypatch
):
    team_of('put("made"); os.system("rm -rf .git")', {"a": {}})
    for hook in ("pre-commit", "post-checkout", "reference-transaction", "pre-merge-commit"):
        (project / f".git/hooks/{hook}").write_text("#!/bin/sh\nexit 1\n")
        (project / f".git/hooks/{hook}").chmod(0o755)
    repository.git("config", "user.useConfigOnly", "true")
    before = repository.users_state()
    with monkeypatch.context() as inside_a_hook:
        inside_a_hook.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
        project.run()
    assert (repository.merged("%an"), repository.users_state()) == (["crewpost"], before)


def test_a_team_file_in_a_subfolder_works_there(project):
    repository = Repository(project.folder.parent)
    project.write(
        'workspace = "worktree"\n' + member_text("w", "command", command=["touch", "made"])
    )
    project.file.write_text(project.file.read_text() + tasks_text({"a": {}}))
    repository.git("commit", "--allow-empty", "-qm", "Start")
    project.run()
    assert repository.git("ls-tree", "-r", "--name-only", "crewpost/crew") == "project/made"


def test_no_repository_no_commit_and_a_checked_out_branch_are_refused(project):
    project.program("", {"a": {}}, 'workspace = "worktree"')
    assert "git init" in crewpost("run", project.file, status=1).stderr
    repository = Repository(project.folder)
    assert "no commit yet" in crewpost("run", project.file, status=1).stderr
    repository.commit()
    repository.git("switch", "-qc", "crewpost/crew")
    assert "is checked out in" in crewpost("run", project.file, status=1).stderr
    assert Team.names() == []


def test_a_branch_that_is_there_is_built_on_and_fresh_sets_it_aside(project, repository, team_of):
    team_of("put(os.urandom(4).hex())", {"a": {}})
    repository.git("switch", "-qc", "crewpost/crew")
    repository.commit(earlier="x")
    repository.git("switch", "-q", "main")
    project.run()
    assert repository.merged() == ["Start", "Do a"]
    project.run("--fresh")
    assert (repository.merged(), len(repository.merged(branch="crewpost/crew.before"))) == (
        ["Do a"],
        2,
    )


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src", "src/a.py", True),
        ("src/*.py", "src/A.py", True),
        ("./src/", "src/**", True),
        (".", "a", True),
        ("**/*.py", "docs", True),
        ("src/a.py", "src/b.py", False),
        ("src", "src2", False),
        ("src/*.py", "src/*.md", False),
        ("src/*.py", "docs/*.py", False),
    ],
)
def test_paths_overlap_unless_they_plainly_do_not(one, other, expected):
    pair = [paths.check(one)], [paths.check(other)]
    assert paths.overlap(*pair) == paths.overlap(*pair[::-1]) == expected


def test_tasks_whose_paths_overlap_do_not_run_together(project, repository, team_of):
    body = (
        'task["key"] == "b" or meet("a", "c")\nnote("other" if task["key"] == "c" else "shared", 1)'
    )
    tasks = {"a": {"paths": ["shared"]}, "b": {"paths": ["sh*"]}, "c": {"paths": ["other"]}}
    team_of(body, {key: fields | {"attempts": 1} for key, fields in tasks.items()}, count=3)
    project.run()
    assert repository.show("shared").split() == ["one", "1", "1"]


def test_a_claim_by_hand_respects_paths(team, ada, bo):
    first, second = (team.tasks.add(name, paths=[name]) for name in ("src", "src/a.py"))
    ada.claim(first)
    with pytest.raises(Conflict, match="names files"):
        bo.claim(second)
    assert bo.claim() is None


def test_what_the_lead_does_itself_has_to_pass_the_teams_check(project, repository, acp):
    project.write('goal = "Ship."\n' + member_text("team-lead", "acp"))
    acp.script("team-lead", write("broken", "x"), *done("Too early."))
    acp.script("team-lead", shell("rm broken"), write("made", "x"), *done("Shipped."))
    [goal] = project.run("--check", "test ! -e broken", "--allow=edit", "--allow=run:rm *").values()
    assert (goal["result"], goal["attempts"], len(repository.merged())) == ("Shipped.", 2, 1)
    assert "broken" not in repository.git("ls-tree", "crewpost/crew")


def test_a_goal_uses_worktrees_and_its_lead_sees_what_has_merged(project, repository, acp):
    members = member_text("team-lead", "acp") + member_text("ada", "acp")
    project.write('goal = "Ship."\n[policy]\nallow = ["edit"]\n' + members)
    acp.script("team-lead", team_tool("add_task", subject="Make", description=""), Say("."))
    acp.script("team-lead", shell("cat made"), *done("Shipped."))
    acp.script("ada", write("made", "MADE-BODY"), *done("Made."))
    project.run()
    assert ("MADE-BODY" in acp.heard("team-lead"), (project / "made").exists()) == (True, False)
    assert (repository.merged(), repository.branches()) == (["Make"], ["crewpost/crew", "main"])


@pytest.mark.parametrize("key", ["check", "setup"])
def test_a_failing_line_that_is_not_the_last_fails_a_check_or_a_set_up(project, team_of, key):
    script = "test -e missing && echo found\ntrue\n"
    if key == "check":
        team_of("put('made')", {"a": {"check": script, "attempts": 1}})
    else:
        team_of("put('made')", {"a": {}}, f'setup = """\n{script}"""')
    tasks = project.run(status=1)
    assert tasks["a"]["outcome"] != "completed"
    assert "test -e missing" in str(tasks.summary)


def test_a_program_reviews_the_same_task_a_second_time(project, repository):
    sends_back_once = "test -e ~/seen || { touch ~/seen; exit 1; }"
    members = shell_member("author") + shell_member("critic", sends_back_once, role="reviewer")
    task = {"description": "echo line >> made", "reviewer": "critic"}
    write_team(project, repository, {"a": task}, members)
    assert project.run()["a"]["reviewer"] == "critic"
    assert repository.show("made") == "line\nline"
