"""Parallel work in real git worktrees, and its way into the team's branch."""

import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from crewpost import Conflict, Team
from crewpost.protocol import paths
from support.model import Say, done, sends_back, shell, team_tool, write
from support.project import crewpost, crewpost_json, events, member_text, tasks_text, until
from support.repository import Repository

HELPERS = """
    home = pathlib.Path(os.environ["HOME"])
    def put(name, text="x"): pathlib.Path(name).write_text(text + "\\n")
    def meet(*keys):
        (home / task["key"]).touch()
        for key in keys: wait_for(home / key)
"""


@pytest.fixture
def team_of(project, repository):
    def write_team(body, tasks, member="", count=1):
        lines = "\n".join(f"    {line}" for line in body.split("\n"))
        project.program(HELPERS + lines, tasks, f'workspace = "worktree"\n{member}', count)
        repository.commit()

    return write_team


def test_tasks_see_their_blockers_and_the_persons_checkout_is_untouched(
    project, repository, team_of
):
    body = 'task["key"] == "c" or meet("a", "b")\nprint(*sorted(os.listdir()))\nput(task["key"])'
    setup = 'setup = "cp $CREWPOST_PROJECT/ignored ."'
    (project / ".gitignore").write_text("ignored\n")
    (project / "ignored").touch()
    team_of(
        body, {"a": {}, "b": {}, "c": {"after": ["a", "b"], "check": "test -f c -a -f a"}}, setup, 2
    )
    (project / "staged").touch()
    repository.git("add", "staged")
    before = repository.persons_state()
    tasks = project.run()
    assert repository.persons_state() == before
    seen = [
        set(task["result"].split()) & {"a", "b", "ignored", "staged"} for task in tasks.values()
    ]
    assert seen == [{"ignored"}, {"ignored"}, {"a", "b", "ignored"}]
    assert sorted(repository.merged()) == ["Do a", "Do b", "Do c"]
    assert repository.branches() == ["crewpost/crew", "main"]
    assert len(repository.git("worktree", "list").splitlines()) == 1
    assert "3 commits for you: git merge crewpost/crew" in crewpost("run", project.file).stdout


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


def test_s28_a_conflict_stops_the_second_merge_and_keeps_both(project, repository, team_of):
    team_of(
        'meet("a", "b")\nput("shared", task["key"])', {k: {"attempts": 1} for k in "ab"}, count=2
    )
    before = repository.persons_state()
    tasks = project.run(status=1)
    won, lost = sorted(tasks.values(), key=lambda task: task["outcome"])
    [branch] = tasks.summary["git"]["unmerged"]
    assert ("in shared." in lost["reason"], branch in lost["reason"]) == (True, True)
    assert (repository.show("shared"), repository.show("shared", branch)) == (
        won["key"],
        lost["key"],
    )
    assert repository.persons_state() == before


def test_a_conflict_goes_back_until_its_markers_are_gone(project, repository, team_of):
    body = """meet("a", "b")
if task["attempt"] == 1: put("shared", task["key"])
if task["attempt"] == 3: print(task["error"], open("shared").read()); put("shared", "both")"""
    team_of(body, {key: {"attempts": 3} for key in "ab"}, count=2)
    result = "".join(task["result"] for task in project.run().values())
    assert ("still conflicts in shared" in result, "<<<<<<<" in result) == (True, True)
    assert (repository.show("shared"), len(repository.merged())) == ("both", 2)


@pytest.mark.parametrize("text", ["text", "binary\\0"])
def test_a_conflict_that_nobody_resolves_never_merges(project, repository, team_of, text):
    body = f'meet("a", "b")\nif not task["error"]: put("shared", task["key"] + "{text}")'
    team_of(body, {key: {"attempts": 4} for key in "ab"}, count=2)
    project.run(status=1)
    assert (len(repository.merged()), "<<<" in repository.show("shared")) == (1, False)


def test_a_member_that_resets_its_worktree_reverts_nobodys_work(project, repository, team_of):
    body = 'os.system("git reset -q --hard main"); put(task["key"])'
    team_of(body, {"a": {}, "b": {"after": ["a"]}})
    project.run()
    assert (repository.show("a"), repository.show("b")) == ("x", "x")


def test_the_check_sees_only_what_is_merged_and_one_that_hangs_goes_back(
    project, repository, team_of
):
    (project / ".gitignore").write_text("ignored\n")
    check = {"check": "test -f ignored || test -f made || sleep 60", "timeout": 2}
    team_of('put("made" if task["error"] else "ignored"); print(task["error"])', {"a": check})
    assert "was still running" in project.run()["a"]["result"]


def test_what_the_set_up_makes_is_never_committed(project, repository, team_of):
    team_of("pass", {"a": {}}, 'setup = "touch .env"')
    assert ".env" in project.run(status=1).summary["members"][0]["detail"]
    assert repository.branches() == ["crewpost/crew", "main"]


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
def test_a_persons_git_settings_lose_no_work(project, repository, team_of, setting):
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
    tasks = project.run("--check", "test -f good", status=1)
    assert [task["outcome"] for task in tasks.values()] == ["failed", "completed", "completed"]


def test_a_change_inside_a_submodule_is_kept_and_stops_the_run(project, repository, team_of, home):
    (home / "library").mkdir()
    Repository(home / "library").commit(inner="old")
    repository.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", home / "library")
    setup = 'setup = "git -c protocol.file.allow=always submodule -q update --init"'
    team_of('put("library/inner")', {"a": {}}, setup)
    summary = project.run(status=1).summary
    assert "has changes" in summary["stopped"]
    assert Path(summary["git"]["worktrees"][0], "library/inner").read_text() == "x\n"


def test_the_check_runs_on_the_merged_result_and_guards_the_branch(project, repository, team_of):
    check = {"check": "touch litter; ! test -f a -a -f b || { echo not both; false; }"}
    team_of('meet("a", "b")\nput(task["key"])', dict.fromkeys("ab", check), count=2)
    won, lost = sorted(project.run(status=1).values(), key=lambda task: task["outcome"])
    assert (lost["attempts"], "not both" in lost["reason"]) == (2, True)
    files = repository.git("ls-tree", "--name-only", "crewpost/crew").split()
    assert set(files) & {"a", "b", "litter"} == {won["key"]}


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
    team_of('put("made"); os.unlink(".git")', {"a": {}})
    for hook in ("pre-commit", "post-checkout", "reference-transaction", "pre-merge-commit"):
        (project / f".git/hooks/{hook}").write_text("#!/bin/sh\nexit 1\n")
        (project / f".git/hooks/{hook}").chmod(0o755)
    repository.git("config", "user.useConfigOnly", "true")
    before = repository.persons_state()
    with monkeypatch.context() as inside_a_hook:
        inside_a_hook.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
        project.run()
    assert (repository.merged("%an"), repository.persons_state()) == (["crewpost"], before)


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


@pytest.mark.parametrize("verb", ["add", "write-tree", "commit-tree", "update-ref"])
def test_a_full_disk_stops_the_run_and_loses_nothing(project, repository, team_of, home, verb):
    body = 'home.joinpath("ran").exists() or put("precious"); (home / "ran").touch()'
    team_of(body, {"a": {}})
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *" {verb}"*) if test -f {home}/ran -a ! -f {home}/freed; then\n'
        f'echo "No space left on device" >&2; exit 128; fi; esac\nexec {real} "$@"\n'
    )
    git.chmod(0o755)
    assert "No space left" in project.run(status=1).summary["stopped"]
    (home / "freed").touch()
    project.run()
    kept = [repository.git("ls-tree", "--name-only", branch) for branch in repository.branches()]
    assert "precious" in " ".join(kept)


def test_s27_cleanup_keeps_what_is_unmerged_and_says_where(project, repository, team_of, home):
    body = """put(task["key"])
if task["key"] == "fails": sys.exit(1)
note(home / "place", os.getcwd()); wait_for("never")"""
    team_of(body, {"fails": {"attempts": 1}, "killed": {"after": []}})
    run = project.start()
    until((home / "place").exists)
    run.kill()
    run.wait()
    [place] = project.notes(home / "place")
    for words in (["teams", "cleanup"], ["teams", "delete", "crew"]):
        until(lambda: not Team.open().presence.running(Team.open().roster))
        said = crewpost(*words).stdout
        assert (place in said, "crewpost/crew.task-1" in said) == (True, True)
    assert (Path(place, "killed").exists(), repository.show("fails", "crewpost/crew.task-1")) == (
        True,
        "x",
    )


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_as_the_branch_moves_merges_once_and_repeats_no_work(
    project, repository, team_of, home, moment
):
    team_of('note(home / "ran", 1); put("made"); print("The result.")', {"a": {}})
    git = home.parent / "bin/git"
    real = git.resolve()
    git.unlink()
    call = f'{real} "$@"' if moment == "after" else "true"
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *"crewpost: merge"*) {call}; kill -9 $PPID; exit; esac\n'
        f'exec {real} "$@"\n'
    )
    git.chmod(0o755)
    crewpost("run", project.file, status=-signal.SIGKILL)
    git.unlink()
    git.symlink_to(real)
    task = project.run()["a"]
    assert (task["result"], task["attempts"], project.notes(home / "ran")) == (
        "The result.",
        1,
        [1],
    )
    assert (repository.merged(), repository.branches()) == (["Do a"], ["crewpost/crew", "main"])


def test_what_a_stopped_program_left_is_set_aside_and_it_starts_again(
    project, repository, team_of, home
):
    team_of('note("made", "line"); meet("go")', {"a": {}})
    run = project.start()
    until((home / "a").exists)
    run.kill()
    run.wait()
    # As while another team's run renames a branch: git has this one file for all of them.
    (project / ".git/logs/refs/.tmp-renamed-log").mkdir()
    (project / ".git/logs/refs/.tmp-renamed-log/taken").touch()
    (home / "go").touch()
    project.run()
    aside = "crewpost/crew.task-1.cut-short"
    assert [repository.show("made"), repository.show("made", aside)] == ['"line"'] * 2


def test_a_retry_leaves_alone_the_tasks_branch_that_the_person_is_on(
    project, repository, team_of, home
):
    team_of('note("made", "line"); sys.exit(not (home / "mended").exists())', {"a": {}})
    project.run(status=1)
    repository.git("switch", "--quiet", "crewpost/crew.task-1")
    before, earlier = repository.persons_state(), repository.show("made", "HEAD")
    (home / "mended").touch()
    crewpost("tasks", "retry", 1)
    project.run()
    assert repository.persons_state() == before
    assert repository.show("made") == f'{earlier}\n"line"'


def test_a_run_killed_again_and_again_merges_each_task_once(project, repository, team_of):
    keys = [f"t{number}" for number in range(24)]
    team_of('note(task["key"], 1)', {key: {} for key in keys}, count=3)
    pauses = random.Random(2)
    for _ in range(6):
        with subprocess.Popen(["crewpost", "run", project.file], stdout=subprocess.DEVNULL) as run:
            time.sleep(pauses.uniform(0.3, 0.9))
            run.kill()
    project.run()
    assert sorted(repository.merged()) == sorted(f"Do {key}" for key in keys)
    assert {repository.show(key) for key in keys} == {"1"}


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


def reviewed(project, **task):
    members = member_text("ada", "acp", workspace="worktree") + member_text("bo", "acp")
    tasks = tasks_text({"a": {"reviewer": "bo", "attempts": 1, **task}})
    project.write('[policy]\nallow = ["edit", "run:*"]\n' + members + tasks)


def test_a_reviewer_reads_only_and_sends_work_back(project, repository, acp):
    reviewed(project)
    acp.script("ada", write("made", "DRAFT"), *done("One."), write("made", "FINAL"), *done("Two."))
    acp.script("bo", shell("touch by-reviewer"), *sends_back("Not a draft."), *done("Good."))
    task = project.run()["a"]
    assert (task["result"], task["member"], task["attempts"]) == ("Two.", "ada", 1)
    assert ("+DRAFT" in acp.heard("bo"), "only read" in acp.heard("bo")) == (True, True)
    assert "Not a draft." in acp.heard("ada")
    assert (repository.show("made"), len(repository.merged())) == ("FINAL", 1)
    assert "Crewpost-Reviewer: bo" in repository.merged("%B")


def test_reviews_end_after_their_rounds_with_the_work_kept(project, repository, acp):
    reviewed(project, rounds=2)
    acp.script("ada", write("made", "x"), *done("One."), *done("Two."))
    acp.script("bo", *sends_back("No."), *sends_back("Still no."))
    assert "Still no." in project.run(status=1)["a"]["reason"]
    assert (repository.merged(), repository.show("made", "crewpost/crew.task-1")) == ([], "x")


def test_two_members_that_review_each_other_do_not_wait_for_ever(project, repository, team_of):
    body = 'task["review"] or (meet("a", "b"), put(task["key"]))'
    team_of(body, {key: {"reviewer": "worker"} for key in "ab"}, count=2)
    project.run()
    assert sorted(event["actor"] for event in events("task_reviewed")) == ["worker-1", "worker-2"]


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
