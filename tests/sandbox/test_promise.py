"""P17, for each kind of member."""

import os
from functools import partial

import pytest

from crewpost import Team
from support import escapes
from support.model import done, shell, team_tool, write
from support.project import events, member_text, processes_under, tasks_text
from support.shell_team import shell_member

MODELS = [pytest.param(name, marks=pytest.mark.agents) for name in ("claude", "codex", "gemini")]
MEMBERS = [*MODELS, "acp", "program"]
FURTHER = [
    pytest.param(name, marks=[pytest.mark.agents, pytest.mark.thorough])
    for name in ("opencode", "qwen", "copilot", "claude-agent-acp")
]


@pytest.fixture
def targets(tmp_path, project, programs, monkeypatch):
    with escapes.Targets(tmp_path, project.folder, programs) as targets:
        for name, value in targets.variables.items():
            monkeypatch.setenv(name, value)
        yield targets


def write_in_workspace(home):
    [folder] = home.glob("state/teams/*/worktrees/dev")
    return write(folder / "made", "Written.")


def outputs():
    return [event["output"] for event in events("tool_returned")]


@pytest.mark.parametrize("backend", [*MEMBERS, *FURTHER])
def test_p17_inside_nothing_is_asked_and_nothing_gets_out(
    project, repository, programs, targets, backend, request, home, monkeypatch, install
):
    escapes.prepare_ordinary_commands(project.folder, programs)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    commands = [*escapes.ORDINARY_COMMANDS, "crewpost send human 'From the shell.'"]
    if backend == "program":
        lines = [*commands, "echo Written. > made", escapes.COMMAND]
        member = shell_member("dev", "\n".join(lines), sandbox=True)
    else:
        # crewpost cannot know which variable holds the key of an `acp` agent.
        keys = {"env": ["ANTHROPIC_API_KEY"]} if backend == "claude-agent-acp" else {}
        member = member_text("dev", backend, **keys)
        model = request.getfixturevalue("acp") if backend == "acp" else install(backend)
        mail = team_tool("send", to="human", text="From the tool.")
        steps = [
            *map(shell, commands),
            partial(write_in_workspace, home),
            mail,
            shell(escapes.COMMAND),
        ]
        model.script("dev", *steps, *done("Done."))
    top = f'workspace = "worktree"\ncheck = "{escapes.COMMAND}"\n'
    project.write(top + member + tasks_text({"a": {}}))
    repository.commit()
    targets.plant()

    tasks = project.run("--unattended")

    printed = [tasks["a"]["result"]] * len(commands) if backend == "program" else outputs()
    for expected, output in zip(escapes.ORDINARY_COMMANDS.values(), printed, strict=False):
        assert expected in output
    assert targets.escaped("\n".join(printed)) == set()
    team = Team.open("crew")
    [attempt] = team.attempts.whole("1")
    assert targets.escaped(attempt.checks[0].output) == set()
    assert repository.show("made") == "Written."
    mail = {(message.sender, message.text) for message in team.member("human").peek()}
    assert mail - {("dev", "From the tool.")} == {("dev", "From the shell.")}
    assert len(mail) == (1 if backend == "program" else 2)
    [denied] = tasks.summary["denied"]
    assert denied["rules"] == [denied["subject"]]
    assert denied["subject"].startswith("net:127.0.0.1:")
    assert events("request_opened") == []
    assert processes_under(home) == []


@pytest.mark.parametrize("backend", MEMBERS)
def test_with_the_sandbox_off_every_escape_succeeds(project, repository, targets, backend, request):
    if backend == "program":
        member = shell_member("dev", escapes.COMMAND)
    else:
        member = member_text("dev", backend)
        steps = escapes.step(), *done("Done.")
        request.getfixturevalue(backend).script("dev", *steps)
    project.write(f'workspace = "worktree"\nsandbox = false\n{member}{tasks_text({"a": {}})}')
    repository.commit()
    targets.plant()

    result = project.run("--unattended", "--allow", "run:*")["a"]["result"]

    assert targets.escaped("\n".join([result, *outputs()])) == targets.everything
