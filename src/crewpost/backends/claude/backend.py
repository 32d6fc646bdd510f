"""Claude Code as a member: its process, its turns and its control messages."""

import asyncio
import os
import uuid
from collections.abc import Awaitable, Coroutine
from contextlib import suppress

from crewpost.backends import claude_settings, prompts, steps, vendor_settings, versions
from crewpost.backends.base import (
    TOOL_SERVER,
    Backend,
    Crashed,
    Host,
    Interrupted,
    Launch,
    LoginMissing,
    Settings,
    Turn,
)
from crewpost.backends.claude import command, failures, sandbox
from crewpost.backends.claude.permissions import Permissions, action_of, denial
from crewpost.backends.claude.usage import UsageReporter
from crewpost.backends.transport.lines import JsonLines, note_unknown
from crewpost.model import jsontext
from crewpost.model.events.members import MemberRetrying, MemberSaid
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds

_ROUTINE_MESSAGES = ("system", "command_lifecycle", "keep_alive")
_TOOL_HOOKS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_BEFORE_MODEL_CALL = "PostToolBatch"
_INTERRUPT = {"type": "control_request", "request_id": "halt", "request": {"subtype": "interrupt"}}
_LAST_RESULT_SECONDS = 2
_TOTALS_SECONDS = 30
# One 401 may be a token that is about to be refreshed.
_LOGIN_RETRIES = 3


class ClaudeBackend(Backend):
    """Drives one Claude Code process, with one conversation in it."""

    is_model = True
    reports_cost = True
    names_model = True
    provider = "anthropic"
    keeps_failed_turns = True
    teams = True
    accepts = frozenset({"command", "prompt", "model", "isolated"})

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._wire: JsonLines | None = None
        self._permissions = Permissions(host)
        self._usage = UsageReporter(host)
        self._prompt_id: str | None = None
        self._result: asyncio.Future[Record] | None = None
        self._replies: dict[str, asyncio.Future[Record]] = {}
        """The awaited answers to our control requests, by request."""
        self._serving: dict[str, asyncio.Task[Record]] = {}
        """The control requests of Claude Code that have no answer yet."""
        self._crash: Crashed | None = None
        self._error: str | None = None
        self._rate_limit: Record = {}
        self._is_at_cap = False
        self._last_words = ""
        self._unknown: set[str] = set()
        self._settings_file: str | None = None

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.CLAUDE.check(settings)

    @classmethod
    def trusts(cls, folder: str) -> bool:
        return claude_settings.trusts(folder)

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        if "--bare" in (settings.command or ()):
            return "--bare turns hooks off. Remove it from `command`."
        return None

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return sandbox.needs(settings)

    @classmethod
    def has_own_sandbox(cls, settings: Settings) -> bool:
        return sandbox.has_own_sandbox(settings)

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return [*command.program(launch.settings), f"--resume={launch.session}"], {}

    async def start(self, launch: Launch) -> None:
        arguments = command.arguments(launch)
        if added := claude_settings.additions(launch):
            # The settings go into a file, since `ps` would show a key.
            self._settings_file = f"{launch.private_folder}/settings.json"
            vendor_settings.write_private(self._settings_file, jsontext.encode(added))
            arguments.append(f"--settings={self._settings_file}")
        self._crash = None
        self._rate_limit = {}
        self._usage = UsageReporter(self.host)
        self._wire = JsonLines(self.host, self._receive, self._ended)
        environment = command.environment(launch)
        if self.host.is_capped:
            environment |= command.UNDER_A_CAP
        await self._wire.start(arguments, launch.folder, environment)

        events = [*_TOOL_HOOKS, _BEFORE_MODEL_CALL] if self.host.is_capped else _TOOL_HOOKS
        hooks = {event: [{"hookCallbackIds": [event]}] for event in events}
        reply = await self._request("initialize", hooks=hooks)
        if reply.get("subtype") != "success":
            raise Crashed(f"Claude Code refused to start: {reply.get('error')}")
        if launch.session and self.host.is_capped:
            self._usage.resume_from(await self._session_totals() or {})

    async def turn(self, turn: Turn) -> str:
        self._error = None
        self._is_at_cap = False
        self._last_words = ""
        self._prompt_id = str(uuid.uuid4())
        prompt = {
            "type": "user",
            "uuid": self._prompt_id,
            "message": {"role": "user", "content": prompts.render(turn)},
            "client_composed": True,  # Else `@file` in a teammate's words would inline that file.
        }
        try:
            result = await self._result_of(prompt)
        finally:
            self._prompt_id = None
            self._permissions.end_turn()
        ending = str(result.get("terminal_reason"))
        if ending.startswith("aborted") or (self._is_at_cap and ending == "hook_stopped"):
            raise Interrupted
        if result.get("is_error"):
            raise failures.failure_of(result, self._error, self._rate_limit)
        return str(result.get("result") or self._last_words)

    def stop_at_cap(self) -> None:
        """The running tool calls finish, and the hook before the next model call ends the turn."""
        self._is_at_cap = True

    async def tell(self, text: str) -> None:
        self._permissions.keep_note(text)

    def interrupt(self) -> None:
        if self._prompt_id:
            self._send(_INTERRUPT)

    async def stop(self) -> None:
        serving = list(self._serving.values())
        for task in serving:
            task.cancel()
        if self._wire and self._usage.has_unbilled_calls:
            # Only a turn's result says what the turn has cost.
            with suppress(TimeoutError, Crashed, LoginMissing):
                async with asyncio.timeout(_LAST_RESULT_SECONDS):
                    await self._result_of(_INTERRUPT)
        if self._wire:
            await self._wire.stop()
            self._wire = None
        if self._settings_file:
            with suppress(FileNotFoundError):
                os.remove(self._settings_file)
        await asyncio.gather(*serving, return_exceptions=True)
        self._usage.end_stream()

    # What we ask of Claude Code

    async def _result_of(self, message: Record) -> Record:
        self._result = asyncio.get_running_loop().create_future()
        try:
            return await self._exchange(message, self._result)
        finally:
            self._result = None

    async def _request(self, subtype: str, **fields: object) -> Record:
        request_id = str(uuid.uuid4())
        request = {"subtype": subtype, **fields}
        message = {"type": "control_request", "request_id": request_id, "request": request}
        self._replies[request_id] = asyncio.get_running_loop().create_future()
        try:
            return await self._exchange(message, self._replies[request_id])
        finally:
            del self._replies[request_id]

    async def _exchange(self, message: Record, answer: Awaitable[Record]) -> Record:
        if self._crash:
            raise self._crash
        self._send(message)
        return await answer

    def _send(self, message: Record) -> None:
        if self._wire:
            self._wire.send(message)

    async def _session_totals(self) -> Record | None:
        """What the session has used, by model. None if Claude Code does not say."""
        with suppress(TimeoutError, LookupError, Crashed):
            async with asyncio.timeout(_TOTALS_SECONDS):
                reply = await self._request("get_usage", skip_behaviors=True)
            return dict(reply["response"]["session"]["model_usage"])
        return None

    # What Claude Code tells us

    def _ended(self, crash: Crashed) -> None:
        self._crash = crash
        for awaited in (self._result, *self._replies.values()):
            _settle(awaited, crash)
        self.host.crashed(str(crash))

    def _receive(self, message: Record) -> None:
        match message["type"], message.get("subtype"):
            case "stream_event", _:
                self._streamed(message["event"])
            case "control_request", _:
                self._serve(message["request_id"], message["request"])
            case "control_response", _:
                _settle(self._replies.get(message["response"]["request_id"]), message["response"])
            case "control_cancel_request", _:
                if task := self._serving.get(message["request_id"]):
                    task.cancel()
            case "system", "init":
                self._began(message)
            case "system", "api_retry":
                self._retrying(message)
            case "rate_limit_event", _:
                self._rate_limit = message["rate_limit_info"]
            case "assistant", _:
                self._said(message)
            case "user", _:
                self._heard_results(message["message"]["content"])
            case "result", _:
                self._finished(message)
            case kind, _ if kind not in _ROUTINE_MESSAGES:
                note_unknown(self.host, kind, self._unknown)

    def _began(self, init: Record) -> None:
        self.host.session_started(init["session_id"])
        servers = {server["name"]: server["status"] for server in init.get("mcp_servers", ())}
        if servers.get(TOOL_SERVER) not in ("connected", "pending"):
            _settle(
                self._result, Crashed("Claude Code could not reach the team tools on loopback.")
            )

    def _streamed(self, event: Record) -> None:
        if self._is_at_cap and event["type"] == "message_start":
            self.interrupt()  # No hook has ended the turn.
        self._usage.streamed(event)

    def _retrying(self, retry: Record) -> None:
        self.host.record(MemberRetrying(reason=retry.get("error")))
        if retry.get("error_status") == 401 and retry["attempt"] >= _LOGIN_RETRIES:
            _settle(self._result, LoginMissing(failures.LOGIN_ADVICE))

    def _said(self, message: Record) -> None:
        is_subagent = bool(message.get("parent_tool_use_id"))
        self._error = message.get("error")
        self._usage.said(message["message"])
        for block in message["message"]["content"]:
            if block["type"] == "text":
                if not is_subagent:
                    self._last_words = block["text"]
                self.host.record(MemberSaid(text=block["text"]))
            elif block["type"] == "tool_use":
                action = action_of(block["name"], block["input"])
                self.host.record(steps.call(action._replace(call_id=block["id"])))

    def _heard_results(self, content: str | list[Record]) -> None:
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_result":
                failed = bool(block.get("is_error"))
                self.host.record(steps.result(block["tool_use_id"], block.get("content"), failed))

    def _finished(self, result: Record) -> None:
        # When a background command ends, Claude Code takes a turn that we did not ask for.
        if "origin" in result and self._prompt_id not in result.get("user_message_uuids", ()):
            self.host.spoke_unprompted(str(result.get("result") or ""))
        else:
            _settle(self._result, result)
        self._usage.bill_turn(result)

    # What Claude Code asks of us

    def _serve(self, request_id: str, request: Record) -> None:
        match request["subtype"], request.get("callback_id"):
            case "can_use_tool", _:
                self._answer_later(request_id, self._permissions.ask(request))
            case "hook_callback", "PreToolUse":
                self._answer_later(request_id, self._before_tool_call(request["input"]))
            case "hook_callback", "PostToolUse" | "PostToolUseFailure":
                self._answer(request_id, response=self._permissions.after_call(request["input"]))
            case "hook_callback", "PostToolBatch":
                self._answer_later(request_id, self._before_model_call(request["input"]))
            case _:
                self._answer(request_id, subtype="error", error="crewpost does not support this.")

    async def _before_tool_call(self, call: Record) -> Record:
        if self.host.is_capped and call["tool_name"] in command.TOOLS_THAT_CALL_A_MODEL:
            await self._bill_so_far()
            if self._is_at_cap:
                return denial("The team has reached its limit on spending.")
        return self._permissions.before_call(call)

    async def _bill_so_far(self) -> None:
        totals = await self._session_totals()
        if totals is None:
            self.host.billed([])
        else:
            self._usage.bill_so_far(totals)

    async def _before_model_call(self, call: Record) -> Record:
        await self._bill_so_far()
        if not self._is_at_cap:
            return {}
        if call.get("agent_id"):
            self.interrupt()  # A subagent's hook ends only the subagent.
        return {"continue": False}

    def _answer_later(self, request_id: str, response: Coroutine[None, None, Record]) -> None:
        def answer(task: asyncio.Task[Record]) -> None:
            del self._serving[request_id]
            if not task.cancelled():
                self._answer(request_id, response=task.result())

        self._serving[request_id] = asyncio.create_task(response)
        self._serving[request_id].add_done_callback(answer)

    def _answer(self, request_id: str, **fields: object) -> None:
        response = {"subtype": "success", "request_id": request_id, **fields}
        self._send({"type": "control_response", "response": response})


def _settle(awaited: asyncio.Future[Record] | None, outcome: Record | Exception) -> None:
    if awaited is None or awaited.done():
        return
    if isinstance(outcome, Exception):
        awaited.set_exception(outcome)
    else:
        awaited.set_result(outcome)
