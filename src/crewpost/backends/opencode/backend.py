"""opencode as a member. A plug-in of crewpost's, `plugin.js`, is its hook."""

import secrets
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from crewpost.backends import vendor_settings, versions
from crewpost.backends.acp import failures, permissions
from crewpost.backends.acp.backend import Handler
from crewpost.backends.acp.hooks import HookedBackend, Tools
from crewpost.backends.base import (
    TOKEN_VARIABLE,
    CannotStart,
    Crashed,
    Host,
    Launch,
    NeedsUser,
    Outage,
    RateLimited,
    Settings,
    Usage,
)
from crewpost.backends.opencode import needs
from crewpost.backends.transport.rpc import RpcError
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.model.events.members import MemberRetrying
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

_TOOLS = Tools(
    kinds={
        "bash": "run",
        "apply_patch": "edit",
        "edit": "edit",
        "write": "edit",
        "glob": "read",
        "grep": "read",
        "read": "read",
        "webfetch": "net",
        "invalid": "own",
        "skill": "own",
        "todowrite": "own",
    },
    fields={
        "filePath": "file_path",
        "oldString": "old_string",
        "newString": "new_string",
        "replaceAll": "replace_all",
        "patchText": "command",
    },
    withheld=("plan_enter", "plan_exit", "question", "task"),
)
_PROJECT_SETTINGS = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
)
_MOST_STARTS = 4
_NPM_RETRIES = "npm_config_fetch_retries"
# opencode itself would go on trying for as long as a limit lasts, on the task's time.
_MOST_RETRIES = 3
_LONGEST_RETRY_SECONDS = 30
_LIMIT_WORDS = ("limit", "too many requests", "quota", "exhausted")


class OpencodeBackend(HookedBackend):
    """Drives one `opencode acp` process, with one session in it."""

    login = "opencode is not logged in. Run `opencode auth login`, or set your provider's key."
    tools = _TOOLS
    stamped_settings = dict.fromkeys(_PROJECT_SETTINGS, "$schema")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._has_plugin = False
        self._model: str | None = None
        self._provider_error: Record = {}

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.OPENCODE.check(settings)

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        return versions.OPENCODE.locate(settings)

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return needs.in_sandbox(settings)

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*cls.program(launch.settings), f"--session={launch.session}"], {}

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        assert launch.tools
        plugin = Path(launch.private_folder, "crewpost.js")
        shutil.copyfile(Path(__file__).with_name("plugin.js"), plugin)
        environment = {
            **launch.environment,
            **vendor_settings.proxy_exceptions(launch.environment),
            needs.CONFIG_VARIABLE: _config(
                launch.environment.get(needs.CONFIG_VARIABLE, ""), plugin
            ),
            TOKEN_VARIABLE: launch.tools.token,
            "CREWPOST_TOOLS_URL": launch.tools.url,
            # opencode also listens on a port, where anyone on this machine could drive it.
            "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
            # Before it loads any plug-in, opencode tries npm's registry. Offline, that takes
            # minutes. The plug-in gives the member's commands the user's own value.
            _NPM_RETRIES: "0",
            "CREWPOST_NPM_RETRIES": launch.environment.get(_NPM_RETRIES, ""),
        }
        environment.pop("OPENCODE_PURE", None)  # It turns plug-ins off, ours too.
        return [*self.program(launch.settings), "acp"], environment

    async def start(self, launch: Launch) -> None:
        self._has_plugin = False
        for tries_left in reversed(range(_MOST_STARTS)):
            try:
                await super().start(launch)
                break
            except Crashed as error:
                # Members that start together can meet while opencode sets up its database.
                if tries_left == 0 or "database is locked" not in str(error):
                    raise
                await self.stop()
        if not self._has_plugin:
            raise CannotStart(
                "opencode has not loaded crewpost's plug-in, so no rule would hold. Remove --pure "
                "from `command`, or see opencode's log for the cause."
            )

    def handlers(self) -> dict[str, Handler]:
        return {"session/request_permission": self._asked_again, "fs/write_text_file": _ignore}

    def tool_of(self, call: Record) -> str:
        return str(call["firstTitle"])

    def action_of(self, call: Record) -> Action:
        action = _TOOLS.action_of(self.tool_of(call), table(call, "rawInput"), call["toolCallId"])
        return action._replace(description=action.description or action.target)

    def failure_of(self, error: RpcError) -> Exception:
        details = table(self._provider_error, "data")
        is_login = self._provider_error.get("name") == "ProviderAuthError"
        status = 401 if is_login else details.get("statusCode")
        return failures.of_provider(status, str(error), self.login) or super().failure_of(error)

    def extension_notified(self, method: str, parameters: Record) -> None:
        match method:
            case "_crewpost/loaded":
                self._has_plugin = True
            case "_crewpost/model_called":
                self._usage.model_called(_usage_of(parameters, self._model))
            case "_crewpost/retrying":
                self._retrying(parameters)
            case "_crewpost/failed":
                self._provider_error = parameters
            case _:
                super().extension_notified(method, parameters)

    async def hook(self, call: Record) -> Record:
        given = call["input"]
        match call["event"]:
            case "before_tool":
                verdict = await self.judge(given["tool"], given["arguments"], given["id"])
                if verdict.allow:
                    self._state.asked.add(given["id"])
                return {
                    "allow": verdict.allow,
                    "reason": verdict.reason,
                    "arguments": verdict.changed_input,
                }
            case "after_tool":
                return {"notes": self._take_notes()}
            case "before_model":
                self._model = given["model"]
                self._provider_error = {}
                await self._hold_if_stopping()
        return {}

    async def _asked_again(self, request: Record) -> Record:
        """By its own settings, opencode may ask about a call that the hook has just allowed."""
        call = request["toolCall"]
        # The other request is whether to go on after the same call has been made three times.
        allow = call["toolCallId"] in self._state.asked or call.get("title") == "doom_loop"
        return permissions.answer(request["options"], allow=allow)

    def _retrying(self, retry: Record) -> None:
        said = str(retry.get("message"))
        self.host.record(MemberRetrying(reason=said))
        next_try = retry["next"] / 1000
        is_far_off = next_try - time.time() > _LONGEST_RETRY_SECONDS
        lasting = failures.of_provider(None, said, self.login)
        if isinstance(lasting, NeedsUser):
            self._abandon_prompt(lasting)
        elif is_far_off or retry["attempt"] >= _MOST_RETRIES:
            until = next_try if is_far_off else None
            is_limit = any(words in said.lower() for words in _LIMIT_WORDS)
            self._abandon_prompt((RateLimited if is_limit else Outage)(said, until=until))


async def _ignore(request: Record) -> Record:
    """opencode offers an editor each file that it changes, and writes the file itself."""
    return {}


def _config(users_config: str, plugin: Path) -> str:
    """The settings that outrank opencode's files, with whatever the user has put there."""
    config = vendor_settings.parse(users_config, needs.CONFIG_VARIABLE)
    config["plugin"] = [*config.get("plugin", ()), plugin.as_uri()]
    config["tools"] = table(config, "tools") | dict.fromkeys(_TOOLS.withheld, False)
    # A title is a model call that opencode does not count.
    config["agent"] = table(config, "agent") | {"title": {"disable": True}}
    return jsontext.encode_text(config)


def _usage_of(step: Record, model: str | None) -> Usage:
    tokens = step["tokens"]
    read, written = tokens["cache"]["read"], tokens["cache"]["write"]
    return Usage(
        input_tokens=tokens["input"] + read + written,
        output_tokens=tokens["output"] + tokens["reasoning"],
        cost_usd=step["cost"] or None,  # opencode says 0 for a model whose price it does not know.
        model=model,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
