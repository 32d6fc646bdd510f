"""The user's own Claude Code, as one long-lived process speaking stream-json.

The control messages are those that the Agent SDK uses. They are not in `claude --help`, so the
tests pin them against the real program.
"""

import asyncio
import os
import uuid
from collections.abc import Collection
from contextlib import suppress

from crewpost.backends import claude_settings, prompts, steps, vendor_settings
from crewpost.backends.base import (
    TOKEN_VARIABLE,
    TOOL_SERVER,
    Backend,
    Crashed,
    Host,
    Interrupted,
    Launch,
    LoginMissing,
    RateLimited,
    Settings,
    Turn,
    TurnFailed,
    Usage,
    host_of,
    locate,
)
from crewpost.backends.transport.lines import JsonLines, note_unknown
from crewpost.model import jsontext
from crewpost.model.events.members import MemberRetrying, MemberSaid
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action, Kind

# Set for whatever a Claude Code session starts. A member is a session of its own.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT")

# These need a user at the keyboard, bypass the team's mail, leave the workspace, or start
# turns that no one asked for.
_WITHHELD_TOOLS = (
    "AskUserQuestion,EnterPlanMode,ExitPlanMode,SendMessage,ListAgents,"
    "EnterWorktree,ExitWorktree,CronCreate,CronDelete,CronList,ScheduleWakeup,Monitor"
)
_ACTIONS: dict[str, tuple[Kind, str]] = {
    "Bash": ("run", "command"),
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
_AFTER_A_CALL = ("PostToolUse", "PostToolUseFailure")
_ANY_COMMAND = ""
_ROUTINE = ("system", "control_response", "command_lifecycle", "keep_alive")
_INPUT_COUNTS = (
    *("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
    *("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"),
)
_OUTPUT_COUNTS = ("output_tokens", "outputTokens")
_INTERRUPT = {"type": "control_request", "request_id": "halt", "request": {"subtype": "interrupt"}}
_LAST_RESULT_SECONDS = 2
# One 401 may be a token that is about to be refreshed.
_LOGIN_RETRIES = 3
_LOGIN = "Claude Code is not logged in. Set ANTHROPIC_API_KEY, or run `claude` and log in."


class ClaudeBackend(Backend):
    is_model = True
    reports_cost = True
    teams = True
    accepts = frozenset({"command", "prompt", "model", "isolated"})

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._wire: JsonLines | None = None
        self._awaited: tuple[str, asyncio.Future[Record]] | None = None
        self._asks: dict[str, asyncio.Task[None]] = {}
        self._crash: Crashed | None = None
        self._error: str | None = None
        self._last_words = ""
        self._unbilled: dict[str, Record] = {}
        self._unknown: set[str] = set()
        self._settings_file: str | None = None
        self._approval_notes: dict[str, str] = {}
        """By the id of the call whose result is to carry the note."""

    @classmethod
    def check(cls, settings: Settings) -> None:
        _program(settings)

    @classmethod
    def trusts(cls, folder: str) -> bool:
        return claude_settings.trusts(folder)

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        return (
            "--bare turns hooks off. Remove it." if "--bare" in (settings.command or ()) else None
        )

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*_program(launch.settings), f"--resume={launch.session}"], {}

    async def start(self, launch: Launch) -> None:
        assert launch.tools
        environment = {k: v for k, v in launch.environment.items() if k not in _SESSION_VARIABLES}
        environment[TOKEN_VARIABLE] = launch.tools.token
        environment.pop("CLAUDE_CODE_SIMPLE", None)  # it turns hooks off, ours too
        # Work in the background would outlast its turn, and report to whatever task came next.
        environment.setdefault("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
        environment |= vendor_settings.proxy_exceptions(environment)
        command = _command(launch)
        if added := claude_settings.additions(launch):
            # In a file, since `ps` would show a key.
            self._settings_file = f"{launch.private_folder}/settings.json"
            vendor_settings.write_private(self._settings_file, jsontext.encode(added))
            command.append(f"--settings={self._settings_file}")
        self._crash = None
        self._wire = JsonLines(self.host, self._receive, self._ended)
        await self._wire.start(command, launch.folder, environment)
        # Claude Code asks only about what its own settings leave open. The hook sees every call.
        hooks = {"PreToolUse": [{"hookCallbackIds": ["policy"]}]}
        hooks |= {event: [{"hookCallbackIds": ["note"]}] for event in _AFTER_A_CALL}
        request = {"subtype": "initialize", "hooks": hooks}
        reply = await self._exchange(
            "start", {"type": "control_request", "request_id": "start", "request": request}
        )
        if reply.get("subtype") != "success":
            raise Crashed(f"Claude Code refused to start: {reply.get('error')}")

    async def turn(self, turn: Turn) -> str:
        self._error, self._last_words = None, ""
        prompt = {
            "type": "user",
            "uuid": (prompt_id := str(uuid.uuid4())),
            "message": {"role": "user", "content": prompts.render(turn)},
            "client_composed": True,  # or `@file` in a teammate's words would inline that file
        }
        try:
            result = await self._exchange(prompt_id, prompt)
        finally:
            for note in self._approval_notes.values():
                self.host.note(note)
            self._approval_notes.clear()
        text = str(result.get("result") or "")
        if str(result.get("terminal_reason")).startswith("aborted"):
            raise Interrupted
        if not result.get("is_error"):
            return text or self._last_words
        if self._error == "authentication_failed":
            raise LoginMissing(_LOGIN)
        if self._error == "rate_limit" or result.get("api_error_status") in (429, 529):
            raise RateLimited(text)
        raise TurnFailed(text or f"Claude Code failed: {result.get('errors')}")

    def interrupt(self) -> None:
        if self._awaited and self._awaited[0] != "start":
            self._send(_INTERRUPT)

    async def stop(self) -> None:
        asks = list(self._asks.values())
        for ask in asks:
            ask.cancel()
        if self._wire and self._unbilled and not self._crash:
            # Only a turn's result says what it cost.
            with suppress(TimeoutError, Crashed, LoginMissing):
                async with asyncio.timeout(_LAST_RESULT_SECONDS):
                    await self._exchange("stop", _INTERRUPT)
        if self._wire:
            await self._wire.stop()
            self._wire = None
        if self._settings_file:
            with suppress(FileNotFoundError):
                os.remove(self._settings_file)
        await asyncio.gather(*asks, return_exceptions=True)
        if self._unbilled:  # a turn that was cut short has no result to say what it cost
            self._bill(self._unbilled.values(), None)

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
            case "control_response", _ if message["response"]["request_id"] == "start":
                self._settle(message["response"])
            case "control_cancel_request", _:
                if ask := self._asks.get(message["request_id"]):
                    ask.cancel()
            case "system", "init":
                self._began(message)
            case "system", "api_retry":
                self.host.record(MemberRetrying(reason=message.get("error")))
                if message.get("error_status") == 401 and message["attempt"] >= _LOGIN_RETRIES:
                    self._settle(LoginMissing(_LOGIN))
            case "assistant", _:
                self._said(message)
            case "user", _:
                self._heard_results(message["message"]["content"])
            case "result", _:
                self._finished(message)
            case kind, _ if kind not in _ROUTINE:
                note_unknown(self.host, kind, self._unknown)

    def _began(self, init: Record) -> None:
        self.host.session_started(init["session_id"])
        servers = {server["name"]: server["status"] for server in init.get("mcp_servers", ())}
        if servers.get(TOOL_SERVER) not in ("connected", "pending"):
            self._settle(Crashed("Claude Code could not reach the team tools on loopback."))

    def _said(self, message: Record) -> None:
        self._error = message.get("error")
        self._unbilled[message["message"]["id"]] = message["message"].get("usage") or {}
        for block in message["message"]["content"]:
            if block["type"] == "text":
                if not message.get("parent_tool_use_id"):
                    self._last_words = block["text"]
                self.host.record(MemberSaid(text=block["text"]))
            elif block["type"] == "tool_use":
                action = _action(block["name"], block["input"])
                self.host.record(steps.call(action._replace(call_id=block["id"])))

    def _heard_results(self, content: str | list[Record]) -> None:
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_result":
                failed = bool(block.get("is_error"))
                self.host.record(steps.result(block["tool_use_id"], block.get("content"), failed))

    def _finished(self, result: Record) -> None:
        awaited = self._awaited[0] if self._awaited else None
        # When a background command ends, Claude Code takes a turn that we did not ask for.
        if "origin" in result and awaited not in result.get("user_message_uuids", ()):
            self.host.spoke_unprompted(str(result.get("result") or ""))
        elif awaited != "start":
            self._settle(result)
        # Not `total_cost_usd`: after a resume that starts at 0 or where it was, by how it ended.
        models = result.get("model_usage_since_last_result")
        if models is None:
            self._bill([result.get("usage") or {}], None)
        else:
            self._bill(models.values(), sum(model.get("costUSD") or 0 for model in models.values()))

    def _bill(self, counts: Collection[Record], cost: float | None) -> None:
        taken_in = sum(count.get(name) or 0 for count in counts for name in _INPUT_COUNTS)
        written = sum(count.get(name) or 0 for count in counts for name in _OUTPUT_COUNTS)
        self._unbilled = {}
        self.host.used(Usage(taken_in, written, cost))

    def _control(self, request_id: str, request: Record) -> None:
        if request["subtype"] == "can_use_tool":
            action = _action(request["tool_name"], request["input"])._replace(
                description=str(request.get("description") or ""),
                call_id=str(request.get("tool_use_id") or ""),
            )
            self._asks[request_id] = asyncio.create_task(self._relay(request_id, action))
        elif request["subtype"] == "hook_callback" and request["callback_id"] == "note":
            self._answer(request_id, response=self._notes_after(request["input"]))
        elif request["subtype"] == "hook_callback":
            action = _action(request["input"]["tool_name"], request["input"]["tool_input"])
            if action.kind == "tool" and not action.tool.startswith("mcp__"):
                action = action._replace(kind="own")  # if it needs permission, an ask follows
            ours = action.tool.startswith(f"mcp__{TOOL_SERVER}__")
            reason = None if ours else self.host.gate.forbids(action)
            if action.tool.endswith("__finish_task") and request["input"].get("agent_id"):
                reason = "A subagent cannot finish the task. Report to the agent that started you."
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
            decision = await self.host.gate.ask(action)
        finally:
            del self._asks[request_id]
        if decision.note:
            self._keep_note(action, prompts.approval_note(decision))
        if decision.allow:
            given = action.input if decision.input is None else decision.input
            self._answer(request_id, response={"behavior": "allow", "updatedInput": given})
        else:
            self._answer(request_id, response={"behavior": "deny", "message": decision.reason})

    def _keep_note(self, action: Action, note: str) -> None:
        # The sandbox asks in the middle of a command, and does not say which command.
        key = _ANY_COMMAND if action.tool == "SandboxNetworkAccess" else action.call_id
        self._approval_notes[key] = f"{self._approval_notes.get(key, '')}\n{note}".strip()

    def _notes_after(self, call: Record) -> Record:
        keys = [call["tool_use_id"]]
        if call["tool_name"] == "Bash":
            keys.append(_ANY_COMMAND)
        notes = [self._approval_notes.pop(key) for key in keys if key in self._approval_notes]
        if not notes:
            return {}
        output = {"hookEventName": call["hook_event_name"], "additionalContext": "\n".join(notes)}
        return {"hookSpecificOutput": output}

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
        "headers": {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"},  # kept out of `ps`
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
    if launch.settings.isolated:
        flags += ["--setting-sources=", "--strict-mcp-config"]
    return [*_program(launch.settings), "-p", "--verbose", *flags]


def _action(tool: str, given: Record) -> Action:
    kind, field = _ACTIONS.get(tool, ("tool", ""))
    target = str(given.get(field) or "") if field else tool
    return Action(kind, host_of(target) if field == "url" else target, tool, given)
