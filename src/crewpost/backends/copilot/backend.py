"""Copilot CLI as a member. A plug-in that crewpost writes for it holds the hooks."""

from collections.abc import Mapping
from pathlib import Path

from crewpost.backends import vendor_settings, versions
from crewpost.backends.acp import failures
from crewpost.backends.acp.hooks import HookedBackend, Tools
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import (
    TOKEN_VARIABLE,
    CannotStart,
    Host,
    Launch,
    Settings,
    ToolAccess,
    TurnFailed,
    outside_path,
)
from crewpost.backends.copilot import needs
from crewpost.backends.copilot.usage import CopilotMeter
from crewpost.backends.transport import hook_relay
from crewpost.model import jsontext
from crewpost.model.events.members import MemberRetrying
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

_TOOLS = Tools(
    kinds={
        "bash": "run",
        "apply_patch": "edit",
        "create": "edit",
        "edit": "edit",
        "glob": "read",
        "grep": "read",
        "rg": "read",
        "view": "read",
        "web_fetch": "net",
        "fetch_copilot_cli_documentation": "own",
        "list_bash": "own",
        "read_bash": "own",
        "report_intent": "own",
        "skill": "own",
        "sql": "own",
        "stop_bash": "own",
        "update_todo": "own",
    },
    fields={
        "path": "file_path",
        "file_text": "content",
        "old_str": "old_string",
        "new_str": "new_string",
    },
    # `write_bash` types into a running command, where no rule reaches.
    withheld=("ask_user", "list_agents", "read_agent", "task", "write_agent", "write_bash"),
)
_SUBAGENT_TOOLS = "list_agents,read_agent,task,write_agent"
_HOOK_EVENTS = ("userPromptSubmitted", "preToolUse", "postToolUse", "postToolUseFailure")
# This is close to the longest time that a timer of Node's can hold.
_HOOK_SECONDS = 2_000_000
_STATUS_OF_TYPE = {"authentication": 401, "authorization": 403, "quota": 402, "rate_limit": 429}
_NO_HOOKS = (
    "Copilot does not run crewpost's hooks, so no rule would hold. Ask your administrator whether "
    "a policy allows only managed hooks."
)


class CopilotBackend(HookedBackend):
    """Drives one `copilot --acp` process, with one session in it."""

    login = "Copilot is not logged in. Run `copilot login`, or set COPILOT_GITHUB_TOKEN."
    tools = _TOOLS
    announces_whole_calls = True
    takes_model_flag = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._runs_hooks = False

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.COPILOT.check(settings)

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        model = [f"--model={settings.model}"] if settings.model else []
        return [*versions.COPILOT.locate(settings), *model]

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return needs.in_sandbox()

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*cls.program(launch.settings), f"--resume={launch.session}"], {}

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        assert launch.tools
        self._runs_hooks = False
        plugin = Path(launch.private_folder, "plugin")
        _write_plugin(plugin, launch.tools)
        flags = [
            "--acp",
            "--no-ask-user",
            "--no-auto-update",
            f"--excluded-tools={_SUBAGENT_TOOLS}",
            f"--plugin-dir={plugin}",
        ]
        environment = {
            **launch.environment,
            **vendor_settings.proxy_exceptions(launch.environment),
            TOKEN_VARIABLE: launch.tools.token,
        }
        environment.pop("COPILOT_ALLOW_ALL", None)  # It would also trust the folder.
        return [*self.program(launch.settings), *flags], environment

    def usage_meter(self, launch: Launch) -> UsageMeter:
        return CopilotMeter(self.host, outside_path(self.host, f"{needs.home()}/session-state"))

    def action_of(self, call: Record) -> Action:
        action = super().action_of(call)
        if isinstance(call.get("rawInput"), str):
            return _TOOLS.action_of("apply_patch", _arguments(call["rawInput"]), action.call_id)
        return action

    def chunk_came(self, text: str, update: Record) -> None:
        """Copilot puts its own notices and errors among the model's words."""
        if text.startswith("Info: ") and "Retrying" in text:
            self.host.record(MemberRetrying(reason=text.removeprefix("Info: ")))
        if not text.startswith(("Info: ", "Warning: ")):
            super().chunk_came(text, update)

    async def hook(self, call: Record) -> Record:
        self._runs_hooks = True
        given = call["input"]
        match call["event"]:
            case "preToolUse":
                return await self._before_tool(given["toolName"], _arguments(given["toolArgs"]))
            case "postToolUse" | "postToolUseFailure":
                notes = self._take_notes()
                await self._hold_if_stopping()
                return {"additionalContext": notes} if notes else {}
        return {}

    async def _before_tool(self, tool: str, arguments: Record) -> Record:
        assert isinstance(self._usage, CopilotMeter)
        await self._usage.count_latest_call()
        verdict = await self.judge(tool, arguments)
        if not verdict.allow:
            return {"permissionDecision": "deny", "permissionDecisionReason": verdict.reason}
        if verdict.changed_input is None:
            return {"permissionDecision": "allow"}
        changed = verdict.changed_input
        is_patch = tool == "apply_patch"
        return {
            "permissionDecision": "allow",
            "modifiedArgs": changed.get("command") if is_patch else changed,
        }

    def _follow_call(self, call: Record) -> None:
        # The hook for the prompt has returned before the model is called.
        if not self._runs_hooks:
            self._abandon_prompt(CannotStart(_NO_HOOKS))
        super()._follow_call(call)

    def _check_ending(self, stop_reason: object) -> None:
        """Copilot ends a failed prompt like any other. The session's file tells them apart."""
        assert isinstance(self._usage, CopilotMeter)
        error = self._usage.take_error()
        super()._check_ending(stop_reason)
        if error:
            said = str(error.get("message"))
            status = error.get("statusCode") or _STATUS_OF_TYPE.get(str(error.get("errorType")))
            raise failures.of_provider(status, said, self.login) or TurnFailed(said)


def _arguments(given: Record | str) -> Record:
    """The input of `apply_patch` is the bare patch."""
    return {"command": given} if isinstance(given, str) else given


def _write_plugin(folder: Path, tools: ToolAccess) -> None:
    """A plug-in's hooks run even where the user has turned their own hooks off."""
    hooks = {}
    for event in _HOOK_EVENTS:
        command = hook_relay.command(tools.url, event)
        hooks[event] = [{"type": "command", "bash": command, "timeoutSec": _HOOK_SECONDS}]
    folder.mkdir(exist_ok=True)
    (folder / "plugin.json").write_bytes(
        jsontext.encode({"name": "crewpost", "hooks": "hooks.json"})
    )
    (folder / "hooks.json").write_bytes(jsontext.encode({"version": 1, "hooks": hooks}))
