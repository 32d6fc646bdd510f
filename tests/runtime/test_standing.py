"""A team that stays up, and the commands that steer it."""

import os
import shlex
import signal
import subprocess
import threading

import pytest

from crewpost import Team
from support.model import Say, done, held
from support.project import (
    PROGRAM,
    crewpost,
    crewpost_json,
    member_text,
    process_of,
    processes_under,
    state_of,
    tasks_text,
    until,
)
from support.terminal import Terminal

ECHO = ["--command", "sh -c 'echo working >&2; echo I am $CREWPOST_MEMBER'"]
AGENT = ["--backend", "acp", "--command", "acp-agent"]


def ask(name):
    crewpost("send", name, "Who are you?")
    return crewpost_json("read", "--timeout", 30)[0]["text"]


def test_a_detached_run_takes_later_tasks_and_members_until_it_is_stopped(project, home):
    project.program('print(task["subject"])', {"a": {}})
    crewpost("run", project.file, "--detach")
    assert "already running" in crewpost("run", project.file, "--detach", status=1).stderr
    crewpost("spawn", "echo", *ECHO)
    crewpost("tasks", "add", "Later", "--for", "echo")
    until(lambda: crewpost_json("tasks", "show", 2)["result"] == "I am echo")
    crewpost("stop")
    until(lambda: not processes_under(home), seconds=5)
    assert (state_of("worker"), state_of("echo")) == ("stopped", "stopped")
    assert "not running" in crewpost("stop").stdout

    crewpost("send", "echo", "Still there?")
    crewpost("run", "--team", "crew", "--detach")
    assert crewpost_json("read", "--timeout", 30)[0]["text"] == "I am echo"
    assert state_of("worker") == "stopped"


def test_spawn_starts_a_run_that_ends_with_its_last_member(team, home):
    crewpost("spawn", "echo", *ECHO)
    assert ask("echo") == "I am echo"
    crewpost("stop", "echo")
    until(lambda: not processes_under(home), seconds=5)
    assert list(team.roster.members) == ["team-lead"]


def test_a_name_is_never_doubled_or_suffixed(team):
    crewpost("spawn", "writer", *ECHO)
    assert "running already" in crewpost("spawn", "writer", *ECHO, status=1).stderr
    assert "share an inbox" in crewpost("spawn", "Writer", *ECHO, status=1).stderr
    os.kill(team.presence.activity("writer").supervisor.pid, signal.SIGKILL)
    until(lambda: state_of("writer") == "dead")
    crewpost("send", "writer", "This waited.")
    crewpost("spawn", "writer", "--command", "cat")
    assert "This waited." in crewpost_json("read", "--timeout", 30)[0]["text"]
    assert list(team.roster.members) == ["team-lead", "writer"]


def test_a_spawn_that_fails_says_why_and_leaves_no_member(team):
    assert "not found" in crewpost("spawn", "a", "--command", "absent", status=1).stderr
    dies = ["--backend", "acp", "--command", "sh -c 'echo no licence >&2; exit 1'"]
    assert "no licence" in crewpost("spawn", "b", *dies, status=1).stderr
    until(lambda: list(team.roster.members) == ["team-lead"], seconds=5)


def test_a_member_cannot_spawn_stop_or_interrupt(project):
    body = """
        for words in "spawn x --command true", "stop", "send worker x --interrupt":
            command = ["crewpost", *words.split(), "--as", "human", "--json"]
            print(json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["error"])
    """
    project.program(body, {"a": {}})
    assert project.run()["a"]["result"].split() == ["not_allowed"] * 3


def test_a_team_with_a_live_member_is_deleted_only_by_force(team, acp):
    crewpost("spawn", "ada", *AGENT)
    agent = process_of("ada")
    assert "with ada" in crewpost("teams", "delete", "crew", status=1).stderr
    crewpost("teams", "delete", "crew", "--force")
    assert (agent.alive, Team.names()) == (False, [])


def test_status_tells_the_states_apart(project, acp):
    members = "".join(member_text(name, "acp") for name in ("busy", "idle", "paused"))
    project.write(members + tasks_text({"a": {"for": "busy"}}))
    gate = threading.Event()
    acp.script("busy", held(gate, Say("...")))
    run = project.start("--stay")
    until(lambda: [state_of(n) for n in ("busy", "idle", "paused")] == ["busy", "idle", "idle"])
    os.kill(process_of("paused").pid, signal.SIGSTOP)
    until(lambda: state_of("paused") == "stalled", seconds=5)
    os.kill(process_of("idle").pid, signal.SIGKILL)
    until(lambda: state_of("idle") in ("dead", "resting"), seconds=5)
    run.send_signal(signal.SIGSTOP)
    until(lambda: state_of("busy") == "stalled", seconds=8)
    run.kill()
    until(lambda: state_of("busy") == "dead", seconds=5)
    gate.set()


def test_follow_shows_a_members_output_until_it_is_gone(team):
    crewpost("spawn", "echo", *ECHO)
    with subprocess.Popen(
        [*PROGRAM, "follow", "echo"], stdout=subprocess.PIPE, text=True
    ) as follow:
        follow.stdout.readline()
        ask("echo")
        crewpost("stop", "echo")
        shown = follow.communicate(timeout=30)[0]
    assert ("| working" in shown, "echo -> human: I am echo" in shown) == (True, True)


def test_an_interrupt_starts_a_program_again_with_the_message(project):
    project.program('print(task["mail"][0]["text"]) if task["mail"] else wait_for("x")', {"a": {}})
    run = project.start()
    until(lambda: process_of("worker") if state_of("worker") == "busy" else None)
    crewpost("send", "worker", "The other way.", "--interrupt")
    task = project.finish(run)["a"]
    assert (task["result"], task["attempts"]) == ("The other way.", 1)
    assert "nothing was sent" in crewpost("send", "worker", "x", "--interrupt", status=1).stderr


def test_stop_lets_running_tasks_finish_and_starts_no_more(project):
    project.program('wait_for("go")', {"a": {}, "b": {}})
    run = project.start()
    until(lambda: state_of("worker") == "busy")
    with subprocess.Popen([*PROGRAM, "stop"]) as stop:
        until(lambda: "is stopping" in project.progress())
        (project / "go").touch()
        tasks = project.finish(run, status=1)
    assert ([task["outcome"] for task in tasks.values()], stop.wait()) == (
        ["completed", "blocked"],
        0,
    )


@pytest.mark.agents
@pytest.mark.parametrize("backend", ["claude", "codex", "gemini"])
def test_attach_hands_the_conversation_to_the_vendors_ui_and_back(project, model, backend, request):
    request.getfixturevalue(backend)
    project.write(member_text("ada", backend) + tasks_text({"a": {}}))
    model.script("ada", *done("FIRST-ANSWER"))
    project.start("--stay")
    until(lambda: Team.open("crew").tasks.get(1).result if state_of("ada") == "idle" else None)
    with Terminal(shlex.join([*PROGRAM, "attach", "ada"]), project.folder) as terminal:
        terminal.wait_for("FIRST-ANSWER")
        assert state_of("ada") == "attached"
        crewpost("send", "ada", "While you were away.")
        terminal.type("TYPED-BY-HAND")
        until(lambda: "TYPED-BY-HAND" in model.everything())
        terminal.wait_for("ok")
        assert "While you were away." not in model.everything()
        terminal.leave("/quit" if backend == "gemini" else "/exit")
        until(lambda: crewpost_json("read"))
    assert all(words in model.heard("ada") for words in ("TYPED-BY-HAND", "you were away"))
