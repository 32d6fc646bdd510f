"""A remote that cannot be reached freezes nothing, and costs no attempt."""

import signal

from crewpost import Team
from support.crew import before_git, waiting_for
from support.project import PROGRAM, crewpost, events, until

# The half minute for which a failed transfer is tried again passes in a moment.
HURRIED = """
import sys, crewpost.cli.main, crewpost.vcs.remote as remote
remote._RETRY_PAUSES, remote._SECONDS_WHILE_STOPPING = (0.02, 0.02), 1
sys.exit(crewpost.cli.main.main(sys.argv[1:]))
"""
HURRIED_PROGRAM = [PROGRAM[0], "-c", HURRIED]


def add_remote(repository, home):
    repository.git("init", "--quiet", "--bare", home / "origin.git")
    repository.git("remote", "add", "origin", home / "origin.git")


def test_p16_a_transfer_that_hangs_does_not_stop_the_heartbeat(project, repository, crew, home):
    add_remote(repository, home)
    crew.write({"a": "touch made ~/down"}, remote="origin")
    before_git('*" fetch "*', f"if test -e ~/down; then touch ~/hangs; {waiting_for('up')}; fi")
    run = project.start()
    until((home / "hangs").exists)
    hosts = Team.open("crew").hosts
    hung_at = hosts.heartbeat(hosts.here).at
    until(lambda: hosts.heartbeat(hosts.here).at > hung_at + 1)
    assert "(running)" in crewpost("status").stdout
    (home / "up").touch()
    assert project.finish(run)["a"]["attempts"] == 1


def test_p16_a_remote_that_comes_back_costs_nothing(project, repository, crew, home):
    add_remote(repository, home)
    crew.write({"a": "touch made ~/down"}, remote="origin")
    before_git('*" push "*', "if rm ~/down; then echo Connection refused >&2; exit 128; fi")
    assert (project.run()["a"]["attempts"], crew.turns()) == (1, ["a"])
    repository.folder = home / "origin.git"
    assert repository.show("made") == ""


def test_p16_a_run_waits_for_a_remote_that_stays_down_and_says_so(project, repository, crew, home):
    add_remote(repository, home)
    goes_down = "mv ~/origin.git ~/away.git"
    check = f"test -e ~/checked || {{ touch ~/checked; {goes_down}; }}"
    crew.write({"a": f"touch made; {goes_down}"}, remote="origin", check=check)
    before_git('*" ls-remote "*', "echo >> ~/probes")
    run = project.start(program=HURRIED_PROGRAM)
    # The first outage meets the hand-in, and the second meets the merge.
    for outage in (1, 2):
        until(lambda outage=outage: len(crew.lines("probes")) >= 8 * outage)
        until(lambda: "Paused. The remote origin cannot be reached." in crewpost("status").stdout)
        (home / "away.git").rename(home / "origin.git")
        until(lambda outage=outage: project.progress().count("origin is back") == outage)
    assert (project.finish(run)["a"]["attempts"], crew.turns()) == (1, ["a"])
    assert project.progress().count("cannot be reached") == 2
    repository.folder = home / "origin.git"
    assert repository.show("made") == ""


def test_a_remote_that_is_up_and_refuses_the_push_stops_the_run(project, repository, crew, home):
    add_remote(repository, home)
    crew.write({"a": "touch made ~/refuses"}, remote="origin")
    before_git('*" push "*', "if test -e ~/refuses; then echo No write access >&2; exit 128; fi")
    tasks = project.finish(project.start(program=HURRIED_PROGRAM), status=1)
    assert ("No write access" in tasks.summary["stopped"], tasks["a"]["attempts"]) == (True, 0)


def test_ctrl_c_ends_a_run_whose_transfer_hangs_and_the_work_is_kept(
    project, repository, crew, home
):
    add_remote(repository, home)
    crew.write({"a": "touch made; test -e ~/hangs || touch ~/down"}, remote="origin")
    before_git('*" fetch "*', f"if test -e ~/down; then echo >> ~/hangs; {waiting_for('up')}; fi")
    run = project.start(program=HURRIED_PROGRAM)
    until((home / "hangs").exists)
    run.send_signal(signal.SIGINT)
    tasks = project.finish(run, status=1)
    [branch] = tasks.summary["git"]["unmerged"]
    assert repository.git("ls-tree", "--name-only", branch, "made") == "made"
    assert (len(crew.lines("hangs")), events("task_failed")) == (1, [])
