"""An ACP agent as a member: its process, its session and its prompts."""

import asyncio
import os
import re
import sys
from collections.abc import Mapping

from crewpost.backends import prompts, vendor_settings
from crewpost.backends.acp import calls, failures, permissions
from crewpost.backends.acp.permissions import Permissions
from crewpost.backends.acp.steps import StepRecorder, has_ended
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import (
    TOKEN_VARIABLE,
    TOOL_SERVER,
    Backend,
    Crashed,
    Host,
    Interrupted,
    Launch,
    LoginMissing,
    Settings,
    ToolAccess,
    Turn,
    TurnFailed,
    locate,
)
from crewpost.backends.transport import mcp_bridge
from crewpost.backends.transport.lines import note_unknown
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

_PROVIDER_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
_ROUTINE_UPDATES = (
    "agent_thought_chunk",
    "available_commands_update",
    "config_option_update",
    "current_mode_update",
    "plan",
    "session_info_update",
    "user_message_chunk",
)


class AcpBackend(Backend):
    """Drives an agent by the protocol alone. A subclass adds what it knows about one agent."""

    is_model = True
    accepts = frozenset({"command", "prompt", "always_asks"})
    login = "The agent is not logged in. Start it by hand and log in."
    reports_each_reply = False
    """Whether a `usage_update` marks each reply of its model."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._rpc: Rpc | None = None
        self._session = ""
        self._role: str | None = None
        self._team_tools: list[str] = []
        self._usage = UsageMeter(host)
        self._steps = StepRecorder(host)
        self._permissions = Permissions(host)
        self._asked: set[str] = set()
        self._prompt_id: int | None = None
        self._note_is_due = False
        self._held_for_note = False
        self._interrupted = False
        self._unknown: set[str] = set()

    @classmethod
    def check(cls, settings: Settings) -> None:
        cls.program(settings)

    @classmethod
    def program(cls, settings: Settings) -> list[str]:
        return locate(settings.command or [], settings.folder, "Install it, or give its path.")

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        if settings.always_asks:
            return None
        return "If the agent is set to ask before every call, say so with always_asks = true."

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        """An unknown agent may keep its sessions anywhere in the home folder."""
        providers = [os.environ.get(name, "") for name in _PROVIDER_VARIABLES]
        return AgentNeeds(folders=[os.path.expanduser("~")], providers=providers)

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        exceptions = vendor_settings.proxy_exceptions(launch.environment)
        return self.program(launch.settings), {**launch.environment, **exceptions}

    def tool_of(self, call: Record) -> str:
        return calls.tool_of(call)

    def action_of(self, call: Record) -> Action:
        return calls.action_of(call, self.tool_of(call))

    def usage_meter(self, launch: Launch) -> UsageMeter:
        return UsageMeter(self.host)

    def failure_of(self, error: RpcError) -> Exception:
        return failures.failure_of(error, self.login)

    async def start(self, launch: Launch) -> None:
        assert launch.tools
        self._role = launch.role
        self._team_tools = list(launch.tools.names)
        self._usage = self.usage_meter(launch)
        self._rpc = Rpc(self.host, self._notified, {"session/request_permission": self._ask})
        command, environment = self.command(launch)
        await self._rpc.start(command, launch.folder, environment)
        try:
            self._session, opened = await _open_session(self._rpc, launch)
        except (RpcError, LookupError) as error:
            if isinstance(error, RpcError) and error.code == failures.AUTH_REQUIRED:
                raise LoginMissing(f"{self.login} It said: {error}") from error
            raise Crashed(f"The agent refused to start: {error}") from error
        self._usage.session_opened(self._session, opened)

    async def turn(self, turn: Turn) -> str:
        """The protocol takes no words in the middle of a turn, so a note needs a new prompt.

        Cancelling while the model thinks would make Gemini forget the whole turn. So the prompt
        ends at the agent's next request, which is held back, or else when the agent ends it.
        """
        self._interrupted = False
        text = prompts.render(turn)
        while True:
            await self._prompt(text)
            has_note = self._permissions.noted_call is not None and self.host.has_notes
            if self._interrupted or not (has_note or self._held_for_note):
                return self._steps.last_words
            advice = prompts.HELD_FOR_NOTE if self._held_for_note else prompts.AFTER_NOTE
            text = "\n\n".join([*self.host.take_notes(), advice])

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel_prompt()

    async def stop(self) -> None:
        if self._rpc:
            await self._rpc.stop()
            self._rpc = None

    async def _prompt(self, text: str) -> None:
        assert self._rpc
        self._steps = StepRecorder(self.host)
        self._permissions = Permissions(self.host)
        self._asked.clear()
        self._note_is_due = False
        self._held_for_note = False
        if self._role:
            # The protocol has no standing instructions, so they open each process's first prompt.
            text = f"{self._role}\n\n{text}"

        prompt = [{"type": "text", "text": text}]
        self._prompt_id = self._rpc.send("session/prompt", sessionId=self._session, prompt=prompt)
        reply: Record = {}
        try:
            reply = await self._rpc.expect(self._prompt_id)
        except RpcError as error:
            raise self.failure_of(error) from None
        finally:
            self._prompt_id = None
            self._steps.end_message()
            self.host.session_started(self._session)
            self._usage.prompt_ended(reply)

        if self._held_for_note and not self._interrupted:
            return
        stop_reason = reply.get("stopReason")
        if stop_reason == "cancelled":
            raise Interrupted  # The role is sent again, since Gemini forgets a cancelled prompt.
        self._role = None
        if stop_reason != "end_turn":
            raise TurnFailed(f"The agent stopped: {stop_reason}. {self._steps.last_words}")

    def _cancel_prompt(self) -> None:
        if self._rpc and self._prompt_id:
            self._rpc.notify("session/cancel", sessionId=self._session)
            self._rpc.cancel_served()

    def _is_team_tool(self, action: Action) -> bool:
        name = re.fullmatch(rf"(?:mcp_+)?{TOOL_SERVER}[_./:]+(\w+)", action.tool)
        return action.kind == "tool" and name is not None and name[1] in self._team_tools

    async def _ask(self, request: Record) -> Record:
        if self._interrupted:
            return permissions.CANCELLED  # This request has crossed our `session/cancel`.
        action = self.action_of(self._steps.merge(request["toolCall"]))
        self._asked.add(action.call_id)
        self._steps.record_call(action)
        if not self.host.has_notes:  # The result of a team tool may have carried the note.
            self._permissions.noted_call = None
            self._note_is_due = False
        if self._is_team_tool(action):
            return permissions.answer(request["options"], allow=True)
        if self._note_is_due:
            self._held_for_note = True
            self._cancel_prompt()
            return permissions.CANCELLED
        try:
            allow = await self._permissions.allows(action)
        except asyncio.CancelledError:
            return permissions.CANCELLED  # Without this answer, the agent's turn never ends.
        return permissions.answer(request["options"], allow=allow)

    def _notified(self, method: str, parameters: Record) -> None:
        if self._prompt_id is None:
            return  # Loading a session replays its history.
        if method != "session/update":
            note_unknown(self.host, method, self._unknown)
            return
        update = parameters.get("update") or {}
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                if (update.get("_meta") or {}).get("reset"):  # Gemini begins its reply again.
                    self._steps.discard_chunks()
                self._steps.add_chunk(str(update["content"].get("text", "")))
            case "tool_call" | "tool_call_update":
                self._usage.tool_called()
                self._follow_call(self._steps.merge(update))
            case "usage_update":
                # Holding back a call from the same reply would lose the approved call's result.
                if self._permissions.noted_call and self.reports_each_reply:
                    self._note_is_due = True
                self._usage.updated(update)
            case kind if kind not in _ROUTINE_UPDATES:
                note_unknown(self.host, str(kind), self._unknown)

    def _follow_call(self, call: Record) -> None:
        action = self.action_of(call)
        self._steps.record_call(action)
        if not has_ended(call):
            return
        self._steps.record_result(call)
        if action.call_id == self._permissions.noted_call:
            self._note_is_due = not self.reports_each_reply
        if call["status"] == "completed" and action.call_id not in self._asked:
            self._audit(action)

    def _audit(self, action: Action) -> None:
        """Stops an agent that has done unasked what it would have been denied."""
        assert self._rpc
        reason = self.host.gate.forbids(action) if action.kind in ("run", "edit", "net") else None
        if reason:
            unasked = f"The agent made a call without asking: {action.description}. {reason}"
            self._rpc.settle(self._prompt_id, Crashed(unasked))


async def _open_session(rpc: Rpc, launch: Launch) -> tuple[str, Record]:
    """Returns the session's id, and the agent's reply."""
    assert launch.tools
    greeting = await rpc.call("initialize", protocolVersion=1, clientCapabilities={})
    capabilities = greeting.get("agentCapabilities") or {}
    place = {"cwd": launch.folder, "mcpServers": [_tool_server(launch.tools, capabilities)]}
    if launch.session and capabilities.get("loadSession"):
        return launch.session, await rpc.call("session/load", sessionId=launch.session, **place)
    opened = await rpc.call("session/new", **place)
    return str(opened["sessionId"]), opened


def _tool_server(tools: ToolAccess, capabilities: Record) -> Record:
    if (capabilities.get("mcpCapabilities") or {}).get("http"):
        header = {"name": "Authorization", "value": f"Bearer {tools.token}"}
        return {"type": "http", "name": TOOL_SERVER, "url": tools.url, "headers": [header]}
    # Every agent must take a server on standard input and output.
    return {
        "name": TOOL_SERVER,
        "command": sys.executable,
        "args": ["-I", mcp_bridge.__file__, tools.url],
        "env": [{"name": TOKEN_VARIABLE, "value": tools.token}],
    }
