"""On a fresh run of the real Claude Code, the observer ends where the files do."""

import subprocess

import pytest

from crewpost import Team
from support import agents, native
from support.model import Call, Say
from support.project import crewpost_json, until
from support.terminal import Terminal

pytestmark = pytest.mark.agents

PROMPT = "You are team-lead, a member."
BOARD = [
    *(Call("TaskCreate", {"subject": name, "description": "So."}) for name in ("A", "B", "C", "D")),
    Call("TaskUpdate", {"taskId": "2", "addBlockedBy": ["1", "3"], "subject": "Renamed"}),
    Call("TaskUpdate", {"taskId": "3", "status": "deleted"}),
    Call("TaskUpdate", {"taskId": "99", "status": "completed"}),
    Call("TaskUpdate", {"taskId": "1", "status": "in_progress", "owner": "ada"}),
    Call("TaskUpdate", {"taskId": "4", "status": "completed", "owner": "ada"}),
]


@pytest.fixture
def install(model, tmp_path, monkeypatch):
    def install_version(version):
        variables = agents.set_up(version, tmp_path / "bin", model.url)
        for flag in ("EXPERIMENTAL_AGENT_TEAMS", "ENABLE_TODO_TOOLS", "ENABLE_TASKS"):
            variables[f"CLAUDE_CODE_{flag}"] = "1"
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return install_version


def assert_equal_to_the_files(path):
    seen, team = crewpost_json("observe", path, "--final"), Team.open()
    keys = ("id", "subject", "description", "status", "owner", "blockedBy", "blocks")
    assert [{key: task[key] for key in keys} for task in seen["tasks"]] == [
        {key: task.to_json()[key] for key in keys} for task in team.tasks.all()
    ]
    assert len(seen["tasks"]) == 3
    assert {"team-lead", *(member["name"] for member in seen["members"])} == set(
        team.roster.members
    )
    return seen, team


@pytest.mark.parametrize("version", ["claude-2.1.37", "claude"])
def test_a_transcript(project, model, install, version):
    install(version)
    helper = {"description": "Help", "prompt": "You are ada, a member.", "name": "ada"}
    if version == "claude":
        model.script("team-lead", *BOARD, Call("Agent", helper))
    else:
        helper |= {"subagent_type": "general-purpose", "team_name": "crew"}
        model.script(
            "team-lead", Call("TeamCreate", {"team_name": "crew"}), *BOARD, Call("Task", helper)
        )
    model.script("team-lead", Say("ALL-SET"))
    options = "--permission-mode default --teammate-mode in-process"
    with Terminal(f"claude {options} '{PROMPT}'", project.folder):
        transcripts = lambda: native.claude_folder().glob("projects/*/*.jsonl")  # noqa: E731
        [path] = until(lambda: [path for path in transcripts() if "ALL-SET" in path.read_text()])
        seen, team = assert_equal_to_the_files(path)
        assert (seen["name"], seen["role"]) == (team.name, "lead")


@pytest.mark.parametrize("version", ["claude-2.1.37", "claude"])
def test_a_stream(project, model, install, version, home):
    install(version)
    command = ["claude", "-p", PROMPT, "--output-format=stream-json", "--verbose"]
    if version == "claude":  # under -p it makes no team, but can lead one
        Team.create("crew").join("ada")
        command += ["--agent-id=team-lead@crew", "--agent-name=team-lead", "--team-name=crew"]
        model.script("team-lead", *BOARD, Call("SendMessage", {"to": "ada", "message": "Begin."}))
    else:
        model.script("team-lead", Call("TeamCreate", {"team_name": "crew"}), *BOARD)
    model.script("team-lead", Say("ALL-SET"))
    with open(path := home / "stream", "w") as out:
        lead = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, cwd=project.folder)
    try:
        until(lambda: "ALL-SET" in path.read_text())
        assert_equal_to_the_files(path)
    finally:
        lead.kill()
        lead.wait()
