"""Caps on the real agent CLIs: each model call is counted, priced, and held against the cap."""

import json
import threading

import pytest

from support.model import Call, Refuse, Say, Together, Tokens, done, shell
from support.project import (
    crewpost,
    crewpost_json,
    events,
    member_text,
    process_of,
    requests,
    tasks_text,
    until,
)

pytestmark = pytest.mark.agents

CALL = Tokens(input=60_000, output=2_000, cached=50_000, thoughts=500)
CALL_TOKENS = CALL.input + CALL.output
# Each vendor's published dollars for a million tokens: new, cached and written.
MODELS = {
    "claude": ("claude-sonnet-4-6", 3, 0.3, 15),
    "codex": ("gpt-5.5", 5, 0.5, 30),
    "gemini": ("gemini-3.1-pro-preview", 2, 0.2, 12),
}
ONCE = tasks_text({"a": {"attempts": 1}})
ALLOW = '[policy]\nask = true\nallow = ["run:touch *"]\n'


@pytest.fixture(params=list(MODELS))
def vendor(request):
    request.getfixturevalue(request.param).tokens_of = lambda _: CALL
    return request.param


def cost_of_a_call(vendor):
    _, new, cached, written = MODELS[vendor]
    return (10_000 * new + 50_000 * cached + 2_000 * written) / 1e6


def assert_counted(calls, vendor):
    used = crewpost_json("status")["usage"]
    counts = used["input_tokens"], used["output_tokens"], used["cached_tokens"]
    assert counts == (calls * CALL.input, calls * CALL.output, calls * CALL.cached)
    assert used["cost_usd"] == pytest.approx(calls * cost_of_a_call(vendor))
    return used


def touches(count):
    return [shell(f"touch {number}") for number in range(count)]


def test_p18_a_cap_holds_to_one_call_in_mid_turn_and_across_a_kill(
    project, repository, model, vendor
):
    ada = member_text("ada", vendor, model=MODELS[vendor][0], workspace="worktree")
    project.write(ALLOW + ada + ONCE)
    model.script("ada", shell("touch first"), shell("mkdir asked"), *touches(3), *done("Done."))
    cap = ["--max-cost", str(4.5 * cost_of_a_call(vendor))]

    run = project.start(*cap)
    until(requests)
    assert_counted(2, vendor)
    [shown] = [each for each in crewpost_json("status")["members"] if each["name"] == "ada"]
    assert shown["confinement"] == "sandbox"
    # An agent outlives the run by a moment, in which no real model would answer.
    agent, gone = process_of("ada"), threading.Event()
    model.refusal_of = lambda _: gone.wait(60) and Refuse(500)
    run.kill()
    until(lambda: not agent.alive)
    gone.set()
    model.refusal_of = lambda _: None
    unanswered = len(model.requests["ada"]) - 2
    assert unanswered <= 1

    tasks = project.run(*cap, status=1)
    assert len(model.requests["ada"]) == 5 + unanswered
    assert_counted(5, vendor)
    assert (tasks["a"]["outcome"], tasks["a"]["attempts"]) == ("blocked", 0)
    assert "reached its limit of $" in tasks.summary["stopped"]

    # The last call passes this cap too, but its answer is the end of the task.
    task = project.run("--max-tokens", int(6.5 * CALL_TOKENS))["a"]
    assert (task["result"], task["attempts"]) == ("Done.", 1)
    assert (repository.show("first"), repository.show("0")) == ("", "")
    assert task["usage"]["input_tokens"] == assert_counted(7, vendor)["input_tokens"]
    assert vendor == "claude" or "(estimated)" in crewpost("status").stdout


@pytest.mark.thorough
def test_p18_members_at_work_together_pass_the_cap_by_one_call_each(project, model, vendor):
    project.write(
        ALLOW + member_text("m", vendor, count=3) + tasks_text({key: {} for key in "abc"})
    )
    for number in (1, 2, 3):
        model.script(f"m-{number}", *touches(30))
    project.run("--max-tokens", 12 * CALL_TOKENS, status=1)
    assert 12 <= sum(map(len, model.requests.values())) <= 12 + 2


def test_p18_claude_codes_own_cost_holds_a_subagent_and_a_model_without_a_price(project, claude):
    claude.tokens_of = lambda _: CALL
    project.write(ALLOW + member_text("ada", "claude", model="my-own-model") + ONCE)
    helper = {"description": "Help", "prompt": "You are helper, a member of nothing."}
    claude.script("ada", Call("Agent", helper), Say("Too dear."))
    claude.script("helper", *touches(30))
    project.run("--max-cost", 0.5, status=1)
    calls = sum(map(len, claude.requests.values()))
    used = crewpost_json("status")["usage"]
    assert (used["output_tokens"], used["unpriced_tokens"]) == (calls * CALL.output, 0)
    assert 0.5 <= used["cost_usd"] < 0.5 + used["cost_usd"] / calls


@pytest.mark.parametrize(
    "agent", ["claude", pytest.param("claude-agent-acp", marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("calls_of_each", [1, pytest.param(9, marks=pytest.mark.thorough)])
def test_p18_subagents_that_start_together_pass_the_cap_by_one_call(
    project, install, agent, calls_of_each
):
    model = install(agent)
    model.tokens_of = lambda _: CALL
    project.write(ALLOW + member_text("ada", agent) + ONCE)
    helpers = []
    for number in range(6):
        prompt = f"You are helper-{number}, a member of nothing."
        helpers.append(Call("Agent", {"description": "Help", "prompt": prompt}))
        model.script(f"helper-{number}", *touches(calls_of_each - 1), Say("Helped."))
    model.script("ada", Together(helpers), *touches(9))
    project.run("--max-tokens", int(2.5 * CALL_TOKENS), status=1)
    used = crewpost_json("status")["usage"]
    assert (model.call_count(), used["output_tokens"]) == (3, 3 * CALL.output)


def test_p18_the_calls_that_gemini_makes_for_itself_are_counted(project, gemini, monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", "--no-warnings")
    gemini.tokens_of = lambda _: CALL
    rating = {"complexity_reasoning": "Easy.", "complexity_score": 9}
    gemini.side_answer_of = lambda _: Say(json.dumps(rating))
    rules = '[policy]\nallow = ["run:*", "tool:google_web_search"]\n'
    project.write(rules + member_text("ada", "gemini", model="auto") + ONCE)
    search = Call("google_web_search", {"query": "crews"})
    gemini.script("ada", search, shell("env > variables"), *done("Done."))
    used = project.run("--max-cost", 50)["a"]["usage"]
    assert gemini.call_count() == len(gemini.requests["ada"]) + 2  # One chose the model.
    assert used["input_tokens"] == gemini.call_count() * CALL.input
    assert "\nNODE_OPTIONS=--no-warnings\n" in (project / "variables").read_text()


@pytest.mark.parametrize("agent", ["gemini", pytest.param("qwen", marks=pytest.mark.thorough)])
def test_p18_an_agent_that_loses_the_counting_script_starts_only_without_a_cap(
    project, install, agent
):
    model = install(agent)
    model.tokens_of = lambda _: CALL
    model.script("ada", *done("Done."))
    wrapped = ["env", "-u", "NODE_OPTIONS", agent]
    project.write(member_text("ada", agent, command=wrapped, sandbox=False) + ONCE)
    summary = project.run("--max-tokens", 100 * CALL_TOKENS, status=1).summary
    assert ("NODE_OPTIONS" in summary["stopped"], model.call_count()) == (True, 0)

    assert project.run()["a"]["usage"]["input_tokens"] == 2 * CALL.input
    assert len(events("model_called")) == 2


def test_a_model_without_a_price_starts_under_a_cap_on_cost_only_with_a_stated_price(
    project, codex
):
    codex.tokens_of = lambda _: CALL
    codex.script("ada", *done("Done."))
    ada = "[limits]\ncost = 5\nturns = 100\n" + member_text("ada", "codex", model="scripted")
    project.write(ada + ONCE)
    stopped = project.run(status=1).summary["stopped"]
    assert ("'scripted' has no known price" in stopped, codex.everything()) == (True, "")

    project.write(ada + "price = {input = 2, cached_input = 1, output = 10}\n" + ONCE)
    used = project.run()["a"]["usage"]
    assert (used["cost_usd"], used["cost_is_estimate"]) == (pytest.approx(2 * 0.09), True)
