"""What the vendors' own errors do to a run, on the real agent CLIs. None is a task's fault."""

import json
import time

import pytest

from crewpost import Team
from crewpost.model import stamps
from support import provider_errors as errors
from support.clock import SkippingClock
from support.model import Say, done, shell
from support.project import crewpost, crewpost_json, events, member_text, tasks_text, until

pytestmark = pytest.mark.agents

HOUR = 3600
ALLOW = '[policy]\nallow = ["run:*"]\n'


@pytest.fixture(params=["claude", "codex", "gemini"])
def vendor(request, monkeypatch):
    request.getfixturevalue(request.param)
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    return request.param


@pytest.fixture
def clock(tmp_path):
    return SkippingClock(tmp_path / "clock")


def member(name):
    return next(each for each in Team.open("crew").status()["members"] if each["name"] == name)


def waits_until(name, cause):
    shown = member(name)
    is_waiting = (shown["state"], shown["cause"]) == ("resting", cause)
    return stamps.seconds(shown["until"]) if is_waiting else None


def test_p16_a_usage_limit_costs_one_call_and_an_outage_of_hours_costs_no_attempt(
    project, model, vendor, clock, monkeypatch
):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv(*next(iter(errors.SUBSCRIPTION.items())))
    once = {"attempts": 1, "timeout": 60}
    project.write(ALLOW + member_text("ada", vendor) + tasks_text({"limited": once, "down": once}))
    reset, refused = int(clock.now() + 5 * HOUR), []

    def refuse(error):
        refused.append(clock.now())
        return error

    def limit(_):
        if clock.now() < reset:
            return refuse(errors.usage_limit(vendor, reset, clock.now()))
        return None

    def begin_outage():
        end = clock.now() + 2 * HOUR
        model.refusal_of = lambda _: clock.now() < end and refuse(errors.OUTAGE[vendor])
        return shell("touch before-the-outage")

    model.refusal_of = limit
    model.script("ada", *done("After the limit."), begin_outage, *done("After the outage."))
    run = project.start(program=clock.program)

    assert reset <= until(lambda: waits_until("ada", "usage_limit")) < reset + 60
    assert member("ada")["usage"]["turns"] == 0
    assert "Usage limit, waiting until 20" in crewpost("status").stdout
    for _ in range(10):
        clock.skip(HOUR / 2 - 5)
        time.sleep(0.05)
    assert (len(model.requests["ada"]), member("ada")["tasks"]) == (1, ["1"])
    clock.skip(reset + 20 - clock.now())
    until(lambda: waits_until("ada", "outage"))

    while run.poll() is None:
        clock.skip((waits_until("ada", "outage") or 0) - clock.now())
        time.sleep(0.02)
    tasks = project.finish(run)
    assert [task["result"] for task in tasks.values()] == ["After the limit.", "After the outage."]
    assert tasks.summary["members"][0]["usage"]["turns"] == 2
    assert [model.heard("ada").count(f"Do {key}\n") for key in tasks] == [1, 1]
    assert "before-the-outage" in model.heard("ada")
    assert [event["cause"] for event in events("member_held_up")] == ["usage_limit", "outage"]
    # Pauses of up to five minutes, each shortened by up to a half.
    assert 2 * HOUR / 300 < len(refused) - 1 < 2 * HOUR / 150 + 10


def test_p16_a_full_conversation_is_replaced_and_a_task_that_is_too_big_fails_alone(
    project, model, vendor
):
    tasks = {"long": {}, "huge": {"description": "HUGE-TEXT"}, "small": {}}
    once = {key: fields | {"attempts": 1} for key, fields in tasks.items()}
    project.write(ALLOW + member_text("ada", vendor) + tasks_text(once))

    def refusal_of(request):
        text = json.dumps(request)
        if "LOG-42" in text or "HUGE-TEXT" in text:
            return errors.TOO_LONG[vendor]
        return Say("A summary.") if "<summary>" in text else None  # Claude Code tries to compact.

    model.refusal_of = refusal_of
    model.script("ada", shell("echo LOG-$((6 * 7))"), *done("In a new conversation."))
    model.script("ada", Say("ok"), *done("Small."))
    tasks = project.run(status=1)
    assert [(task["outcome"], task["result"]) for task in tasks.values()] == [
        ("completed", "In a new conversation."),
        ("failed", None),
        ("completed", "Small."),
    ]
    heard = (model.heard("ada", number) for number in range(len(model.requests["ada"])))
    told_anew = next(text for text in heard if "<task-steps>" in text)
    assert ("Do long" in told_anew, "echo LOG-$((6 * 7))" in told_anew) == (True, True)


def test_p16_no_credit_a_bad_key_or_an_unknown_model_stops_the_member_and_fails_no_task(
    project, model, vendor
):
    cases = {
        "no_credit": (errors.NO_CREDIT, "Add credit"),
        "login": (errors.BAD_KEY, "not logged in"),
        "unknown_model": (errors.UNKNOWN_MODEL, "Correct `model`"),
    }
    members = "".join(member_text(cause, vendor) for cause in cases)
    project.write(members + tasks_text({"a": {"attempts": 1}}))
    for cause, (error, _) in cases.items():
        model.script(cause, *[error[vendor]] * 20)
    tasks = project.run(status=1)
    assert (tasks["a"]["outcome"], tasks["a"]["attempts"]) == ("blocked", 0)
    for cause, (_, remedy) in cases.items():
        shown = member(cause)
        assert (shown["state"], shown["cause"], remedy in shown["detail"]) == (
            "failed",
            cause,
            True,
        )
    last_run = crewpost_json("status")["last_run"]
    assert (last_run["cause"], last_run["reason"]) == ("no_credit", tasks.summary["stopped"])


@pytest.mark.thorough
def test_p16_a_call_that_only_chooses_geminis_model_does_not_end_an_outage(project, gemini):
    def outage(_):
        return len(gemini.requests["ada"]) < 3 and errors.OUTAGE["gemini"]

    gemini.refusal_of = outage
    project.write(member_text("ada", "gemini", model="auto") + tasks_text({"a": {"attempts": 1}}))
    gemini.script("ada", *done("Done."))
    assert project.run()["a"]["result"] == "Done."
    assert gemini.heard("ada").count("Do a\n") == 1


def test_members_of_one_account_wait_together_until_the_user_has_one_try_again(project, codex):
    project.write(member_text("m", "codex", count=2) + tasks_text({"a": {"for": "m-1"}}))
    limit = errors.usage_limit("codex", time.time() + 96 * HOUR, time.time())
    codex.refusal_of = lambda _: limit
    codex.script("m-1", *done("First."))
    codex.script("m-2", *done("Second."))
    run = project.start()
    until(lambda: waits_until("m-1", "usage_limit"))
    crewpost("tasks", "add", "Do b", "--for", "m-2")
    assert until(lambda: waits_until("m-2", "usage_limit")) > time.time() + 95 * HOUR
    assert [len(codex.requests[name]) for name in ("m-1", "m-2")] == [1, 0]

    codex.refusal_of = lambda _: None
    crewpost("send", "m-1", "I have bought more.", "--interrupt")
    assert [task["result"] for task in project.finish(run).values()] == ["First.", "Second."]
    assert "I have bought more." in codex.heard("m-1")


def test_p16_codex_waits_for_the_network_neither_on_the_tasks_time_nor_without_end(
    project, codex, clock
):
    codex.shutdown()
    codex.server_close()
    project.write(member_text("ada", "codex") + tasks_text({"a": {"attempts": 1, "timeout": 2}}))
    run = project.start(program=clock.program)
    until(lambda: (member("ada")["state"], member("ada")["cause"]) == ("busy", "outage"))
    time.sleep(2)
    clock.skip(301)
    until(lambda: "resting" in [event["state"] for event in events("member_state")])
    crewpost("stop", "--grace", 0)
    assert project.finish(run, status=1)["a"]["attempts"] == 0
