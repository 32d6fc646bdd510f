"""The log for monitoring systems, and for a terminal that follows it."""

import json
import subprocess

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from support.model import Tokens, done, shell, team_tool
from support.project import PROGRAM, crewpost, member_text, requests, tasks_text, until


@pytest.fixture
def finished_run(project, acp):
    project.write(member_text("ada", "acp") + tasks_text({"a": {"subject": "SECRET subject"}}))
    acp.script("ada", shell("touch SECRET"), team_tool("send", to="human", text="SECRET mail"))
    acp.script("ada", *done("SECRET result"))
    run = project.start()
    crewpost("deny", until(requests)[0].id, "--reason", "SECRET reason")
    project.finish(run)


@pytest.mark.usefixtures("finished_run")
def test_p12_every_event_is_a_json_line_without_its_words_unless_asked():
    plain, logged = crewpost("telemetry").stdout, crewpost("log", "--json").stdout
    types = [[json.loads(line)["type"] for line in text.splitlines()] for text in (plain, logged)]
    assert (types[0], "SECRET" in plain) == (types[1], False)
    assert crewpost("telemetry", "--bodies").stdout == logged


@pytest.mark.usefixtures("finished_run")
def test_spans_and_metrics_reach_an_otlp_receiver(receiver):
    crewpost("telemetry", "--otlp")
    [traces] = receiver["/v1/traces"]
    spans = {span.name: span for span in traces.resource_spans[0].scope_spans[0].spans}
    task, turn, wait = (spans[f"crewpost.{kind}"] for kind in ("task", "turn", "request"))
    assert turn.parent_span_id == wait.parent_span_id == task.span_id
    assert task.start_time_unix_nano < wait.start_time_unix_nano < task.end_time_unix_nano
    metrics = {
        m.name: m for m in receiver["/v1/metrics"][-1].resource_metrics[0].scope_metrics[0].metrics
    }
    assert metrics["crewpost.request.duration"].histogram.data_points[0].count == 1
    assert sum(point.as_int for point in metrics["crewpost.tokens"].sum.data_points) == 4 * 127
    assert sum(point.as_int for point in metrics["crewpost.queue.depth"].gauge.data_points) == 3
    assert "SECRET" not in str(receiver)


@pytest.mark.agents
def test_models_tools_and_usage_have_the_gen_ai_attributes(project, claude, receiver):
    claude.tokens_of = lambda _: Tokens(input=500, output=20, cached=400)
    project.write(member_text("ada", "claude", model="claude-sonnet-4-6") + tasks_text({"a": {}}))
    claude.script("ada", *done("SECRET result"))
    project.run()
    crewpost("telemetry", "--otlp")
    spans = {s.name: s for s in receiver["/v1/traces"][0].resource_spans[0].scope_spans[0].spans}
    turn, chat = spans["crewpost.turn"], spans["chat claude-sonnet-4-6"]
    tool = spans["execute_tool mcp__crewpost__finish_task"]
    assert chat.parent_span_id == tool.parent_span_id == turn.span_id
    assert chat.trace_id == tool.trace_id == spans["crewpost.task"].trace_id
    assert attributes_of(chat) == {
        conventions.GEN_AI_OPERATION_NAME: "chat",
        conventions.GEN_AI_AGENT_NAME: "ada",
        conventions.GEN_AI_PROVIDER_NAME: "anthropic",
        conventions.GEN_AI_REQUEST_MODEL: "claude-sonnet-4-6",
        conventions.GEN_AI_USAGE_INPUT_TOKENS: 500,
        conventions.GEN_AI_USAGE_OUTPUT_TOKENS: 20,
        conventions.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 400,
    }
    assert attributes_of(turn)[conventions.GEN_AI_USAGE_INPUT_TOKENS] == 1_000
    assert attributes_of(tool)[conventions.GEN_AI_TOOL_NAME] == "mcp__crewpost__finish_task"
    metrics = receiver["/v1/metrics"][-1].resource_metrics[0].scope_metrics[0].metrics
    [tokens] = [metric for metric in metrics if metric.name == "gen_ai.client.token.usage"]
    assert [(point.count, point.sum) for point in tokens.histogram.data_points] == [
        (2, 1_000),
        (2, 40),
    ]
    assert "SECRET" not in str(receiver)


def attributes_of(span):
    return {each.key: each.value.string_value or each.value.int_value for each in span.attributes}


def test_log_follows_with_filters_and_status_watches(team, ada, bo):
    commands = ["log", "--follow", "--type", "message", "--member", "bo"], ["status", "--watch"]
    log, status = (subprocess.Popen([*PROGRAM, *words, "--json"], stdout=-1) for words in commands)
    try:
        assert json.loads(status.stdout.readline())["unread"] == {}
        ada.send_many([("team-lead", "Not for bo."), ("bo", "For bo.")])
        assert json.loads(log.stdout.readline())["text"] == "For bo."
        assert json.loads(status.stdout.readline())["unread"]
    finally:
        for process in (log, status):
            process.kill()
            process.communicate()
