"""No process outlives its member, and the same command carries on after any kill."""

import os
import random
import signal
import subprocess
import time

import psutil
import pytest

from crewpost import Team
from crewpost.system import processes
from support import native
from support.project import until

# A child, one that leaves the group, and one that also ignores SIGTERM and outlives its parent.
FAMILY = """
    if task["key"] == "slow" and not os.path.exists("go"):
        plain = subprocess.Popen(["sleep", "600"], env={"PATH": os.environ["PATH"]})
        apart = subprocess.Popen(["sleep", "600"], start_new_session=True)
        script = "trap '' TERM; sleep 600 >/dev/null 2>&1 & echo $!"
        orphan = int(subprocess.check_output(["sh", "-c", script], start_new_session=True))
        note("pids", [os.getpid(), plain.pid, apart.pid, orphan])
        time.sleep(600)
    note("ran", task["key"])
"""
TASKS = {"quick": {}, "slow": {"after": ["quick"], "attempts": 1}}


def family(project):
    pids = until(lambda: project.notes("pids"))[-1]
    return [processes.find(pid) for pid in pids]


def alive(group):
    return [process for process in group if process.alive]


def reaper_of(run):
    children = psutil.Process(run.pid).children()
    return next(child for child in children if "crewpost.system.reaper" in child.cmdline())


def carry_on(project):
    (project / "go").touch()
    tasks = project.run()
    assert tasks["slow"]["attempts"] == 1
    assert project.notes("ran") == ["quick", "slow"]


def test_p10_a_killed_supervisor_leaves_no_process_and_the_run_carries_on(project):
    project.program(FAMILY, TASKS)
    run = project.start()
    members = family(project)
    run.kill()
    until(lambda: not alive(members), seconds=5)
    assert Team.open("crew").status()["members"][1]["state"] == "dead"
    carry_on(project)


def test_the_next_run_ends_what_a_killed_reaper_could_not(project):
    project.program(FAMILY, TASKS)
    run = project.start()
    members = family(project)
    reaper_of(run).kill()
    run.kill()
    run.wait()
    assert Team.open("crew").member().claim() is None, "offered while its process still runs"
    assert alive(members) == members
    carry_on(project)
    assert not alive(members)


def test_a_process_that_only_reuses_a_pid_is_never_signalled():
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        processes.end([processes.Process(bystander.pid, "an earlier start")], "no-such-run/")
        assert bystander.poll() is None
        processes.end([processes.find(bystander.pid)], "no-such-run/")
        assert bystander.wait() == -signal.SIGTERM


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_cleanly_and_costs_no_attempt(project, stop):
    project.program(FAMILY, TASKS)
    run = project.start()
    members = family(project)
    run.send_signal(stop)
    tasks = project.finish(run, status=1)
    assert not alive(members)
    assert [task["outcome"] for task in tasks.values()] == ["completed", "blocked"]
    assert Team.open("crew").status()["ready"] == ["2"]
    carry_on(project)


@pytest.mark.parametrize("where", ["member", "task"])
def test_p10_at_its_time_limit_a_task_ends_with_all_its_processes(project, where):
    limit = {"timeout": 2} if where == "task" else {}
    project.program(FAMILY, {"slow": {"attempts": 1} | limit}, "" if limit else "timeout = 2")
    run = project.start()
    members = family(project)
    assert "time limit of 2 s" in project.finish(run, status=1)["slow"]["reason"]
    assert not alive(members)


def test_p10_what_a_finished_program_leaves_running_is_ended_before_its_next_task(project):
    body = """
        if task["key"] == "a":
            quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            note("pids", [subprocess.Popen(["sleep", "600"], **quiet).pid])
        else:
            wait_for("go")
    """
    project.program(body, {"a": {}, "b": {}})
    run = project.start()
    until(lambda: "started #2" in project.progress())
    assert family(project) == [None]
    (project / "go").touch()
    project.finish(run)


def test_p6_a_task_taken_back_from_a_running_member_stops_it_first(project):
    project.program(FAMILY, {"slow": {}}, count=2)
    run = project.start()
    members = family(project)
    (project / "go").touch()
    Team.open("crew").member().release(1)
    until(lambda: project.notes("ran"))
    assert not alive(members)
    assert project.finish(run)["slow"]["attempts"] == 1


def test_a_dead_owners_task_can_be_claimed_and_the_lead_is_told(project):
    project.program(FAMILY, {"slow": {}})
    run = project.start()
    members = family(project)
    run.kill()
    run.wait()
    until(lambda: not alive(members))
    team = Team.open("crew")
    assert team.join("ada").claim().key == "slow"
    assert "worker is no longer running" in team.member("team-lead").peek()[0].text


def test_a_run_killed_again_and_again_does_every_task_after_its_blockers(project):
    keys = [f"t{number}" for number in range(60)]
    graph = {key: {"after": keys[max(n - 5, 0) : max(n - 3, 0)]} for n, key in enumerate(keys)}
    body = 'assert set(task["inputs"].values()) <= {"ok"}; time.sleep(0.05); print("ok")'
    project.program(body, graph, count=3)
    pauses = random.Random(1)
    for _ in range(8):
        with subprocess.Popen(["crewpost", "run", project.file], stdout=subprocess.DEVNULL) as run:
            time.sleep(pauses.uniform(0.15, 0.7))
            os.kill(run.pid, signal.SIGKILL)
        native.assert_valid()
    tasks = project.run()
    assert [(key, task["result"], task["attempts"]) for key, task in tasks.items()] == [
        (key, "ok", 1) for key in keys
    ]
    assert len(Team.open("crew").tasks.all()) == len(keys)
