"""Qwen Code as a member: an ACP agent that a settings file makes ask about everything."""

import os
import sys
from collections.abc import Mapping

from crewpost.backends import prompts, vendor_settings, versions
from crewpost.backends.acp import preload
from crewpost.backends.acp.backend import Handler
from crewpost.backends.base import TOOL_SERVER, Launch, Settings
from crewpost.backends.qwen import needs
from crewpost.backends.qwen.usage import QwenUsageMeter
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

_SYSTEM_SETTINGS_VARIABLE = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_SYSTEM_SETTINGS = (
    "/Library/Application Support/QwenCode/settings.json"
    if sys.platform == "darwin"
    else "/etc/qwen-code/settings.json"
)
# A rule to ask outranks the user's rules to allow, and the commands that Qwen Code holds safe.
_ASKED = ("Bash", "Edit", "Read", "WebFetch", "web_search", "mcp__*")
# These need a user at the keyboard, bypass the team's mail, leave the workspace, or start turns
# and agents that no one asked for.
_WITHHELD = (
    "agent",
    "ask_user_question",
    "cron_create",
    "cron_delete",
    "cron_list",
    "enter_plan_mode",
    "enter_worktree",
    "exit_plan_mode",
    "exit_worktree",
    "list_agents",
    "loop_wakeup",
    "monitor",
    "send_message",
    "workflow",
)
_OWN = ("skill", "task_stop", "todo_write", "tool_search")


class QwenBackend(preload.PreloadedBackend):
    """Drives one `qwen --acp` process, with one session in it."""

    accepts = frozenset({"command", "prompt", "model"})
    names_model = True
    takes_model_flag = True
    meter_class = QwenUsageMeter
    stamped_settings = {".qwen/settings.json": "$version"}
    login = "Qwen Code is not logged in. Run `qwen` and choose a provider with /auth."

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.QWEN.check(settings)

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        model = [f"--model={settings.model}"] if settings.model else []
        return [*versions.QWEN.locate(settings), *model]

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        return None

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return needs.in_sandbox()

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*cls.program(launch.settings), f"--resume={launch.session}"], {}

    async def start(self, launch: Launch) -> None:
        if not launch.settings.trusted:
            # In a folder that it does not trust, Qwen Code connects to no MCP server.
            launch = launch._replace(role=f"{launch.role}\n\n{prompts.NO_TEAM_TOOLS}")
        await super().start(launch)

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        path = f"{launch.private_folder}/settings.json"
        vendor_settings.write_private(path, jsontext.encode(_system_settings(launch)))
        environment = {
            "QWEN_CODE_NO_RELAUNCH": "true",
            **launch.environment,
            **vendor_settings.proxy_exceptions(launch.environment),
            **preload.install(launch),
            _SYSTEM_SETTINGS_VARIABLE: path,
            # The first prompt would otherwise start before the team tools are there.
            "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",
        }
        return [*self.program(launch.settings), "--acp", "--approval-mode=default"], environment

    def handlers(self) -> dict[str, Handler]:
        return super().handlers() | {"craft/drainMidTurnQueue": self._hand_over_notes}

    def action_of(self, call: Record) -> Action:
        action = super().action_of(call)
        if action.tool in _OWN:
            return action._replace(kind="own")
        if action.kind == "run":
            return action._replace(folder=str(action.input.get("directory") or ""))
        return action

    async def _hand_over_notes(self, request: Record) -> Record:
        """Qwen Code asks for waiting messages after each round of tool calls."""
        notes = self._take_notes()
        return {"messages": [notes] if notes else []}


def _system_settings(launch: Launch) -> Record:
    """The settings that outrank the user's and the folder's, with the administrator's own."""
    assert launch.tools
    settings = vendor_settings.read(os.environ.get(_SYSTEM_SETTINGS_VARIABLE, _SYSTEM_SETTINGS))
    permissions = settings.setdefault("permissions", {})
    permissions["ask"] = [*permissions.get("ask", ()), *_ASKED]
    tools = settings.setdefault("tools", {})
    tools["disabled"] = [*tools.get("disabled", ()), *_WITHHELD]
    team_tools = [f"mcp__{TOOL_SERVER}__{name}" for name in launch.tools.names]
    tools["visible"] = [*tools.get("visible", ()), *team_tools]
    # These make model calls that no member needs.
    settings.setdefault("ui", {})["enableFollowupSuggestions"] = False
    memory = settings.setdefault("memory", {})
    memory |= {"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
    if not launch.settings.trusted:
        settings.setdefault("security", {})["folderTrust"] = {"enabled": True}
        settings["disableAllHooks"] = True  # The user's own hooks would find the folder's code.
    return settings
