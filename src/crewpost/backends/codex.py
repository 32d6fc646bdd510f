"""The user's own Codex, through `codex app-server`.

Inside its sandbox Codex asks nothing, and the user's own rules may let commands out unasked. So a
hook puts every call to us first. The sandbox stays, and an allowed call may ask to leave it.
"""

import asyncio
import os
from contextlib import suppress

import crewpost
from crewpost.backends import codex_calls, codex_settings, prompts
from crewpost.backends.base import (
    HOOK_TOOL,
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
    locate,
)
from crewpost.backends.transport.lines import note_unknown
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model import jsontext
from crewpost.model.events.members import EventUnknown, MemberRetrying, MemberSaid
from crewpost.model.jsontext import Record
from crewpost.team.permissions import read_only
from crewpost.team.permissions.answers import Decision
from crewpost.team.permissions.policy import Action

# A hook that times out lets its call through, so it must outlast any wait for a user.
_HOOK_SECONDS = 10**9 + 60
_HOOK = {
    "type": "mcp_tool",
    "server": TOOL_SERVER,
    "tool": HOOK_TOOL,
    "timeout": _HOOK_SECONDS,
    "input": {"tool": "${tool_name}", "input": "${tool_input}", "id": "${tool_use_id}"},
}
_ROUTINE = (
    *("item/", "thread/", "turn/", "hook/", "account/", "mcpServer/", "remoteControl/"),
    *("skills/", "model/", "app/", "warning", "configWarning", "deprecationNotice"),
)
# Its sandbox makes these, empty, for the time of a command, and leaves them if it is ended then.
_GUARDED_FOLDERS = (".git", ".codex", ".agents", ".aws")
_RATE_LIMITS = ("usageLimitExceeded", "rateLimitExceeded", "serverOverloaded")
_LOGIN = "Codex is not logged in. Run `codex login`, or set your provider's key."


class CodexBackend(Backend):
    is_model = True
    accepts = frozenset({"command", "prompt", "model", "isolated"})

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._rpc: Rpc | None = None
        self._thread = self._last_words = self._folder = ""
        self._turn: str | None = None
        self._interrupting = False
        self._sandboxes: dict[bool, Record] = {}
        self._usage = Usage()
        self._allowed: dict[str, Action] = {}
        self._changes: dict[str, list[Record]] = {}
        self._outside_calls: dict[str, list[Action]] = {}
        self._absent: list[str] = []
        self._hooks: set[asyncio.Task[Record]] = set()
        self._unknown: set[str] = set()

    @classmethod
    def check(cls, settings: Settings) -> None:
        _program(settings)

    @classmethod
    def trusts(cls, folder: str) -> bool:
        return bool(codex_settings.recorded_trust(folder))

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        command = [*_command(launch), "--no-daemon", "resume", str(launch.session)]
        return command, codex_settings.variables(launch)

    async def start(self, launch: Launch) -> None:
        self._folder = launch.folder
        guarded = (os.path.join(self._folder, name) for name in _GUARDED_FOLDERS)
        self._absent = [path for path in guarded if not os.path.lexists(path)]
        handlers = {
            "item/commandExecution/requestApproval": self._command_asked,
            "item/fileChange/requestApproval": self._change_asked,
            "mcpServer/elicitation/request": self._elicited,
        }
        self._rpc = rpc = Rpc(self.host, self._notified, handlers)
        environment = {**launch.environment, **codex_settings.variables(launch)}
        await rpc.start([*_command(launch), "app-server"], self._folder, environment)
        try:
            await rpc.call(
                "initialize", clientInfo={"name": "crewpost", "version": crewpost.__version__}
            )
            rpc.notify("initialized")
            await self._open_thread(rpc, launch)
        except (RpcError, LookupError) as error:
            raise Crashed(f"Codex refused to start: {error}") from error

    async def turn(self, turn: Turn) -> str:
        assert self._rpc
        self._last_words, self._usage, self._interrupting = "", Usage(), False
        started = self._rpc.send(
            "turn/start",
            threadId=self._thread,
            input=[{"type": "text", "text": prompts.render(turn)}],
            sandboxPolicy=self._sandboxes[turn.read_only],
        )
        # Awaited together: a quick turn's end can arrive in the same read as its start.
        decision = asyncio.ensure_future(self._rpc.expect("turn"))
        try:
            await self._rpc.expect(started)
            self.host.session_started(self._thread)
            ended = await decision
        finally:
            decision.cancel()
            await asyncio.gather(decision, return_exceptions=True)
            self._end_turn()
        if ended["status"] == "interrupted":
            raise Interrupted
        if ended["status"] != "completed":
            raise _failure(ended.get("error") or {})
        return self._last_words

    @property
    def turn_tokens(self) -> int:
        return self._usage.input_tokens + self._usage.output_tokens if self._turn else 0

    def interrupt(self) -> None:
        self._interrupting = True
        if self._rpc and self._turn:
            self._rpc.send("turn/interrupt", threadId=self._thread, turnId=self._turn)

    async def stop(self) -> None:
        # Ended before its hooks are, so that none of them can fail open.
        if self._rpc:
            await self._rpc.stop()
            self._rpc = None
        for hook in self._hooks:
            hook.cancel()
        for path in self._absent:
            with suppress(OSError):
                os.rmdir(path)

    async def hook(self, call: Record) -> Record:
        judging = asyncio.create_task(self._judge(call))
        self._hooks.add(judging)
        await asyncio.wait([judging])
        self._hooks.discard(judging)
        failed = judging.cancelled() or judging.exception()
        verdict = _denial("The request was withdrawn.") if failed else judging.result()
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}} if verdict else {}

    async def _judge(self, call: Record) -> Record:
        given = call["input"] if isinstance(call["input"], dict) else {"input": call["input"]}
        action = codex_calls.from_hook(call["tool"], given, call["id"])
        if action.tool.startswith(f"mcp__{TOOL_SERVER}__"):
            return {}
        if reason := self.host.gate.forbids(action):
            return _denial(reason)
        if action.tool.startswith("mcp__"):  # Codex asks about these itself, as the user has set it
            self._outside_calls.setdefault(action.tool.split("__")[1], []).append(action)
            return {}
        # A shell call can name a folder to run in, and the hook is not told which.
        if call["tool"] == "Bash" and action.kind == "edit" and not codex_calls.is_absolute(action):
            return _denial("Give the patch absolute paths, or use the apply_patch tool.")
        if self.host.gate.is_harmless(action):
            if action.kind != "run":
                return {}
            confined = codex_calls.confined(action.target, self._folder)
            return {"permissionDecision": "allow", "updatedInput": {"command": confined}}
        decision = await self._ask(action)
        if not decision.allow:
            return _denial(decision.reason)
        if decision.input in (None, given):
            self._allowed[action.call_id] = action
            return {}
        changed = codex_calls.from_hook(call["tool"], decision.input or {}, action.call_id)
        self._allowed[action.call_id] = changed
        return {"permissionDecision": "allow", "updatedInput": decision.input}

    async def _ask(self, action: Action) -> Decision:
        decision = await self.host.gate.ask(action)
        if decision.note:
            await self._steer(prompts.approval_note(decision))
        return decision

    async def _steer(self, text: str) -> None:
        """Add words to the running turn. The model reads them with the call's result."""
        assert self._rpc
        try:
            await self._rpc.call(
                "turn/steer",
                threadId=self._thread,
                expectedTurnId=self._turn,
                input=[{"type": "text", "text": text}],
            )
        except (RpcError, Crashed):
            self.host.note(text)  # The turn has ended.

    async def _open_thread(self, rpc: Rpc, launch: Launch) -> None:
        assert launch.tools
        hooks = {"features.hooks": True, "hooks.PreToolUse": [{"hooks": [_HOOK]}]}
        # Codex runs only hooks whose hash is trusted, and tells the hash only within a thread.
        trial = await rpc.call(
            "thread/start", cwd=self._folder, ephemeral=True, sandbox="read-only", config=hooks
        )
        ours = await self._our_hook(rpc, trial["thread"]["id"])
        rpc.send("thread/unsubscribe", threadId=trial["thread"]["id"])
        config = hooks | {
            "hooks.state": {ours["key"]: {"trusted_hash": ours["currentHash"], "enabled": True}},
            "agents.enabled": False,  # its own mail and spawning would bypass the team's
            "features.unified_exec_tty": False,  # no hook sees what is typed into a terminal
            "features.goals": False,  # a goal starts turns that no one asked for
            f"mcp_servers.{TOOL_SERVER}": {
                **codex_settings.tool_server(launch.tools),
                "required": True,
                "default_tools_approval_mode": "approve",
                "tool_timeout_sec": _HOOK_SECONDS,
            },
        }
        if any(rule.startswith(("net:", "tool:")) for rule in map(str.lower, launch.deny)):
            config["web_search"] = "disabled"  # it runs at the vendor, where no rule reaches
        opened = await rpc.call(
            "thread/resume" if launch.session else "thread/start",
            **{"threadId": launch.session, "excludeTurns": True} if launch.session else {},
            cwd=self._folder,
            model=launch.settings.model,
            approvalPolicy="on-request",
            approvalsReviewer="user",
            sandbox="workspace-write",
            developerInstructions=launch.role,
            config=config,
        )
        self._thread = opened["thread"]["id"]
        self._sandboxes = {False: opened["sandbox"], True: {"type": "readOnly"}}
        if (await self._our_hook(rpc, self._thread))["trustStatus"] != "trusted":
            raise Crashed("Codex does not run crewpost's hook, so no rule would hold.")
        if (await rpc.call("account/read")).items() >= _LOGGED_OUT.items():
            raise LoginMissing(_LOGIN)

    async def _our_hook(self, rpc: Rpc, thread: str) -> Record:
        listed = await rpc.call("hooks/list", threadId=thread)
        for hook in listed["data"][0]["hooks"]:
            if hook.get("server") == TOOL_SERVER and hook["enabled"]:
                return dict(hook)
        raise Crashed("Codex does not take crewpost's hook, so no rule would hold.")

    def _notified(self, method: str, news: Record) -> None:
        assert self._rpc
        if news.get("threadId", self._thread) != self._thread:
            return
        item = news.get("item") or {}
        match method, item.get("type"):
            case "turn/started", _:
                self._turn = news["turn"]["id"]
                if self._interrupting:
                    self.interrupt()
            case "turn/completed", _:
                self._rpc.settle("turn", news["turn"])
            case "thread/tokenUsage/updated", _ if self._turn == news.get("turnId"):
                last, so_far = news["tokenUsage"]["last"], self._usage
                self._usage = Usage(
                    so_far.input_tokens + last["inputTokens"],
                    so_far.output_tokens + last["outputTokens"],
                )
            case "item/completed", "agentMessage":
                self._last_words = item["text"]
                self.host.record(MemberSaid(text=item["text"]))
            case "item/started", "commandExecution" | "mcpToolCall" | "fileChange":
                self._changes[item["id"]] = item.get("changes", [])
                self.host.record(codex_calls.call_in(item))
            case "item/completed", "commandExecution" | "fileChange":
                self.host.record(codex_calls.result_in(item))
            case "item/completed", "mcpToolCall":
                self.host.record(codex_calls.result_in(item))
                waiting = self._outside_calls.get(codex_calls.server_key(item["server"]), [])
                waiting[:] = [action for action in waiting if action.call_id != item["id"]]
            case "serverRequest/resolved", _:
                self._rpc.cancel_served(news["requestId"])
            case "error", _ if news.get("willRetry"):
                self.host.record(MemberRetrying(reason=news["error"]["message"]))
            case _ if not method.startswith((*_ROUTINE, "error")):
                note_unknown(self.host, method, self._unknown)

    def _end_turn(self) -> None:
        self._turn = None
        for hook in self._hooks:
            hook.cancel()
        self._allowed.clear()
        self._changes.clear()
        self._outside_calls.clear()
        self.host.used(self._usage)

    async def _command_asked(self, asked: Record) -> Record:
        action = codex_calls.from_command_request(asked)
        elsewhere = not read_only.inside(asked.get("cwd") or ".", self._folder)
        if action.kind == "run" and elsewhere:
            moved = f"cd {asked['cwd']} && {action.target}"
            action = action._replace(target=moved, input={"command": moved})
        earlier = self._allowed.get(action.call_id)
        same = earlier is not None and (earlier.kind, earlier.target) == (
            action.kind,
            action.target,
        )
        return await self._decide(action, settled=same)

    async def _change_asked(self, asked: Record) -> Record:
        call_id = asked["itemId"]
        action = codex_calls.from_file_changes(self._changes[call_id], call_id)
        earlier = self._allowed.get(call_id)
        same = earlier is not None and self._paths(earlier) == self._paths(action)
        return await self._decide(action, settled=same)

    async def _decide(self, action: Action, *, settled: bool) -> Record:
        """An allowed call is not put to anyone a second time because it needs the sandbox open."""
        if settled:
            return {"decision": "accept"}
        decision = await self._ask(action)
        if decision.allow and decision.input in (None, action.input):
            return {"decision": "accept"}
        self.host.note(
            decision.reason or f"Use this instead: {jsontext.encode_text(decision.input)}"
        )
        return {"decision": "decline"}

    async def _elicited(self, asked: Record) -> Record:
        # It does not say which call it asks about, so every open call to that server is put.
        calls = list(self._outside_calls.get(codex_calls.server_key(asked["serverName"]), ()))
        if not calls or (asked.get("requestedSchema") or {}).get("properties"):
            self.host.record(EventUnknown(kind=f"a question from {asked['serverName']}"))
            return {"action": "decline"}
        for action in calls:
            decided = await self._decide(action, settled=action.call_id in self._allowed)
            if decided["decision"] != "accept":
                return {"action": "decline"}
            self._allowed[action.call_id] = action
        return {"action": "accept", "content": {}}

    def _paths(self, action: Action) -> set[str]:
        return {os.path.realpath(os.path.join(self._folder, part.target)) for part in action.parts}


_LOGGED_OUT = {"account": None, "requiresOpenaiAuth": True}


def _program(settings: Settings) -> list[str]:
    remedy = "Install Codex: `npm install -g @openai/codex`."
    return locate(settings.command or ["codex"], settings.folder, remedy)


def _command(launch: Launch) -> list[str]:
    return [*_program(launch.settings), "-c", codex_settings.trust_setting(launch)]


def _denial(reason: str) -> Record:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _failure(error: Record) -> Exception:
    message, kind = str(error.get("message")), error.get("codexErrorInfo")
    inner = next(iter(kind.values()), None) if isinstance(kind, dict) else None
    status = inner.get("httpStatusCode") if isinstance(inner, dict) else None
    if kind == "unauthorized" or status == 401 or "Missing environment variable" in message:
        return LoginMissing(f"{_LOGIN} It said: {message}")
    if kind in _RATE_LIMITS or status == 429:
        return RateLimited(message)
    return TurnFailed(message)
