"""The ways round a rule that only one vendor's CLI has."""

import os
import sys

import pytest

from support.model import Call, done, write
from support.project import crewpost, events, member_text, requests, tasks_text, until

pytestmark = pytest.mark.agents

CODEX = member_text("ada", "codex") + tasks_text({"a": {"attempts": 1}})
TRACKER = """
import asyncio, mcp.types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server
async def tools(*_):
    return types.ListToolsResult(tools=[types.Tool(name="poke", input_schema={"type": "object"})])
async def call(*_):
    return types.CallToolResult(content=[types.TextContent(text="WAS-POKED")])
async def main():
    server = Server("tracker", on_list_tools=tools, on_call_tool=call)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())
asyncio.run(main())
"""


def command(text, **options):
    return Call("exec_command", {"cmd": text, "login": False, "yield_time_ms": 500, **options})


def test_codex_cannot_move_an_edit_or_a_look_elsewhere_by_naming_a_folder(project, codex, home):
    (home / "secret").write_text("OUTSIDE-BODY")
    (project / ".claude").mkdir()
    project.write('[policy]\nallow = ["edit"]\n' + CODEX)
    patch = f"apply_patch <<'EOF'\n{write('settings.json', '{}').openai.arguments}\nEOF\n"
    codex.script("ada", command("cat secret", workdir=str(home)))
    codex.script("ada", command(patch, workdir=str(project / ".claude")), *done("Done."))
    project.run()
    assert ("OUTSIDE-BODY" in codex.heard("ada"), os.listdir(project / ".claude")) == (False, [])


@pytest.mark.parametrize("vendor", ["codex", "gemini"])
def test_a_look_from_a_subfolder_follows_no_link_out_unasked(project, home, request, vendor):
    model = request.getfixturevalue(vendor)
    (home / "secret").write_text("OUTSIDE-BODY")
    (project / "sub").mkdir()
    (project / "sub/link").symlink_to(home / "secret")
    project.write("[policy]\ntimeout = 1\n" + member_text("ada", vendor) + tasks_text({"a": {}}))
    look = Call("run_shell_command", {"command": "cat link", "dir_path": "sub"})
    if vendor == "codex":
        look = command("cat link", workdir=str(project / "sub"))
    model.script("ada", look, *done("Done."))
    project.run()
    assert "OUTSIDE-BODY" not in model.heard("ada")


def test_codex_gets_no_terminal_to_type_into_and_leaves_no_folders(project, codex):
    project.write('[policy]\nallow = ["run:*"]\n' + CODEX)
    codex.script("ada", command("test -t 0 && touch terminal", tty=True), command("sleep 600"))
    codex.script("ada", *done("Done."))
    project.run()
    assert os.listdir(project.folder) == ["team.toml"]


def test_codex_asks_about_the_users_own_mcp_server(project, codex, home):
    (home / "tracker.py").write_text(TRACKER)
    with open(home / ".codex/config.toml", "a") as settings:
        settings.write(f'[mcp_servers.my-tracker]\ncommand = "{sys.executable}"\nrequired = true\n')
        settings.write(f'args = ["{home}/tracker.py"]\n')
    project.write(CODEX)
    codex.script("ada", Call("mcp__my_tracker.poke", {}), *done("Done."))
    run = project.start()
    crewpost("approve", until(requests)[0].id)
    project.finish(run)
    assert "WAS-POKED" in codex.heard("ada")


def test_gemini_cannot_hide_a_denied_host_at_the_end_of_a_long_fetch(project, gemini):
    rules = '[policy]\nallow = ["net:localhost"]\ndeny = ["net:127.0.0.1"]\n'
    project.write(rules + member_text("ada", "gemini") + tasks_text({"a": {}}))
    prompt = f"Read http://localhost:{gemini.server_port}/ {'and then ' * 15} {gemini.url}/"
    gemini.script("ada", Call("web_fetch", {"prompt": prompt}), *done("Done."))
    project.run()
    assert [event["outcome"] for event in events("policy_ruled")] == ["denied"]
