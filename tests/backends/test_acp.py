"""What is particular to agents that crewpost knows nothing about."""

import pytest

from support.model import done, shell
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
