"""What a new user meets first."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest

from crewpost import Team
from support import agents
from support.project import PROGRAM, crewpost, crewpost_json, member_text, tasks_text
from support.terminal import Terminal

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/team.toml"))


def test_the_bare_command_says_what_there_is_and_what_to_do_next():
    assert "Next:\n  crewpost run tasks.md" in crewpost().stdout
    team = Team.create("crew")
    team.requests.submit_plan(team.join("ada").name, "A plan.", None)
    assert "crewpost requests --team crew  answer 1 request" in crewpost().stdout


def test_init_writes_a_team_file_that_runs_and_never_replaces_one(home):
    assert crewpost_json("init")["files"] == ["team.schema.json", "team.toml"]
    assert crewpost_json("run", "team.toml")["ok"]
    (home / "team.toml").write_text("Mine.")
    assert crewpost_json("init")["files"] == []
    assert "team.toml already" in crewpost("init", "--example", "survey", status=1).stderr
    assert ((home / "team.toml").read_text(), (home / "scan.py").exists()) == ("Mine.", False)


@pytest.mark.agents
def test_init_names_the_agents_that_it_finds(home, codex, gemini):
    assert crewpost_json("init", "--no-hooks")["hooks"] == []
    assert crewpost_json("run", "team.toml", "--dry-run")["members"] == ["codex", "gemini"]


def test_in_its_folder_a_team_needs_no_naming_and_a_task_goes_by_its_key(home):
    for folder in (home / "one/app", home / "two/app"):
        folder.mkdir(parents=True)
        crewpost("init", cwd=folder)
        crewpost("run", "team.toml", cwd=folder)
    assert crewpost_json("status", cwd=folder)["team"] == "app-2"
    assert crewpost_json("tasks", "show", "look", cwd=folder)["id"] == "1"


def test_an_example_is_copied_and_runs(home):
    crewpost("init", "--example", "Survey")
    crewpost("run", "team.toml")
    assert "lines in" in (home / "survey-report.md").read_text()


def test_a_member_finds_the_command_though_it_is_not_on_the_path(project, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[2])
    project.write(
        member_text("w", "command", command=["sh", "-c", "crewpost --version"])
        + tasks_text({"a": {}})
    )
    assert project.run()["a"]["result"].startswith("crewpost ")


def test_the_schema_accepts_the_examples_and_catches_a_typing_error():
    validate = jsonschema.Draft202012Validator(json.loads(crewpost("schema").stdout)).is_valid
    files = [tomllib.loads(path.read_text()) for path in EXAMPLES]
    assert [validate(file) for file in files] == [True] * 5
    assert not validate(files[0] | {"members": {"ada": {"backend": "claude", "promt": "Go."}}})
    assert not validate(files[0] | {"tasks": [{"subject": "Go", "after": "one"}]})


each_completion = pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ta", "tasks"),
        ("run te", "team.toml"),
        ("tasks claim --tt", "--ttl"),
        ("init --example su", "survey"),
        ("mode ada acc", "acceptEdits"),
    ],
)


@each_completion
def test_fish_completes_commands_and_options(typed, offered):
    Path("team.toml").touch()
    script = f"{crewpost('completion', 'fish').stdout}\ncomplete --do-complete 'crewpost {typed}'"
    command = [agents.required("fish"), "--no-config"]
    done = subprocess.run(command, input=script, text=True, capture_output=True)
    assert (done.stdout.split()[:1], done.stderr) == ([offered], "")


@each_completion
def test_zsh_completes_commands_and_options(typed, offered, home):
    Path("team.toml").touch()
    Path("_crewpost").write_text(crewpost("completion", "zsh").stdout)
    Path(".zshrc").write_text("fpath+=~; autoload compinit; compinit -uD; PS1='ready '")
    with Terminal(f"{agents.required('zsh')} --no-globalrcs", home) as terminal:
        terminal.wait_for("ready")
        terminal.press(f"crewpost {typed}\t")
        terminal.wait_for(offered)


@each_completion
def test_bash_completes_commands_and_options(typed, offered):
    Path("team.toml").touch()
    words = ["crewpost", *typed.split()]
    script = crewpost("completion", "bash").stdout
    script += f"\nCOMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
    script += '\n_shtab_crewpost; echo "${COMPREPLY[@]}"'
    done = subprocess.run(["bash"], input=script, text=True, capture_output=True)
    assert offered in done.stdout.split()


@pytest.mark.parametrize("words", [["log"], ["--help"], ["completion", "zsh"], []])
def test_a_closed_pipe_is_no_error_to_show(team, words):
    with subprocess.Popen(
        [*PROGRAM, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.close()
        assert run.stderr.read() == b""
