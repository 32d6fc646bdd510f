"""The user's own Gemini CLI: an ACP agent that a policy file makes ask about everything."""

import glob
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress

from crewpost.backends.acp import AcpBackend
from crewpost.backends.base import TOOL_SERVER, Launch, Settings, locate
from crewpost.protocol.jsontext import Record
from crewpost.team.policy import Action

SYSTEM_POLICIES = (
    "/Library/Application Support/GeminiCli/policies"
    if sys.platform == "darwin"
    else "/etc/gemini-cli/policies"
)

# The admin tier outranks the user's own policies and `tools.allowed`.
_POLICY = """
[[rule]]
toolName = "*"
decision = "ask_user"
priority = 900

# A rule with a pattern also turns off the list of commands that Gemini holds safe.
[[rule]]
toolName = "run_shell_command"
argsPattern = "command"
decision = "ask_user"
priority = 910

[[rule]]
toolName = {withheld}
decision = "deny"
priority = 990

[[rule]]
toolName = {team_tools}
decision = "allow"
priority = 999
"""
# These need a person at the keyboard, or run tools whose calls do not reach us.
_WITHHELD = ["ask_user", "enter_plan_mode", "exit_plan_mode", "invoke_agent"]
_OWN = ("update_topic", "write_todos", "list_background_processes", "read_background_output")
# Gemini itself confines these to the workspace.
_SEARCHES = ("list_directory", "grep_search", "glob")


class GeminiBackend(AcpBackend):
    accepts = frozenset({"command", "prompt", "model", "isolated"})
    login = "Gemini CLI is not logged in. Set GEMINI_API_KEY, or run `gemini` and log in."

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        remedy = "Install Gemini CLI: `npm install -g @google/gemini-cli`."
        model = [f"--model={settings.model}"] if settings.model else []
        return [*locate(settings.command or ["gemini"], settings.folder, remedy), *model]

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        if glob.glob("*.toml", root_dir=SYSTEM_POLICIES):
            return f"Gemini ignores crewpost's policy while {SYSTEM_POLICIES} holds one."
        return None

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*cls.program(launch.settings), f"--resume={launch.session}"], _isolation(launch)

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        assert launch.tools
        team_tools = [f"mcp_{TOOL_SERVER}_{name}" for name in launch.tools.names]
        with open(policy := f"{launch.private_folder}/crewpost.toml", "w") as file:
            file.write(
                _POLICY.format(withheld=json.dumps(_WITHHELD), team_tools=json.dumps(team_tools))
            )
        # In a folder that it does not trust, Gemini drops the team tools without a word.
        flags = ["--acp", "--skip-trust", "--approval-mode=default", f"--admin-policy={policy}"]
        if launch.settings.isolated:
            flags += [f"--allowed-mcp-server-names={TOOL_SERVER}", "--extensions=none"]
        environment = {"GEMINI_CLI_NO_RELAUNCH": "true", **launch.environment, **_isolation(launch)}
        return [*self.program(launch.settings), *flags], environment

    def tool_of(self, call: Record) -> str:
        if mcp := ((call.get("_meta") or {}).get("gemini-cli") or {}).get("mcp"):
            return f"mcp__{mcp['server_name']}__{mcp['tool_name']}"
        return str(call["toolCallId"]).partition("__")[0]

    def action_of(self, call: Record) -> Action:
        action = super().action_of(call)
        said = ((part.get("content") or {}).get("text", "") for part in call.get("content") or ())
        if action.kind == "run" and (place := re.match(r"\[in (.*?)\]", "".join(said), re.DOTALL)):
            return action._replace(folder=place[1])
        if action.tool in _OWN:
            return action._replace(kind="own")
        if action.tool in _SEARCHES and action.kind == "tool":
            return action._replace(kind="read", target=".")
        if action.tool.startswith("mcp_"):  # whatever kind its server claims for it
            return action._replace(kind="tool", target=action.tool, others=())
        return action


def _isolation(launch: Launch) -> dict[str, str]:
    """A home of its own that shares only the login."""
    if not launch.settings.isolated:
        return {}
    theirs = f"{launch.environment.get('GEMINI_CLI_HOME') or os.path.expanduser('~')}/.gemini"
    os.makedirs(ours := f"{launch.private_folder}/.gemini", exist_ok=True)
    with suppress(FileExistsError):
        os.symlink(f"{theirs}/oauth_creds.json", f"{ours}/oauth_creds.json")
    auth = {}
    with suppress(OSError, ValueError, LookupError), open(f"{theirs}/settings.json", "rb") as file:
        auth = json.load(file)["security"]["auth"]
    with open(f"{ours}/settings.json", "w") as settings:
        json.dump({"security": {"auth": auth}}, settings)
    return {"GEMINI_CLI_HOME": launch.private_folder}
