"""What the user sees of a member that waits for its provider, and of a run that has stopped."""

import time

from crewpost import Team
from crewpost.model import stamps
from support.clock import SkippingClock
from support.model import Refuse, done
from support.project import crewpost, crewpost_json, member_text, state_of, tasks_text, until

ONE_TASK = tasks_text({"a": {"attempts": 1}})
ADA = member_text("ada", "acp") + ONE_TASK


def test_an_outage_is_told_once_and_ends_the_member_only_after_a_day(
    project, acp, tmp_path, monkeypatch
):
    told, clock = tmp_path / "told", SkippingClock(tmp_path / "clock")
    monkeypatch.setenv("CREWPOST_NOTIFY", f"cat >> {told}")
    acp.refusal_of = lambda _: Refuse(503)
    project.write(ADA)
    began, run = clock.now(), project.start(program=clock.program)
    while run.poll() is None:
        ada = Team.open("crew").status()["members"][0]
        if ada["until"] and stamps.seconds(ada["until"]) > clock.now():
            clock.skip(2 * 3600)
        time.sleep(0.02)
    assert project.finish(run, status=1)["a"]["attempts"] == 0
    assert clock.now() - began > 24 * 3600
    assert crewpost_json("status")["last_run"]["cause"] == "outage"
    until(lambda: "The run ended. The model could not be used for a day." in told.read_text())
    assert told.read_text().count("ada: Provider outage, waiting until 20") == 1


def test_a_run_stops_at_once_while_its_member_waits_and_status_says_why_it_stopped(project, acp):
    acp.refusal_of = lambda _: Refuse(429)
    project.write(ADA)
    run = project.start()
    until(lambda: state_of("ada") == "resting")
    assert crewpost_json("status")["last_run"] is None
    crewpost("stop", "--grace", 600)
    project.finish(run, status=1)
    assert "The last run stopped early. Stopped by human." in crewpost("status").stdout

    run = project.start()
    run.kill()
    run.wait()
    assert crewpost_json("status")["last_run"]["cause"] == "killed"

    acp.refusal_of = lambda _: None
    acp.script("ada", *done("Done."))
    project.run()
    assert crewpost_json("status")["last_run"]["cause"] is None


def test_a_member_with_another_model_takes_over_but_one_with_the_same_does_not(project, acp):
    other = member_text("cy", "acp", command=["acp-agent", "--other-login"])
    project.write(member_text("ada", "acp") + member_text("bo", "acp") + other)
    acp.script("ada", *[Refuse(429)] * 9)
    acp.script("cy", *done("Taken over."))
    project.start("--stay")
    until(lambda: all(state_of(name) == "idle" for name in ("ada", "bo", "cy")))
    crewpost("tasks", "add", "Do it")
    until(lambda: Team.open("crew").tasks.get("1").completed)
    assert [len(acp.requests[name]) for name in ("ada", "bo", "cy")] == [1, 0, 2]
