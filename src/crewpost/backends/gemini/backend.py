"""Gemini CLI as a member: its command, its policy file and the names of its tools."""

import glob
import json
import re
import sys
from collections.abc import Mapping

from crewpost.backends import gemini_settings, prompts, versions
from crewpost.backends.acp import preload
from crewpost.backends.base import TOOL_SERVER, Launch, Settings
from crewpost.backends.gemini import failures
from crewpost.backends.gemini.usage import GeminiUsageMeter
from crewpost.backends.transport.rpc import RpcError
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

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
# These need a user at the keyboard, or run tools whose calls do not reach us.
_WITHHELD = ["ask_user", "enter_plan_mode", "exit_plan_mode", "invoke_agent"]
_OWN = ("update_topic", "write_todos", "list_background_processes", "read_background_output")
# Gemini itself confines these to the workspace.
_SEARCHES = ("list_directory", "grep_search", "glob")


class GeminiBackend(preload.PreloadedBackend):
    """Drives one `gemini --acp` process, with one session in it."""

    names_model = True
    provider = "gcp.gemini"
    accepts = frozenset({"command", "prompt", "model", "isolated"})
    login = failures.LOGIN_ADVICE
    reports_each_reply = True
    takes_model_flag = True
    meter_class = GeminiUsageMeter

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.GEMINI.check(settings)

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        model = [f"--model={settings.model}"] if settings.model else []
        return [*versions.GEMINI.locate(settings), *model]

    @classmethod
    def trusts(cls, folder: str) -> bool:
        return gemini_settings.trusts(folder)

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        if glob.glob("*.toml", root_dir=SYSTEM_POLICIES):
            return f"Gemini ignores crewpost's policy while {SYSTEM_POLICIES} holds one."
        return None

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return gemini_settings.sandbox_needs(settings)

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        command = [*cls.program(launch.settings), f"--resume={launch.session}"]
        return command, gemini_settings.variables(launch)

    async def start(self, launch: Launch) -> None:
        if not launch.settings.trusted:
            # In a folder that it does not trust, Gemini connects to no MCP server, ours included.
            launch = launch._replace(role=f"{launch.role}\n\n{prompts.NO_TEAM_TOOLS}")
        await super().start(launch)

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        assert launch.tools
        team_tools = [f"mcp_{TOOL_SERVER}_{name}" for name in launch.tools.names]
        policy = f"{launch.private_folder}/crewpost.toml"
        with open(policy, "w") as file:
            file.write(
                _POLICY.format(withheld=json.dumps(_WITHHELD), team_tools=json.dumps(team_tools))
            )
        flags = ["--acp", "--approval-mode=default", f"--admin-policy={policy}"]
        if launch.settings.isolated:
            flags += [f"--allowed-mcp-server-names={TOOL_SERVER}", "--extensions=none"]
        environment = {"GEMINI_CLI_NO_RELAUNCH": "true", **launch.environment}
        environment |= gemini_settings.variables(launch) | preload.install(launch)
        return [*self.program(launch.settings), *flags], environment

    def failure_of(self, error: RpcError) -> Exception:
        return failures.failure_of(error, self.host.now()) or super().failure_of(error)

    def tool_of(self, call: Record) -> str:
        if mcp := ((call.get("_meta") or {}).get("gemini-cli") or {}).get("mcp"):
            return f"mcp__{mcp['server_name']}__{mcp['tool_name']}"
        return str(call["toolCallId"]).partition("__")[0]

    def action_of(self, call: Record) -> Action:
        action = super().action_of(call)
        if action.kind == "run":
            return action._replace(folder=_folder_of_command(call) or action.folder)
        if action.tool in _OWN:
            return action._replace(kind="own")
        if action.tool in _SEARCHES and action.kind == "tool":
            return action._replace(kind="read", target=".")
        return action


def _folder_of_command(call: Record) -> str | None:
    """Gemini begins a command's explanation with `[in FOLDER]`, if the call names a folder."""
    texts = [(part.get("content") or {}).get("text", "") for part in call.get("content") or ()]
    place = re.match(r"\[in (.*?)\]", "".join(texts), re.DOTALL)
    return place[1] if place else None
