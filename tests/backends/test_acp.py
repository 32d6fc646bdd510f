"""What is particular to agents that crewpost knows nothing about."""

import pytest

from crewpost.backends.acp.failures import failure_of
from crewpost.backends.acp.usage import usage_of
from crewpost.backends.base import LoginMissing, NoCredit, Outage, RateLimited, UnknownModel
from crewpost.backends.transport.rpc import RpcError
from support.model import done, shell, team_tool
from support.project import crewpost, events, member_text, tasks_text

ONCE = tasks_text({"a": {"attempts": 1}})
DENY = '[policy]\ndeny = ["run:true"]\n'


def test_a_malformed_line_and_an_unknown_event_are_logged_and_the_run_goes_on(project, acp):
    project.write(member_text("ada", "acp") + ONCE)
    acp.script("ada", *done("Done."))
    project.run()
    assert [event["line"] for event in events("line_ignored")] == ["not JSON"]
    assert [event["kind"] for event in events("event_unknown")] == ["a_kind_from_the_future"]


@pytest.mark.parametrize(("head", "keys"), [(DENY, {}), ("", {"plan": True})])
def test_rules_that_might_not_hold_refuse_the_start(project, acp, head, keys):
    project.write(head + member_text("ada", "acp", always_asks=False, **keys))
    assert "always_asks = true" in crewpost("run", project.file, status=1).stderr


def test_an_agent_that_breaks_its_word_to_ask_is_stopped(project, acp):
    project.write(DENY + member_text("ada", "acp", command=["acp-agent", "--rogue"]) + ONCE)
    acp.script("ada", shell("true"), *done("Done."))
    assert "without asking" in project.run(status=1)["a"]["reason"]


def test_a_denial_that_cancels_the_agents_turn_is_followed_by_its_reason(project, acp):
    project.write(DENY + member_text("ada", "acp", command=["acp-agent", "--touchy"]) + ONCE)
    acp.script("ada", shell("true"), *done("Done."))
    assert project.run()["a"]["result"] == "Done."
    assert "'run:true' denies this" in acp.heard("ada", 1)
    assert (len(events("turn_started")), events("turn_interrupted")) == (1, [])


def test_p18_an_agent_that_tells_no_usage_during_a_turn_is_stopped_under_a_cap(project, acp):
    project.write(member_text("ada", "acp", command=["acp-agent", "--mute"]) + ONCE)
    acp.script("ada", *[team_tool("roster")] * 9)
    tasks = project.run("--max-tokens", 1_000_000, status=1)
    assert "does not report its tokens during a turn" in tasks.summary["stopped"]
    assert (acp.call_count(), tasks["a"]["attempts"]) == (2, 0)


@pytest.mark.parametrize(
    "counts",
    [
        {"inputTokens": 1_100, "outputTokens": 70, "totalTokens": 1_170},
        {"inputTokens": 100, "outputTokens": 70, "totalTokens": 1_170},
        {"inputTokens": 100, "outputTokens": 50, "thoughtTokens": 20, "totalTokens": 1_170},
        {"inputTokens": 1_100, "outputTokens": 50, "thoughtTokens": 20, "totalTokens": 1_170},
        {"inputTokens": 1_100, "outputTokens": 70, "thoughtTokens": 20, "totalTokens": 1_170},
        {"inputTokens": 100, "outputTokens": 70},
    ],
)
def test_cached_tokens_and_thoughts_count_once_however_an_agent_adds_them_up(counts):
    used = usage_of(counts | {"cachedReadTokens": 1_000})
    assert (used.input_tokens, used.output_tokens, used.cache_read_tokens) == (1_100, 70, 1_000)


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        ({"code": -32000}, LoginMissing),
        ({"code": -32003, "data": {"resetsAt": "2027-01-01T00:00:00.000Z"}}, RateLimited),
        ({"code": -32004}, Outage),
        ({"code": -32603, "data": {"errorKind": "billing_error"}}, NoCredit),
        ({"code": 429, "message": "You exceeded your current quota."}, NoCredit),
        (
            {"code": 429, "message": "You exceeded your current quota. Please retry in 9s."},
            RateLimited,
        ),
        ({"code": -32603, "data": {"details": "500 The server had an error."}}, Outage),
        ({"code": -32603, "data": {"details": "Connection error."}}, Outage),
        ({"code": -32603, "data": {"details": "404 The model does not exist."}}, UnknownModel),
        ({"code": -32603, "data": {"details": "400 More than 500 images."}}, RpcError),
        ({"code": "odd", "data": "odd"}, RpcError),
    ],
)
def test_an_agents_error_is_sorted_by_its_cause(error, failure):
    found = failure_of(RpcError({"message": "Internal error", **error}), "Log in.")
    assert type(found) is failure
    assert error["code"] != -32003 or found.until == 1_798_761_600


def test_a_model_is_refused_for_an_agent_that_offers_no_choice(project, acp):
    project.write(member_text("ada", "acp", model="large") + ONCE)
    assert "Remove `model`" in project.run(status=1).summary["members"][0]["detail"]


def test_an_agent_of_another_protocol_version_is_refused(project):
    agent = """read line; echo '{"id": 1, "result": {"protocolVersion": 2}}'; read line"""
    project.write(member_text("ada", "acp", command=["sh", "-c", agent]) + ONCE)
    assert "speaks version 2" in project.run(status=1).summary["members"][0]["detail"]


def test_an_answer_of_the_wrong_shape_fails_that_member_and_not_the_run(project):
    agent = """read line; echo '{"id": 1, "result": {"agentCapabilities": [1]}}'; read line"""
    project.write(member_text("ada", "acp", command=["sh", "-c", agent]) + ONCE)
    assert "could not be read" in project.run(status=1).summary["members"][0]["detail"]


def test_a_third_partys_backend_plugs_in_by_entry_point(project, acp, home, monkeypatch):
    (home / "theirs.py").write_text(
        "from crewpost.backends.acp import AcpBackend\n"
        "class Theirs(AcpBackend):\n"
        "    program = classmethod(lambda cls, settings: ['acp-agent'])\n"
    )
    (record := home / "theirs-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[crewpost.backends]\ntheirs = theirs:Theirs\n")
    monkeypatch.setenv("PYTHONPATH", str(home))
    project.write(member_text("ada", "theirs") + ONCE)
    acp.script("ada", *done("Plugged in."))
    assert project.run()["a"]["result"] == "Plugged in."
