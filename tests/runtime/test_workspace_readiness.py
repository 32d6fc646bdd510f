"""A workspace has what real work needs: files, ports, filters and a set-up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from crewpost.runtime import commands
from support.crew import before_git, outcomes_of, put_on_path
from support.project import crewpost, processes_under, until
from support.repository import Repository


def chain(*scripts):
    """Tasks of which each waits for the one before."""
    return {
        f"t{number}": {"do": script, "after": [f"t{number - 1}"] if number else []}
        for number, script in enumerate(scripts)
    }


def test_worktreeinclude_copies_the_ignored_files_that_it_names(project, repository, crew):
    repository.commit(**{".gitignore": ".env*\nlocal/\nother\n"})
    (project / ".worktreeinclude").write_bytes(
        b"\xef\xbb\xbf.env*\r\n\r\n!.env.prod\r\nlocal/\r\nplain"
    )
    (project / "local").mkdir()
    for name in (".env", ".env.prod", "local/db", "other", "plain"):
        (project / name).write_text("mine")
    has_them = (
        'test "$(cat .env local/db)" = minemine; test ! -e .env.prod -a ! -e other -a ! -e plain'
    )
    spoils = f"{has_them}; echo spoilt > .env; echo spoilt > local/db; touch made"
    crew.write(chain(spoils, has_them), check=f"set -e; {has_them}")
    assert crew.changed_by(project.run()["t0"]) == {"made"}
    assert (project / ".env").read_text() == "mine"


def test_each_member_and_each_check_has_ten_ports_of_its_own(project, crew, home):
    (home / "bind.py").write_text(
        "import os, socket\nfirst = int(os.environ['CREWPOST_PORT'])\n"
        "held = [socket.create_server(('127.0.0.1', first + n)) for n in range(10)]\nprint(first)"
    )
    bind = f"{sys.executable} -IS ~/bind.py >> ~/ports"
    work = f"{bind}; touch $KEY ~/$KEY; wait_for a; wait_for b"
    crew.write(dict.fromkeys("ab", work), check=bind, count=2)
    project.run()
    one, two, three = sorted(set(map(int, crew.lines("ports"))))
    assert min(two - one, three - two) >= 10


def test_files_in_git_lfs_are_whole_in_a_workspace_and_pointers_in_a_commit(
    project, repository, crew
):
    put_on_path("git-lfs")
    repository.git("lfs", "install", "--local", "--skip-repo")
    repository.commit(**{".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old\n"})
    work = "echo edit > old.bin; git stash -q; cat old.bin > seen; echo new > new.bin\n"
    work += "head -c 52428801 /dev/zero > large.bin"
    crew.write({"a": work}, check='test "$(cat old.bin new.bin)" = "old\nnew"')
    hooks = os.listdir(project / ".git/hooks")
    assert crew.changed_by(project.run()["a"]) == {"seen", "new.bin", "large.bin"}
    assert repository.show("new.bin").startswith("version https://git-lfs")
    assert (repository.show("seen"), os.listdir(project / ".git/hooks")) == ("old", hooks)
    repository.git("merge", "--quiet", "crewpost/crew")
    assert (project / "new.bin").read_text() == "new\n"


def test_files_in_git_crypt_are_plain_in_a_workspace_and_encrypted_in_a_commit(
    project, repository, crew
):
    put_on_path("git-crypt")
    repository.git("crypt", "init")
    attributes = "*.key filter=git-crypt diff=git-crypt\n"
    repository.commit(**{".gitattributes": attributes, "old.key": "OLD-PLAIN\n"})
    work = "echo edit > old.key; git checkout -q old.key; sed s/OLD/NEW/ old.key > new.key"
    crew.write({"a": work}, check="grep -q NEW-PLAIN new.key")
    assert crew.changed_by(project.run()["a"]) == {"new.key"}
    assert repository.git("grep", "-c", "GITCRYPT", "crewpost/crew", "--", "new.key")
    repository.git("merge", "--quiet", "crewpost/crew")
    assert (project / "new.key").read_text() == "NEW-PLAIN\n"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_a_shallow_or_partial_clone_serves_as_well(project, repository, crew, home, option):
    repository.commit(**{"far/file": "old\n"})
    repository.commit(**{"far/file": "new\n"})
    work = (
        "git log --oneline; git describe --tags; cat far/file > made; git stash -qu; git stash pop"
    )
    crew.write({"a": work}, check="grep -q new made")
    repository.git("tag", "v1")
    repository.git("config", "uploadpack.allowFilter", "true")
    repository.git("clone", "--quiet", "--sparse", option, project.folder.as_uri(), home / "clone")
    project.file = home / "clone/team.toml"
    assert "v1" in project.run()["a"]["result"]


def test_submodules_are_there_without_a_set_up_or_their_remote(project, repository, crew, home):
    (home / "library").mkdir()
    Repository(home / "library").commit(inner="x")
    repository.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", home / "library")
    repository.commit()
    (home / "library").rename(home / "gone")
    crew.write({"a": "cp library/inner made"}, check="test -s library/inner -a -s made")
    repository.git("config", "--global", "safe.bareRepository", "explicit")
    assert crew.changed_by(project.run()["a"]) == {"made"}


def test_a_blank_in_the_state_folder_is_not_in_a_workspaces_path(project, crew, home, monkeypatch):
    put_on_path("make")
    monkeypatch.setenv("CREWPOST_HOME", str(home / "Application Support/crewpost"))
    (project / "Makefile").write_text("all:\n\ttest -f $(CURDIR)/made\n")
    Repository(project.folder).commit()
    crew.write({"a": "touch made; make -s; pwd"}, check="make")
    place = Path(project.run()["a"]["result"])
    assert (place.is_relative_to(home / ".local/state/crewpost"), place.exists()) == (True, False)


def test_a_set_up_runs_again_only_when_what_it_depends_on_has_changed(project, repository, crew):
    files = {".gitignore": "deps/\n", "versions": "1\n", "package.json": "{}", "lock": "old\n"}
    repository.commit(**files, **{"src/a": "x"})
    setup = 'basename "$PWD" >> ~/set-ups; mkdir deps; cp versions deps/; echo new > lock'
    ready = 'test "$(cat deps/versions lock)" = "$(cat versions)\nnew"'
    unrelated = "echo $KEY >> src/a; touch $KEY"
    edits = [unrelated, unrelated, "echo 2 > versions", unrelated, "echo [] > package.json", "true"]
    crew.write(chain(*(f"{ready}; {edit}" for edit in edits)), setup=setup, check="test -d deps")
    project.run()
    assert sorted(crew.lines("set-ups")) == ["crewpost.check-1"] * 3 + ["w"] * 3
    assert repository.show("lock") == "old"


def test_a_set_up_that_fails_stops_the_run_at_no_cost_and_leaves_no_server(project, crew, home):
    put_on_path("setsid")
    server = "setsid sh -c 'touch ~/serving; exec sleep 600' > /dev/null 2>&1 &\n"
    setup = f"{server}until test -e ~/serving; do sleep 0.01; done\necho No database.; false"
    crew.write({"a": "touch made"}, setup=setup)
    tasks = project.run(status=1)
    assert "No database." in tasks.summary["stopped"]
    assert (tasks["a"]["attempts"], crew.turns(), tasks.summary["git"]["worktrees"]) == (0, [], [])
    until(lambda: not processes_under(home))


def test_p16_a_task_that_breaks_the_set_up_is_charged_and_may_mend_it(project, repository, crew):
    put_on_path("setsid")
    repository.commit(needs="good\n")
    # Like a database on a fixed port, this server cannot start while another one runs.
    server = """if test -e ~/server-$CREWPOST_PORT && kill -0 $(cat ~/server-$CREWPOST_PORT); then
    grep -q ') Z' /proc/$(cat ~/server-$CREWPOST_PORT)/stat; fi
    setsid sleep 600 > /dev/null 2>&1 & echo $! > ~/server-$CREWPOST_PORT; sleep 0.05
    """
    mends = "if test $ATTEMPT = 1; then echo bad > needs; else echo good > needs; touch made; fi"
    tasks = {"mends": {"do": mends, "attempts": 2}, "bad": "touch bad"}
    crew.write(tasks, setup=f"{server}grep -q good needs", check="test -e made -a ! -e bad")
    tasks = project.run(status=1)
    assert outcomes_of(tasks) == {"mends": "completed", "bad": "failed"}
    assert (tasks["mends"]["attempts"], tasks.summary["stopped"]) == (2, None)


def test_p16_a_set_up_that_stops_working_charges_no_task(project, crew):
    crew.write({"a": "touch made ~/offline"}, setup="test ! -e ~/offline", check="true")
    tasks = project.run(status=1)
    assert (tasks["a"]["attempts"], "Fix the set-up" in tasks.summary["stopped"]) == (0, True)
    (Path.home() / "offline").unlink()
    assert (project.run()["a"]["attempts"], crew.turns()) == (1, ["a"])


@pytest.mark.parametrize("check", ["no-such-tool -q", "cd . && python -m nox", "npm test"])
def test_a_check_whose_program_is_missing_stops_the_run_at_no_cost(
    project, repository, crew, check
):
    put_on_path("npm")
    repository.commit(**{"package.json": '{"scripts": {"test": "no-such-tool test/"}}'})
    crew.write({"a": "touch made"}, check=check)
    tasks = project.run(status=1)
    assert "which is not installed" in tasks.summary["stopped"]
    assert (tasks["a"]["attempts"], crew.turns()) == (0, [])


def test_a_git_that_is_too_old_is_refused_at_the_start(project, crew):
    crew.write({"a": "touch made"})
    before_git('*" version"', 'echo "git version 2.37.7"; exit')
    said = crewpost("run", project.file, status=1).stderr
    assert ("need git 2.38 or later, and this is git version 2.37.7" in said, crew.turns()) == (
        True,
        [],
    )


@pytest.mark.parametrize(
    ("command", "error"), [("node -e '((('", "SyntaxError"), ("npm ci --offline", "code EUSAGE")]
)
def test_the_first_line_about_a_failure_of_node_or_npm_names_the_error(project, command, error):
    put_on_path("npm")
    (project / "package.json").write_text("{}")
    done = subprocess.run(command, shell=True, cwd=project.folder, capture_output=True, text=True)
    explanation = commands.explain("check", command, "failed", done.stderr)
    assert error in explanation.splitlines()[0]
