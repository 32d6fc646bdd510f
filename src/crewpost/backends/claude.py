"""The user's own Claude Code, as one long-lived process speaking stream-json.

The control messages are those that the Agent SDK uses. They are not in `claude --help`, so the
tests pin them against the real program.
"""

import asyncio
import uuid
from urllib.parse import urlsplit

from crewpost.backends import prompts
from crewpost.backends.base import (
    TOOL_SERVER,
    Backend,
    Crashed,
    Host,
    Launch,
    LoginMissing,
    RateLimited,
    Settings,
    Turn,
    TurnFailed,
    Usage,
    locate,
)
from crewpost.backends.lines import JsonLines
from crewpost.protocol import jsontext
from crewpost.protocol.jsontext import Record
from crewpost.team.policy import Action, Kind

_TOKEN_VARIABLE = "CREWPOST_TOKEN"
# Set for whatever a Claude Code session starts. A member is a session of its own.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT")

# These need a person at the keyboard, bypass the team's mail, leave the workspace, or start
# turns that no one asked for.
_WITHHELD_TOOLS = (
    "AskUserQuestion,EnterPlanMode,ExitPlanMode,SendMessage,ListAgents,"
    "EnterWorktree,ExitWorktree,CronCreate,CronDelete,CronList,ScheduleWakeup"
)
_ACTIONS: dict[str, tuple[Kind, str]] = {
    "Bash": ("run", "command"),
    "Monitor": ("run", "command"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "Write": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "Read": ("read", "file_path"),
    "Glob": ("read", "path"),
    "Grep": ("read", "path"),
    "WebFetch": ("net", "url"),
    "SandboxNetworkAccess": ("net", "host"),
}
# One 401 may be a token that is about to be refreshed.
_LOGIN_RETRIES = 3
_LOGIN = "Claude Code is not logged in. Set ANTHROPIC_API_KEY, or run `claude` and log in."


class ClaudeBackend(Backend):
    is_model = True
    accepts = frozenset({"command", "prompt", "model"})

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._wire: JsonLines | None = None
        self._awaited: tuple[str, asyncio.Future[Record]] | None = None
        self._asks: dict[str, asyncio.Task[None]] = {}
        self._crash: Crashed | None = None
        self._error: str | None = None
        self._cost = 0.0

    @classmethod
    def check(cls, settings: Settings) -> None:
        _program(settings)

    async def start(self, launch: Launch) -> None:
        assert launch.tools
        environment = {k: v for k, v in launch.environment.items() if k not in _SESSION_VARIABLES}
        environment[_TOKEN_VARIABLE] = launch.tools.token
        self._crash, self._cost = None, 0.0
        self._wire = JsonLines(self.host, self._receive, self._ended)
        await self._wire.start(_command(launch), launch.settings.folder, environment)
        # Claude Code asks only about what its own settings leave open. The hook sees every call.
        hooks = {"PreToolUse": [{"hookCallbackIds": ["policy"]}]}
        request = {"subtype": "initialize", "hooks": hooks}
        reply = await self._exchange(
            "start", {"type": "control_request", "request_id": "start", "request": request}
        )
        if reply.get("subtype") != "success":
            raise Crashed(f"Claude Code refused to start: {reply.get('error')}")

    async def turn(self, turn: Turn) -> str:
        self._error = None
        prompt = {
            "type": "user",
            "uuid": (prompt_id := str(uuid.uuid4())),
            "message": {"role": "user", "content": prompts.render(turn)},
            "client_composed": True,  # or `@file` in a teammate's words would inline that file
        }
        result = await self._exchange(prompt_id, prompt)
        text = str(result.get("result") or "")
        if not result.get("is_error"):
            return text
        if self._error == "authentication_failed":
            raise LoginMissing(_LOGIN)
        if self._error == "rate_limit" or result.get("api_error_status") in (429, 529):
            raise RateLimited(text)
        raise TurnFailed(text or f"Claude Code failed: {result.get('errors')}")

    async def stop(self) -> None:
        asks = list(self._asks.values())
        for ask in asks:
            ask.cancel()
        if self._wire:
            await self._wire.stop()
            self._wire = None
        await asyncio.gather(*asks, return_exceptions=True)

    async def _exchange(self, key: str, message: Record) -> Record:
        if self._crash:
            raise self._crash
        reply: asyncio.Future[Record] = asyncio.get_running_loop().create_future()
        self._awaited = key, reply
        try:
            self._send(message)
            return await reply
        finally:
            self._awaited = None

    def _send(self, message: Record) -> None:
        if self._wire:
            self._wire.send(message)

    def _settle(self, outcome: Record | Exception) -> None:
        if self._awaited and not (reply := self._awaited[1]).done():
            if isinstance(outcome, Exception):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)

    def _ended(self, crash: Crashed) -> None:
        self._crash = crash
        self._settle(crash)
        self.host.crashed(str(crash))

    def _receive(self, message: Record) -> None:
        match message["type"], message.get("subtype"):
            case "control_request", _:
                self._control(message["request_id"], message["request"])
            case "control_response", _:
                self._settle(message["response"])
            case "control_cancel_request", _:
                if ask := self._asks.get(message["request_id"]):
                    ask.cancel()
            case "system", "init":
                self._began(message)
            case "system", "api_retry":
                self.host.report("member_retrying", reason=message.get("error"))
                if message.get("error_status") == 401 and message["attempt"] >= _LOGIN_RETRIES:
                    self._settle(LoginMissing(_LOGIN))
            case "assistant", _:
                self._said(message)
            case "result", _:
                self._finished(message)

    def _began(self, init: Record) -> None:
        self.host.session_started(init["session_id"])
        servers = {server["name"]: server["status"] for server in init.get("mcp_servers", ())}
        if servers.get(TOOL_SERVER) not in ("connected", "pending"):
            self._settle(Crashed("Claude Code could not reach the team tools on loopback."))

    def _said(self, message: Record) -> None:
        self._error = message.get("error")
        for block in message["message"]["content"]:
            if block["type"] == "text":
                self.host.report("member_said", text=block["text"])
            elif block["type"] == "tool_use":
                action = _action(block["name"], block["input"])
                self.host.report("tool_called", tool=action.tool, on=action.target[:500])

    def _finished(self, result: Record) -> None:
        awaited = self._awaited[0] if self._awaited else None
        # When a background command ends, Claude Code takes a turn that we did not ask for.
        if "origin" in result and awaited not in result.get("user_message_uuids", ()):
            self.host.spoke_unprompted(str(result.get("result") or ""))
        elif awaited != "start":
            self._settle(result)
        tokens, total = result.get("usage") or {}, result.get("total_cost_usd")
        kinds = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        taken_in = sum(tokens.get(kind) or 0 for kind in kinds)
        cost = None if total is None else max(total - self._cost, 0)
        self._cost = total or self._cost
        self.host.used(Usage(taken_in, tokens.get("output_tokens") or 0, cost))

    def _control(self, request_id: str, request: Record) -> None:
        if request["subtype"] == "can_use_tool":
            action = _action(request["tool_name"], request["input"])._replace(
                description=str(request.get("description") or ""),
                call_id=str(request.get("tool_use_id") or ""),
            )
            self._asks[request_id] = asyncio.create_task(self._relay(request_id, action))
        elif request["subtype"] == "hook_callback":
            action = _action(request["input"]["tool_name"], request["input"]["tool_input"])
            ours = action.tool.startswith(f"mcp__{TOOL_SERVER}__")
            reason = None if ours else self.host.forbids(action)
            denial = {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }
            self._answer(request_id, response={"hookSpecificOutput": denial} if reason else {})
        else:
            self._answer(request_id, subtype="error", error="crewpost does not support this.")

    async def _relay(self, request_id: str, action: Action) -> None:
        try:
            ending = await self.host.ask(action)
        finally:
            del self._asks[request_id]
        if ending.allow:
            given = action.input if ending.input is None else ending.input
            self._answer(request_id, response={"behavior": "allow", "updatedInput": given})
        else:
            self._answer(request_id, response={"behavior": "deny", "message": ending.reason})

    def _answer(self, request_id: str, **fields: object) -> None:
        response = {"subtype": "success", "request_id": request_id, **fields}
        self._send({"type": "control_response", "response": response})


def _program(settings: Settings) -> list[str]:
    remedy = "Install Claude Code: `npm install -g @anthropic-ai/claude-code`."
    return locate(settings.command or ["claude"], settings.folder, remedy)


def _command(launch: Launch) -> list[str]:
    assert launch.tools
    server = {
        "type": "http",
        "url": launch.tools.url,
        "alwaysLoad": True,  # or tool search would hide them
        "headers": {"Authorization": f"Bearer ${{{_TOKEN_VARIABLE}}}"},  # kept out of `ps`
    }
    options = {
        "input-format": "stream-json",
        "output-format": "stream-json",
        "permission-prompt-tool": "stdio",
        "permission-mode": "default",
        "allowedTools": f"mcp__{TOOL_SERVER}",
        "disallowedTools": _WITHHELD_TOOLS,
        "mcp-config": jsontext.encode_text({"mcpServers": {TOOL_SERVER: server}}),
        "append-system-prompt": launch.role,
        "model": launch.settings.model,
        "resume": launch.session,
        "system-prompt-snapshot": launch.session and "off",  # so that a changed role applies
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    return [*_program(launch.settings), "-p", "--verbose", *flags]


def _action(tool: str, given: Record) -> Action:
    kind, field = _ACTIONS.get(tool, ("tool", ""))
    target = str(given.get(field) or "") if field else tool
    if field == "url":
        try:
            # Node reads a backslash as a slash, which would make it fetch from another host.
            target = urlsplit(target.replace("\\", "/")).hostname or ""
        except ValueError:
            target = ""
    return Action(kind, target, tool, given)
