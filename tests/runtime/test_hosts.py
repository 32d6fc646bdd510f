"""One team on several hosts, each with its own state folder, and one real PostgreSQL."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from crewpost import Team
from support import agents, history
from support.crew import before_git, waiting_for
from support.model import done, shell
from support.networks import Networks
from support.postgres import Relay, Server
from support.project import (
    PROGRAM,
    crewpost,
    crewpost_json,
    events,
    member_text,
    requests,
    state_of,
    tasks_text,
    until,
)


@pytest.fixture
def start(project, home, monkeypatch):
    monkeypatch.setenv("CREWPOST_LEASE_SECONDS", "4")
    started = []

    def start_host(name, *flags, file=project.file, store=None, inside=()):
        variables = {"CREWPOST_HOME": str(home / name), "CREWPOST_HOST": name}
        variables |= {"CREWPOST_STORE": store} if store else {}
        with open(home / f"{name}.log", "a") as log:
            command = [*inside, *PROGRAM, "run", file, "--json", "--only", name, *flags]
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
            started.append(subprocess.Popen(command, env=os.environ | variables, **options))
        return started[-1]

    yield start_host
    for process in started:
        process.kill()
        process.communicate()


def finish(run, status=0, seconds=60):
    printed = run.communicate(timeout=seconds)[0]
    logs = "".join(log.read_text()[-2_000:] for log in Path.home().glob("*.log"))
    assert (run.returncode, "Traceback" in logs) == (status, False), f"{printed[-600:]} {logs}"
    return json.loads(printed)


def programs(script, *names, **keys):
    return "".join(
        member_text(name, "command", command=["sh", "-c", script], **keys) for name in names
    )


@pytest.mark.usefixtures("postgres")
def test_a_host_waits_for_one_that_joins_late_and_no_member_runs_twice(project, start):
    tasks = {
        "1": {"for": "a"},
        "2": {"for": "b", "after": ["1"]},
        "3": {"for": "a", "after": ["2"]},
    }
    project.write(programs("echo $CREWPOST_MEMBER", "a", "b") + tasks_text(tasks))
    first = start("a")
    until(lambda: Team.names() and events("task_completed"))
    assert "a is running on a" in crewpost("run", project.file, status=1).stderr
    assert "is running on a" in crewpost("teams", "delete", "crew", status=1).stderr
    finish(start("b"))
    assert [task["result"] for task in finish(first)["tasks"]] == ["a", "b", "a"]


@pytest.mark.usefixtures("postgres")
def test_requests_caps_and_stop_reach_across_hosts(project, start, acp):
    members = member_text("a", "acp") + member_text("b", "acp")
    tasks = tasks_text({key: {"for": key[0]} for key in ("a1", "b1", "a2", "b2")})
    project.write("[limits]\nturns = 2\n" + members + tasks)
    for name in "ab":
        acp.script(name, shell("touch asked"), *done("Done."))
    runs = [start("a"), start("b")]
    until(lambda: Team.names() and len(requests()) == 2)
    for request in requests():
        crewpost("deny", request.id)
    assert ["2 turns" in finish(run, status=1)["stopped"] for run in runs] == [True, True]
    assert len(events("turn_started")) == 2

    runs = [start(name, "--stay", "--max-turns", "99") for name in "ab"]
    until(lambda: len(Team.open().hosts.running()) == 2 and "stopped" not in map(state_of, "ab"))
    crewpost("stop", "--force")
    assert ["Stopped by" in finish(run, status=1)["stopped"] for run in runs] == [True, True]


@pytest.mark.usefixtures("postgres")
def test_a_cut_off_hosts_task_moves_on_and_its_late_result_is_fenced_off(
    project, start, shared_server
):
    script = "touch began; until test -f go -o $CREWPOST_MEMBER = b; do sleep 0.1; done"
    project.write(programs(f"{script}; echo $CREWPOST_MEMBER", "a", "b") + tasks_text({"1": {}}))
    relay = Relay(os.environ["CREWPOST_STORE"], shared_server.port)
    cut_off = start("a", store=relay.url)
    until((project / "began").exists)
    relay.is_down = True
    relay.cut()
    (project / "go").touch()
    assert finish(start("b"))["tasks"][0]["result"] == "b"
    relay.is_down = False
    assert finish(cut_off)["tasks"][0]["result"] == "b"
    assert list(history.faults_in(Team.open().history.events())) == []


def test_a_result_is_kept_while_the_server_is_away_and_ctrl_c_still_works(
    project, start, monkeypatch
):
    script = "echo >> ran-$CREWPOST_MEMBER; until test -f go; do sleep 0.1; done; echo Kept."
    project.write(programs(script, "a", "b", timeout=6) + tasks_text({n: {"for": n} for n in "ab"}))
    with Server() as server:
        monkeypatch.setenv("CREWPOST_STORE", server.new_database())
        kept, interrupted = start("a"), start("b")
        until(lambda: len(list(project.folder.glob("ran-*"))) == 2)
        server.crash()
        (project / "go").touch()
        assert "cannot be reached" in crewpost("status", status=1).stderr
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.wait(20) == 1
        time.sleep(4)  # longer than the lease, and by now than the time limit
        server.start()
        until(lambda: crewpost_json("tasks", "show", 1)["result"] == "Kept.")
        assert (project / "ran-a").read_text() == "\n"
        finish(start("b"))
        finish(kept)


@pytest.mark.usefixtures("postgres")
def test_code_travels_through_the_remote_and_merges_one_at_a_time(project, repository, start, home):
    work = "touch made-$$"
    tasks = {f"t{n}": {"for": "ab"[n % 2], "check": "test -f shared"} for n in range(8)}
    tasks["t0"]["reviewer"] = "b"
    tasks["last"] = {"for": "a", "after": [*tasks], "check": "test $(ls made-* | wc -l) = 9"}
    project.write(
        'workspace = "worktree"\nremote = "origin"\n' + programs(work, "a", "b") + tasks_text(tasks)
    )
    files = clones(repository, home, "ab")
    for run in [start(name, file=files[name]) for name in "ab"]:
        left = finish(run)["git"]
        assert (left["commits"], left["unmerged"]) == (9, [])
    repository.folder = home / "origin.git"
    assert (len(repository.merged()), repository.branches()) == (9, ["crewpost/crew", "main"])


@pytest.mark.usefixtures("postgres")
def test_the_remote_gets_large_files_and_none_of_the_users_tags(project, repository, home):
    (home.parent / "bin/git-lfs").symlink_to(agents.required("git-lfs"))
    work = programs("echo content > large.bin", "a") + tasks_text({"1": {}})
    project.write(f'workspace = "worktree"\nremote = "origin"\n{work}')
    repository.git("lfs", "install", "--local")
    repository.commit(**{".gitattributes": "*.bin filter=lfs -text\n"})
    repository.git("clone", "-q", "--bare", ".", home / "origin.git")
    repository.git("remote", "add", "origin", (home / "origin.git").as_uri())
    repository.git("tag", "-am", "Mine.", "private")
    repository.git("config", "push.followTags", "true")
    project.run()
    stored = [file.read_text() for file in (home / "origin.git/lfs/objects").glob("*/*/*")]
    assert (stored, repository.git("ls-remote", "--tags", "origin")) == (["content\n"], "")


def clones(repository, home, hosts):
    repository.commit()
    repository.git("clone", "-q", "--bare", ".", home / "origin.git")
    for name in hosts:
        repository.git("clone", "-q", home / "origin.git", home / f"clone-{name}")
    return {name: home / f"clone-{name}/team.toml" for name in hosts}


@pytest.mark.usefixtures("postgres")
def test_a_frozen_host_loses_its_task_and_cannot_replace_its_successors_work(
    project, repository, start, home
):
    script = "touch ~/began; until test -f ~/go -o $CREWPOST_MEMBER = b; do sleep 0.1; done"
    authors = programs(f"{script}; echo $CREWPOST_MEMBER > made", "a", "b")
    rest = programs("true", "c") + tasks_text({"1": {"reviewer": "c"}})
    project.write(f'workspace = "worktree"\nremote = "origin"\n{authors}{rest}')
    files = clones(repository, home, "abc")
    frozen = start("a", file=files["a"])
    until((home / "began").exists)
    frozen.send_signal(signal.SIGSTOP)
    successor = start("b", file=files["b"])
    until(lambda: events("task_passed"))
    (home / "go").touch()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: state_of("a") == "idle")
    for run in (start("c", file=files["c"]), successor, frozen):
        finish(run)
    repository.folder = home / "origin.git"
    assert repository.show("made") == "b"


@pytest.mark.usefixtures("postgres")
def test_a_host_that_is_cut_off_as_it_checks_loses_the_queue(
    project, repository, start, home, shared_server
):
    check = "touch ~/checking-$CREWPOST_HOST; until test -f ~/go; do sleep 0.1; done"
    tasks = tasks_text({name: {"for": name, "check": check} for name in "ab"})
    members = programs("touch $CREWPOST_MEMBER", "a", "b")
    project.write(f'workspace = "worktree"\nremote = "origin"\n{members}{tasks}')
    files, relay = (
        clones(repository, home, "ab"),
        Relay(os.environ["CREWPOST_STORE"], shared_server.port),
    )
    runs = [start("a", file=files["a"], store=relay.url)]
    until((home / "checking-a").exists)
    runs.append(start("b", file=files["b"]))
    until(lambda: state_of("b") == "busy")
    relay.is_down = True
    relay.cut()
    until((home / "checking-b").exists)
    relay.is_down = False
    (home / "go").touch()
    assert [finish(run)["git"]["commits"] for run in runs] == [2, 2]


@pytest.mark.usefixtures("postgres")
def test_p13_a_paused_host_loses_the_queue_and_cannot_move_the_branch(
    project, repository, start, home
):
    check = f"test $CREWPOST_HOST = a || {{ touch ~/taken-over; {waiting_for('go')}; }}"
    members = programs("touch $CREWPOST_MEMBER", "a", "b")
    tasks = tasks_text({name: {"for": name, "check": check} for name in "ab"})
    project.write(f'workspace = "worktree"\nremote = "origin"\n{members}{tasks}')
    files = clones(repository, home, "ab")
    repository.folder = home / "origin.git"
    # The host is paused at the worst moment: after its last look at the ledger, before its push.
    push = f'{agents.required("git")} "$@"; status=$?; touch ~/pushed; exit $status'
    pause = f"kill -STOP $PPID; {waiting_for('wake')}; {push}"
    before_git("*--atomic*", f"if mkdir ~/paused; then {pause}; fi")

    paused = start("a", file=files["a"])
    until((home / "paused").exists)
    successor = start("b", file=files["b"])
    until((home / "taken-over").exists)
    (home / "wake").touch()
    paused.send_signal(signal.SIGCONT)
    until((home / "pushed").exists)
    assert repository.merged() == []
    (home / "go").touch()
    assert [finish(run)["git"]["commits"] for run in (paused, successor)] == [2, 2]
    assert repository.merged() == ["Do a", "Do b"]


def a_graph_of(size):
    after = lambda n: [f"t{m}" for m in (n - 30, n - 47) if m >= 0]  # noqa: E731
    tasks = tasks_text({f"t{n}": {"after": after(n), "attempts": 1} for n in range(size)})
    return programs("sleep 0.2; echo $CREWPOST_MEMBER", "a", "b", "c", count=4) + tasks


def assert_nothing_lost(size):
    team = Team.open()
    log, tasks = list(team.history.events()), team.tasks.all()
    assert list(history.faults_in(log)) == []
    finishers = {e["id"]: e["actor"] for e in log if e["type"] == "task_completed"}
    assert {task.id: task.result for task in tasks} == finishers
    reports = Counter(
        m.payload.fields["completed_task_id"] for m in team.mail.peek("team-lead") if m.payload
    )
    assert reports == Counter(str(number + 1) for number in range(size))
    return Counter(event["type"] for event in log)


def completed():
    done = subprocess.run([*PROGRAM, "status", "--json"], capture_output=True)
    return json.loads(done.stdout).get("tasks", {}).get("completed", 0)


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "outage", ["restart", pytest.param("failover", marks=pytest.mark.thorough)]
)
def test_three_hosts_finish_a_graph_through_a_kill_a_cut_and_an_outage(
    project, start, monkeypatch, outage
):
    size = 1_000
    project.write(a_graph_of(size))
    with Networks("abc") as networks, Server(listen=networks.addresses) as server:
        standby = Server(standby_of=server, listen=networks.addresses)
        with standby:
            if outage == "failover":
                server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
                server.sql("SELECT pg_reload_conf()")
            url = server.new_database()

            def either(host):
                both = f"{host}:{server.port},{host}:{standby.port}"
                return url.replace(f"127.0.0.1:{server.port}", both)

            monkeypatch.setenv("CREWPOST_STORE", either("127.0.0.1"))
            runs = {
                name: start(name, store=either(networks.gateway(name)), inside=networks.enter(name))
                for name in "abc"
            }
            until(lambda: completed() > 100, 90)
            runs["a"].kill()
            networks.cut("b")
            until(lambda: any(e["owner"].startswith("b") for e in events("task_released")), 90)
            networks.mend("b")
            until(lambda: completed() > 600, 120)
            server.crash()
            server.start() if outage == "restart" else standby.promote()
            for name in "bc":
                finish(runs[name], seconds=200)
            counts = assert_nothing_lost(size)
            print(
                {
                    kind: counts[kind]
                    for kind in ("task_claimed", "task_released", "result_discarded")
                }
            )
            assert {e["actor"][0] for e in events("task_completed")[-200:]} == {"b", "c"}


@pytest.mark.usefixtures("postgres")
def test_a_host_that_cannot_reach_the_remote_leaves_the_queue_to_one_that_can(
    project, repository, start, home
):
    check = "test $CREWPOST_HOST = b || touch ~/down-a"
    members = programs("touch $CREWPOST_MEMBER", "a", "b")
    tasks = tasks_text({name: {"for": name, "check": check} for name in "ab"})
    project.write(f'workspace = "worktree"\nremote = "origin"\n{members}{tasks}')
    files = clones(repository, home, "ab")
    repository.folder = home / "origin.git"
    transfers = '*" push "*|*" fetch "*|*" ls-remote "*'
    before_git(transfers, "if test -e ~/down-$CREWPOST_HOST; then exit 128; fi")

    cut_off = start("a", file=files["a"])
    until(lambda: "cannot be reached" in (home / "a.log").read_text())
    finish(start("b", file=files["b"]))
    (home / "down-a").unlink()
    finish(cut_off)
    assert repository.merged() == ["Do a", "Do b"]
