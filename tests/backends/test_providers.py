"""A member reaches the user's provider, by the user's route, wherever the user has named them."""

import json
import os
from pathlib import Path

import pytest

from support import native
from support.model import ScriptedModel, done, shell
from support.project import crewpost, member_text, tasks_text
from support.terminal import skip_first_dialogs

pytestmark = pytest.mark.agents

ONCE = tasks_text({"a": {"attempts": 1}})


@pytest.fixture(params=["claude", "codex", "gemini"])
def vendor(request, monkeypatch):
    request.getfixturevalue(request.param)
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    return request.param


def set_in_settings(vendor, variables, **claude_keys):
    """Set variables where the user would set them for this CLI alone."""
    if vendor == "claude":
        native.claude_folder().mkdir(exist_ok=True)
        settings = json.dumps({"env": variables, **claude_keys})
        (native.claude_folder() / "settings.json").write_text(settings)
    else:
        lines = (f'{name}="{value}"\n' for name, value in variables.items())
        (Path.home() / f".{vendor}/.env").write_text("".join(lines))


@pytest.mark.parametrize("command", [pytest.param("run", marks=pytest.mark.thorough), "ask"])
def test_an_isolated_member_keeps_the_provider_and_its_key(
    project, in_project, model, vendor, home, monkeypatch, command
):
    for name in ("ANTHROPIC_API_KEY", "SCRIPTED_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    variables = {"ANTHROPIC_BASE_URL": model.url, "GOOGLE_GEMINI_BASE_URL": model.url}
    variables |= {"SCRIPTED_KEY": "mine", "GEMINI_API_KEY": "mine"}
    set_in_settings(vendor, variables, apiKeyHelper="echo mine")
    if vendor == "gemini":
        settings = home / ".gemini/settings.json"
        settings.write_text(f"// Gemini allows comments.\n{settings.read_text()}")
    project.write(member_text("ada", vendor, isolated=True) + ONCE)
    model.script("ada", *done("Done."))
    with ScriptedModel() as default:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", default.url)
        if command == "run":
            project.run()
        else:
            assert "Done." in crewpost("ask", "Why?", "--file", project.file).stdout
    assert (model.keys, default.everything()) == ({"mine"}, "")
    assert list((home / "state").rglob("ada/settings.json")) == []


@pytest.mark.parametrize("trusted", [False, True])
def test_isolated_claude_takes_a_projects_provider_only_if_trusted(project, claude, trusted):
    if trusted:
        skip_first_dialogs(project.folder)
    project.write(member_text("ada", "claude", isolated=True) + ONCE)
    with ScriptedModel() as gateway:
        (project / ".claude").mkdir()
        settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": gateway.url}})
        (project / ".claude/settings.local.json").write_text(settings)
        used, unused = (gateway, claude) if trusted else (claude, gateway)
        used.script("ada", *done("Done."))
        project.run()
    assert unused.everything() == ""


def test_isolated_claude_keeps_the_settings_in_its_command(project, claude):
    set_in_settings("claude", {}, model="my-model")
    with ScriptedModel() as gateway:
        given = json.dumps({"env": {"ANTHROPIC_BASE_URL": gateway.url}})
        command = ["claude", "--settings", given]
        project.write(member_text("ada", "claude", isolated=True, command=command) + ONCE)
        gateway.script("ada", *done("Done."))
        project.run()
    assert (gateway.requests["ada"][0]["model"], claude.everything()) == ("my-model", "")


def test_damaged_settings_stop_an_isolated_member_before_any_request(project, model, vendor, home):
    names = {"claude": "claude/settings.json", "codex": ".codex/config.toml"}
    damaged = home / names.get(vendor, ".gemini/settings.json")
    damaged.parent.mkdir(exist_ok=True)
    damaged.write_text('{"env": ')
    project.write(member_text("ada", vendor, isolated=True) + ONCE)
    assert f"{damaged} is not valid" in project.run(status=1).summary["members"][0]["detail"]
    assert model.everything() == ""


@pytest.mark.parametrize(
    ("place", "name", "isolated"),
    [
        ("environment", "no_proxy", False),
        ("settings", "NO_PROXY", False),
        pytest.param("environment", "NO_PROXY", False, marks=pytest.mark.thorough),
        pytest.param("settings", "no_proxy", False, marks=pytest.mark.thorough),
        pytest.param("settings", "NO_PROXY", True, marks=pytest.mark.thorough),
    ],
)
def test_neither_the_users_exceptions_nor_the_team_tools_go_to_the_proxy(
    project, model, vendor, home, monkeypatch, place, name, isolated
):
    for variable in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        if variable in os.environ:
            monkeypatch.setenv(variable, model.url.replace("127.0.0.1", "localhost"))
    if vendor == "codex":
        settings = home / ".codex/config.toml"
        settings.write_text(settings.read_text().replace("127.0.0.1", "localhost"))
    rules = '[policy]\ndeny = ["run:touch *"]\n'
    project.write(rules + member_text("ada", vendor, isolated=isolated) + ONCE)
    model.script("ada", shell("touch denied"), *done("Done."))
    with ScriptedModel() as proxy:
        variables = {"HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url, name: "localhost"}
        if place == "settings":
            set_in_settings(vendor, variables)
        else:
            for variable, value in variables.items():
                monkeypatch.setenv(variable, value)
        assert project.run()["a"]["result"] == "Done."
    assert "denies this" in model.heard("ada")
    assert proxy.everything() == ""
