"""A check judges exactly the tree that lands, and nothing outside that tree."""

import sys
from pathlib import Path

import pytest

from crewpost.system.ports import Ports
from support import packages
from support.crew import outcomes_of, put_on_path, waiting_for
from support.model import done, shell
from support.project import events, member_text, tasks_text, until

SERVER = """\
import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["CREWPOST_PORT"])))
page = open("page", "rb").read()
while True:
    with server.accept()[0] as client:
        client.sendall(page)
"""
CLIENT = """\
import os, socket, sys, time
while True:
    try:
        reply = socket.create_connection(("127.0.0.1", int(os.environ["CREWPOST_PORT"]))).recv(99)
        sys.exit(b"broken" in reply)
    except ConnectionError:
        time.sleep(0.02)
"""
PYTHON = f"{sys.executable} -IS"


def test_p13_every_tip_of_the_branch_is_a_tree_that_the_check_has_passed(project, repository, crew):
    check = "test ! -e bad; test ! -e left -o ! -e right\n"
    check += 'test -z "$(git status --porcelain)"; git rev-parse HEAD^{tree} >> ~/passed'
    keys = ["left", "one", "bad", "two", "right", "three"]
    crew.write(dict.fromkeys(keys, "touch $KEY"), check=check, count=3, merge={"parallel": 2})
    tasks = project.run(status=1)
    failed = {key for key, outcome in outcomes_of(tasks).items() if outcome == "failed"}
    assert failed in ({"bad", "left"}, {"bad", "right"})
    *tips, _start = repository.git("log", "-g", "--format=%T", "crewpost/crew").split()
    assert tips
    assert set(tips) <= set(crew.lines("passed"))


def test_p13_a_check_that_fixes_the_files_does_not_pass_them(project, repository, crew):
    repository.commit(report="0")
    check = "sed -i s/BAD/ok/ shared; echo $$ > report; touch litter; ! grep -q BAD shared"
    crew.write({"fixed": "echo BAD > shared", "good": "touch good"}, check=check)
    tasks = project.run(status=1)
    assert "changed shared, so it did not judge" in tasks["fixed"]["reason"]
    assert repository.git("diff", "--name-only", "main", "crewpost/crew") == "good"


def test_p13_a_check_has_the_whole_tree_although_the_users_checkout_is_sparse(
    project, repository, crew
):
    repository.commit(**{"lib/value": "1\n", "app/expected": "1\n", "docs/log": "old\n"})
    check = 'for file in app/*; do test ! -e $file || test "$(cat $file)" = $(cat lib/value); done'
    crew.write({"breaks": "echo 2 > lib/value", "logs": "echo new >> docs/log"}, check=check)
    repository.git("sparse-checkout", "set", "lib")
    assert outcomes_of(project.run(status=1)) == {"breaks": "failed", "logs": "completed"}
    assert (repository.show("docs/log"), (project / "app").exists()) == ("old\nnew", False)


def test_p13_a_check_finds_nothing_that_an_earlier_check_has_made(project, repository, crew):
    repository.commit(**{".gitignore": "built\n", "source": "x"})
    check = "test ! -e source || cp source built; test -e built"
    crew.write({"a": "touch a", "b": {"do": "rm source", "after": ["a"]}}, check=check)
    assert outcomes_of(project.run(status=1)) == {"a": "completed", "b": "failed"}


def test_p13_a_check_lacks_a_package_that_the_task_took_off_the_requirements(
    project, repository, crew, monkeypatch
):
    for name, value in packages.offline_variables().items():
        monkeypatch.setenv(name, value)
    repository.commit(**{"requirements.txt": "editables\n"})
    check = "uv pip install -q --python $(which python) -r requirements.txt\n"
    check += "python -c 'import editables'"
    tasks = {"a": "touch a", "b": {"do": "echo flit_core > requirements.txt", "after": ["a"]}}
    crew.write(tasks, check=check)
    assert outcomes_of(project.run(status=1)) == {"a": "completed", "b": "failed"}


@pytest.mark.parametrize("starter", ["check", "setup"])
def test_p13_no_check_passes_by_a_server_that_was_started_for_another_tree(
    project, repository, crew, starter
):
    put_on_path("setsid")
    repository.commit(page="good", **{"server.py": SERVER, "client.py": CLIENT})
    start = f"setsid sh -c 'touch ~/left; sleep 0.2; exec {PYTHON} server.py' > /dev/null 2>&1 &\n"
    start += "until rm ~/left; do sleep 0.01; done\n"
    scripts = {"setup": "true\n", "check": ""} | {starter: start}
    tasks = {"a": "touch a", "b": {"do": "echo broken > page", "after": ["a"]}}
    crew.write(tasks, setup=scripts["setup"], check=f"{scripts['check']}{PYTHON} client.py")
    assert outcomes_of(project.run(status=1)) == {"a": "completed", "b": "failed"}


def test_p13_a_server_that_a_model_leaves_running_ends_before_the_check(project, repository, acp):
    put_on_path("setsid")
    port = f"export CREWPOST_PORT={Ports().block_for('server')}"
    serve = f"{port}; setsid {PYTHON} server.py > /dev/null 2>&1 &\n{PYTHON} client.py && echo UP"
    binds = f'{port}; {PYTHON} -c "$(head -2 server.py)"'
    members = member_text("ada", "acp") + tasks_text({"a": {"check": binds, "attempts": 1}})
    project.write(f'workspace = "worktree"\n[policy]\nallow = ["run:*"]\n{members}')
    repository.commit(page="good", serve=serve, **{"server.py": SERVER, "client.py": CLIENT})
    acp.script("ada", shell("sh serve"), *done("Left it running."))
    project.run()
    assert "UP" in acp.heard("ada")


def on_a_fixed_port(repository):
    """Returns the commands that serve `page` in the background, and that test the server."""
    put_on_path("setsid")
    port = f"export CREWPOST_PORT={Ports().block_for('fixed')}"
    repository.commit(page="good", **{"server.py": SERVER, "client.py": CLIENT})
    return f"{port}; setsid {PYTHON} server.py > /dev/null 2>&1 &\n", f"{port}; {PYTHON} client.py"


@pytest.mark.parametrize("is_there_first", [True, False])
def test_p13_a_working_programs_server_on_a_fixed_port_answers_no_check(
    project, repository, crew, home, is_there_first
):
    serve, ask = on_a_fixed_port(repository)
    serves = f"{serve}{ask}; touch ~/serving; wait_for go"
    breaks = "echo broken > page"
    if is_there_first:
        tasks = {"serves": serves, "breaks": f"wait_for serving; {breaks}"}
    else:
        tasks = {"serves": f"wait_for checking; {serves}", "breaks": breaks}
    check = f"touch ~/checking; {waiting_for('serving')}\n{serve}{ask}"
    crew.write(tasks, check=check, count=2)
    run = project.start()
    until(lambda: "ends its server on port" in project.progress() or events("task_merged"))
    (home / "go").touch()
    outcomes = outcomes_of(project.finish(run, status=1))
    assert outcomes == {"serves": "completed", "breaks": "failed"}


def test_p13_the_server_of_a_members_set_up_answers_no_check(project, repository, crew):
    serve, ask = on_a_fixed_port(repository)
    # The member's set-up runs before the page is broken.
    crew.write({"breaks": "echo broken > page"}, setup=f"{serve}{ask} || true", check=ask)
    assert "exited with status 1" in project.run(status=1)["breaks"]["reason"]


def test_p13_by_default_a_working_models_server_is_out_of_a_checks_reach(project, repository, acp):
    serve, ask = on_a_fixed_port(repository)
    repository.commit(serve=f"{serve}{ask}")
    members = member_text("ada", "acp") + member_text("bo", "acp")
    broken = {"for": "bo", "attempts": 1, "check": f"{serve}{ask}"}
    tasks = tasks_text({"serves": {"for": "ada"}, "breaks": broken})
    project.write(f'workspace = "worktree"\n{members}{tasks}')
    repository.commit()
    acp.script("ada", shell(f"sh serve; touch serving; {waiting_for('never')}"))
    acp.script("bo", shell("until test -e go; do sleep 0.02; done; echo broken > page"), *done("."))
    run = project.start()
    [serving] = until(lambda: list(Path.home().glob("state/teams/*/worktrees/ada/serving")))
    until(lambda: acp.requests["bo"])
    (serving.parent / "../bo/go").touch()
    until(lambda: events("task_failed") or events("task_merged"))
    run.terminate()
    assert "exited with status 1" in project.finish(run, status=1)["breaks"]["reason"]
