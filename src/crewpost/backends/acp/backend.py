"""An ACP agent as a member: its process and its prompts."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import ClassVar

from crewpost.backends import prompts, vendor_settings
from crewpost.backends.acp import calls, claude_adapter, failures, permissions, session, stamps
from crewpost.backends.acp.prompt import PromptState
from crewpost.backends.acp.session import Agent, Session
from crewpost.backends.acp.steps import StepRecorder, has_ended
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import (
    Backend,
    Crashed,
    Host,
    Interrupted,
    Launch,
    LoginMissing,
    Settings,
    Turn,
    TurnFailed,
    Unmetered,
    locate,
)
from crewpost.backends.transport.lines import note_unknown
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds
from crewpost.team.permissions.policy import Action

Handler = Callable[[Record], Awaitable[Record]]

_PROVIDER_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
_ROUTINE_UPDATES = (
    "agent_thought_chunk",
    "available_commands_update",
    "compaction_summary_chunk",
    "compaction_update",
    "config_option_update",
    "current_mode_update",
    "notice",
    "plan",
    "plan_removed",
    "plan_update",
    "session_info_update",
    "user_message_chunk",
)
# The protocol lets a client ignore an agent's own notifications, which should begin with "_".
_ROUTINE_NOTIFICATIONS = ("_", "auth/", "quota/", "qwen/")
_CANCEL_SECONDS = 0.5
_NO_USAGE = (
    "The agent does not report its tokens during a turn, so a limit on cost or tokens would not "
    "hold. Name the agent's own backend if it has one, or limit turns or time instead."
)


class AcpBackend(Backend):
    """Drives an agent by the protocol alone. A subclass adds what it knows about one agent."""

    is_model = True
    accepts = frozenset({"command", "prompt", "model", "always_asks"})
    login = "The agent is not logged in. Start it by hand and log in."
    reports_each_reply: ClassVar[bool] = False
    """A `usage_update` marks each reply of the agent's model."""
    announces_whole_calls: ClassVar[bool] = False
    """A call has its whole input from the start. Most agents fill it in while it is pending."""
    takes_model_flag: ClassVar[bool] = False
    """`command` names the team file's model, so the model is not chosen in the session."""
    stamped_settings: ClassVar[Mapping[str, str]] = {}
    """The files in a project to which the agent adds a key by itself, each with that key."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._rpc: Rpc | None = None
        self._agent = Agent()
        self._folder = ""
        self._session_id = ""
        self._role: str | None = None
        self._team_tools: list[str] = []
        self._usage = UsageMeter(host)
        self._prompt_id: int | None = None
        self._steps = StepRecorder(host, self.action_of)
        self._state = PromptState(host, reports_each_reply=self.reports_each_reply)
        self._failure: Exception | None = None
        self._interrupted = False
        self._is_at_cap = False
        self._unknown: set[str] = set()

    # What a subclass may know better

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

    def handlers(self) -> dict[str, Handler]:
        """What answers each of the agent's requests."""
        return {"session/request_permission": self._ask}

    def usage_meter(self, launch: Launch) -> UsageMeter:
        if self._agent.name == claude_adapter.NAME:
            return claude_adapter.ClaudeAdapterMeter(self.host)
        return UsageMeter(self.host, sums_all_prompts=self._agent.name == "Copilot")

    def tool_of(self, call: Record) -> str:
        return calls.tool_of(call)

    def action_of(self, call: Record) -> Action:
        return calls.action_of(call, self.tool_of(call))

    def failure_of(self, error: RpcError) -> Exception:
        return failures.failure_of(error, self.login)

    def extension_notified(self, method: str, parameters: Record) -> None:
        """Takes a notification that is no part of the protocol."""
        self._usage.notified(method, parameters)
        if not method.startswith(_ROUTINE_NOTIFICATIONS):
            note_unknown(self.host, method, self._unknown)

    def chunk_came(self, text: str, update: Record) -> None:
        """Takes a piece of the model's words."""
        self._state.ends_with_denial = False
        self._steps.add_chunk(text, update.get("messageId"))

    def was_judged(self, action: Action) -> bool:
        return action.call_id in self._state.asked

    # The contract of a backend

    async def start(self, launch: Launch) -> None:
        assert launch.tools
        self._team_tools = list(launch.tools.names)
        self._rpc = Rpc(self.host, self._notified, self.handlers())
        command, environment = self.command(launch)
        self._folder = launch.folder
        # Opening a session may replay its calls, which the last process's meter would count again.
        self._usage = UsageMeter(self.host)
        try:
            with stamps.undone(self._folder, self.stamped_settings):
                await self._rpc.start(command, launch.folder, environment)
                opened = await self._open_session(self._rpc, launch)
        except (RpcError, LookupError) as error:
            if isinstance(error, RpcError) and error.code == failures.AUTH_REQUIRED:
                raise LoginMissing(f"{self.login} It said: {error}") from error
            raise Crashed(f"The agent refused to start: {error}") from error
        self._session_id = opened.id
        self._role = None if opened.has_role else launch.role
        self._usage = self.usage_meter(launch)
        self._usage.session_opened(opened)

    async def turn(self, turn: Turn) -> str:
        """Takes one prompt, and more while the model has yet to hear of a denial or a note."""
        self._interrupted = False
        self._is_at_cap = False
        text = prompts.render(turn)
        while True:
            with stamps.undone(self._folder, self.stamped_settings):
                await self._prompt(text)
            advice = self._state.advice()
            if advice is None:
                return self._steps.last_words
            if self._is_stopping:
                raise Interrupted
            text = "\n\n".join([*self.host.take_notes(), advice])

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel_prompt()

    def stop_at_cap(self) -> None:
        self._is_at_cap = True
        if not self._steps.is_speaking:  # A turn that is ending by itself keeps its result.
            self.interrupt()

    async def hook(self, call: Record) -> Record:
        """For an agent with a hook after its tool calls, which adds words to their results."""
        notes = self._take_notes()
        await self._hold_if_stopping()
        if not notes:
            return {}
        return {"hookSpecificOutput": {"hookEventName": call["event"], "additionalContext": notes}}

    async def stop(self) -> None:
        if self._rpc:
            await self._rpc.stop()
            self._rpc = None

    # Prompts

    @property
    def _is_stopping(self) -> bool:
        return self._interrupted or self._is_at_cap

    async def _open_session(self, rpc: Rpc, launch: Launch) -> Session:
        assert launch.tools
        self._agent = await session.greet(rpc)
        is_claude = self._agent.name == claude_adapter.NAME
        extensions: Record = {}
        if is_claude:
            extensions = claude_adapter.extensions(launch.tools, is_capped=self.host.is_capped)
        opened = await session.open_session(rpc, self._agent, launch, extensions)
        if is_claude or self.deny_gap(launch.settings) is None:
            await session.make_it_ask(rpc, opened)
        if launch.settings.model and not self.takes_model_flag:
            await session.choose_model(rpc, opened, launch.settings.model)
        return opened

    async def _prompt(self, text: str) -> None:
        assert self._rpc
        self._steps = StepRecorder(self.host, self.action_of)
        self._state = PromptState(self.host, reports_each_reply=self.reports_each_reply)
        self._failure = None
        if self._role:
            # An agent without a system prompt gets its role with each process's first prompt.
            text = f"{self._role}\n\n{text}"

        prompt = [{"type": "text", "text": text}]
        self._prompt_id = self._rpc.send(
            "session/prompt", sessionId=self._session_id, prompt=prompt
        )
        reply: Record = {}
        try:
            reply = await self._rpc.expect(self._prompt_id)
        except RpcError as error:
            raise self._failure or self.failure_of(error) from None
        finally:
            self._end_prompt(reply)
        self._check_ending(reply.get("stopReason"))

    def _end_prompt(self, reply: Record) -> None:
        self._prompt_id = None
        self._steps.prompt_ended()
        self.host.session_started(self._session_id)
        self._usage.prompt_ended(reply)

    def _check_ending(self, stop_reason: object) -> None:
        if self._failure:
            raise self._failure
        if stop_reason == "cancelled":
            # The role is sent again, since an agent may forget a cancelled prompt.
            if self._interrupted or self._state.advice() is None:
                raise Interrupted
            return
        if self._interrupted and not (self._is_at_cap and self._steps.last_words):
            raise Interrupted  # Not every agent says that it was cancelled.
        self._role = None
        if stop_reason != "end_turn":
            raise TurnFailed(f"The agent stopped: {stop_reason}. {self._steps.last_words}")

    def _cancel_prompt(self) -> None:
        if self._rpc and self._prompt_id:
            self._rpc.notify("session/cancel", sessionId=self._session_id)
            self._rpc.cancel_served()

    async def _hold_if_stopping(self) -> None:
        """In a hook, keeps the agent from its next model call until it has been cancelled."""
        if self._is_stopping and self._prompt_id is not None:
            self.interrupt()
            await asyncio.sleep(_CANCEL_SECONDS)

    def _abandon_prompt(self, failure: Exception) -> None:
        """Ends the running prompt, and makes the turn raise `failure`."""
        self._failure = self._failure or failure
        self.interrupt()

    def _take_notes(self) -> str:
        """The notes that wait, for an agent that can take them in the middle of a prompt."""
        return "" if self._is_stopping else "\n\n".join(self.host.take_notes())

    # The agent's requests

    async def _ask(self, request: Record) -> Record:
        call = self._merge(request["toolCall"])
        action = self.action_of(call)
        self._steps.record_call(call)
        if self._interrupted:
            return permissions.CANCELLED  # This request has crossed our `session/cancel`.
        self._state.request_came(action.call_id)
        if calls.is_team_tool(action, self._team_tools):
            return permissions.answer(request["options"], allow=True)
        if self._state.note_is_overdue:
            self._state.is_held_for_note = True
            self._cancel_prompt()
            return permissions.CANCELLED
        try:
            verdict = await permissions.decide(self.host.gate, action)
        except asyncio.CancelledError:
            return permissions.CANCELLED  # Without this answer, the agent's turn never ends.

        verdict = permissions.without_change(self.host.gate, action, verdict)
        if verdict.note:
            self.host.note(verdict.note)
            self._state.approved_with_note(action.call_id)
        if not verdict.allow:
            self.host.note(f"Your call to {action.tool} was denied. {verdict.reason}")
            self._steps.record_result(call, verdict.reason, failed=True)
            self._state.ends_with_denial = True
        return permissions.answer(request["options"], allow=verdict.allow)

    # The agent's notifications

    def _notified(self, method: str, parameters: Record) -> None:
        assert self._rpc
        if method == "$/cancel_request":
            self._rpc.cancel_served(parameters["requestId"])
        elif method != "session/update":
            self.extension_notified(method, parameters)
        elif self._prompt_id is not None:  # Loading a session replays its history.
            self._updated(parameters.get("update") or {})

    def _updated(self, update: Record) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self._heard_chunk(update)
            case "tool_call" | "tool_call_update":
                self._follow_call(self._merge(update))
            case "usage_update":
                self._state.model_replied()
                self._usage.updated(update)
            case kind if kind not in _ROUTINE_UPDATES:
                note_unknown(self.host, str(kind), self._unknown)

    def _heard_chunk(self, update: Record) -> None:
        extensions = update.get("_meta") or {}
        if extensions.get("reset"):  # Gemini begins its reply again.
            self._steps.discard_chunks()
        text = update["content"].get("text")
        if text:
            self.chunk_came(str(text), update)
        if extensions.get("usage"):
            self._usage.chunk_counted(extensions["usage"])

    def _merge(self, update: Record) -> Record:
        if not self._steps.knows(update["toolCallId"]):
            self._state.ends_with_denial = False
            # The model is past its first call of this prompt, and none of that has been counted.
            if self.host.is_capped and self._usage.is_silent and self._steps.has_results:
                self._abandon_prompt(Unmetered(_NO_USAGE))
        call = self._steps.merge(update)
        if self._is_at_cap and not self._interrupted:
            self.interrupt()
        return call

    def _follow_call(self, call: Record) -> None:
        if self.announces_whole_calls or call.get("status", "pending") != "pending":
            self._steps.record_call(call)
        if not has_ended(call):
            return
        failed = call["status"] == "failed"
        self._steps.record_result(call, call.get("content") or call.get("rawOutput"), failed=failed)
        self._state.call_ended(call["toolCallId"])
        if not failed:
            self._audit(self.action_of(call))

    def _audit(self, action: Action) -> None:
        """Stops an agent that has done unasked what it would have been denied."""
        assert self._rpc
        if action.kind not in ("run", "edit", "net") or self.was_judged(action):
            return
        reason = self.host.gate.forbids(action)
        if reason:
            unasked = f"The agent made a call without asking: {action.description}. {reason}"
            self._rpc.settle(self._prompt_id, Crashed(unasked))
