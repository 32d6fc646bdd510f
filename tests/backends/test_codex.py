"""Codex as it is shipped: its real models, most of which call their tools from JavaScript."""

import json
import os
import subprocess
import time

import pytest

from support.model import Call, Say, Script, done, shell, tools_of, write
from support.project import (
    crewpost,
    crewpost_json,
    events,
    member_text,
    requests,
    state_of,
    tasks_text,
    until,
)

pytestmark = pytest.mark.agents

ONCE = tasks_text({"a": {"attempts": 1}})
RULES = '[policy]\nallow = ["edit", "run:touch yes"]\ndeny = ["run:touch no"]\ntimeout = 1\n'
IMPATIENT = Script(
    '// @exec: {"yield_time_ms": 100}\ntext(await tools.exec_command({cmd: "touch slow"}))'
)


def calls_and_results():
    [attempt] = crewpost_json("tasks", "show", "a")["history"]
    results = {step["call"]: step for step in attempt["steps"] if step["type"] == "tool_returned"}
    calls = [step for step in attempt["steps"] if step["type"] == "tool_called"]
    return [(call["tool"], results[call["call"]]["failed"]) for call in calls]


def work_by_the_rules(project, codex, name, *flags):
    project.write(RULES + member_text("ada", "codex", model=name) + ONCE)
    codex.script("ada", shell("touch yes"), shell("touch no"), write("made", "hi"), *done("Done."))
    assert project.run(*flags)["a"]["result"] == "Done."
    assert sorted(os.listdir(project.folder)) == ["made", "team.toml", "yes"]
    assert codex.requests["ada"][-1]["model"] == name
    assert events("request_opened") == []


def test_the_one_model_without_scripts_works_by_the_rules(project, codex):
    work_by_the_rules(project, codex, "gpt-5.5")
    assert "exec" not in tools_of(codex.requests["ada"][0])


@pytest.mark.thorough
def test_every_model_that_codex_lists_works_by_the_rules(project, codex):
    bundled = json.loads(subprocess.check_output(["codex", "debug", "models", "--bundled"]))
    names = [model["slug"] for model in bundled["models"] if model["visibility"] == "list"]
    assert len(names) > 10
    for name in names:
        work_by_the_rules(project, codex, name, "--fresh")
        (project / "made").unlink()
        (project / "yes").unlink()


def test_codexs_own_tools_need_no_request_and_every_call_is_a_step(project, codex):
    project.write(RULES + member_text("ada", "codex") + ONCE)
    codex.script(
        "ada",
        Call("clock.sleep", {"duration_ms": 10}),
        Call("clock.curr_time", {}),
        Call("send_message_to_user_async", {"message": "Halfway."}),
        Call("request_user_input_async", {"questions": [{"title": "Which one?"}]}),
        shell("touch no"),
        Call("apply_patch", "*** Begin Patch\n*** Delete File: absent\n*** End Patch"),
        *done("Done."),
    )
    assert project.run()["a"]["result"] == "Done."
    assert events("request_opened") == []
    assert "call ask_lead" in codex.heard("ada", 4)
    assert "finish_task(args" in tools_of(codex.requests["ada"][0])["exec"]["description"]
    assert calls_and_results() == [
        ("clocksleep", False),
        ("clockcurr_time", False),
        ("send_message_to_user_async", False),
        ("request_user_input_async", False),
        ("Bash", True),
        ("apply_patch", True),
        ("mcp__crewpost__finish_task", False),
    ]


@pytest.mark.parametrize("seconds", [2, pytest.param(150, marks=pytest.mark.thorough)])
def test_a_script_waits_for_a_slow_answer(project, codex, home, seconds):
    if seconds < 30:
        # This stands in for Codex's own 30 s, which crewpost overrides in the same way.
        settings = home / ".codex/config.toml"
        impatient = "features.code_mode.default_exec_yield_time_ms = 200\n"
        settings.write_text(impatient + settings.read_text())
    project.write(member_text("ada", "codex") + ONCE)
    codex.script("ada", shell("touch slow"), *done("Done."))
    run = project.start()
    [request] = until(requests)
    time.sleep(seconds)
    assert len(codex.requests["ada"]) == 1
    crewpost("approve", request.id)
    project.finish(run)
    assert (project / "slow").exists()


def test_a_request_outlives_a_turn_that_the_model_ends_early(project, codex):
    project.write(member_text("ada", "codex") + ONCE)
    codex.script("ada", IMPATIENT, Say("I am waiting."), Call("wait", {"cell_id": "1"}))
    codex.script("ada", IMPATIENT, Say("I am waiting again."), *done("Done."))
    run = project.start()
    [request] = until(requests)
    until(lambda: events("member_said"))
    assert (requests(), state_of("ada")) == ([request], "waiting")
    crewpost("approve", request.id, "--note", "Only this once.")
    until(lambda: len(events("member_said")) == 2 and requests())
    assert (project / "slow").exists()
    assert "Only this once." in codex.heard("ada", 2)
    crewpost("send", "ada", "Leave it.", "--interrupt")
    assert project.finish(run)["a"]["result"] == "Done."
    assert [event["outcome"] for event in events("request_ended")] == ["allowed", "withdrawn"]
