"""Any agent that speaks the Agent Client Protocol, version 1."""

import asyncio
import re
import sys
from collections.abc import Mapping

from crewpost.backends import prompts, steps, vendor_settings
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
from crewpost.backends.transport import mcp_bridge
from crewpost.backends.transport.lines import note_unknown
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model import jsontext
from crewpost.model.events.members import MemberSaid
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import UNKNOWN_HOST, Action, Kind

_AUTH_REQUIRED = -32000
_KINDS: dict[str, Kind] = {
    "execute": "run",
    **dict.fromkeys(["edit", "delete", "move"], "edit"),
    **dict.fromkeys(["read", "search"], "read"),
    "fetch": "net",
    "think": "own",
}
_ROUTINE = (
    *("user_message_chunk", "agent_thought_chunk", "plan", "available_commands_update"),
    *("current_mode_update", "config_option_update", "session_info_update"),
)


class AcpBackend(Backend):
    is_model = True
    accepts = frozenset({"command", "prompt", "always_asks"})
    login = "The agent is not logged in. Start it by hand and log in."
    reports_each_reply = False
    """Whether a `usage_update` marks each reply of its model."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._rpc: Rpc | None = None
        self._session = self._last_words = ""
        self._role: str | None = None
        self._tools: list[str] = []
        self._words: list[str] = []
        self._calls: dict[str, Record] = {}
        self._asked: set[str] = set()
        self._recorded: set[str] = set()
        self._prompt: int | None = None
        self._cost: float | None = None
        self._cost_reported = 0.0
        self._tokens_seen = 0
        self._noted_call: str | None = None
        """The call that was approved with a note which the model has yet to hear."""
        self._note_is_due = self._held_for_note = self._interrupted = False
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

    def command(self, launch: Launch) -> tuple[list[str], Mapping[str, str]]:
        exceptions = vendor_settings.proxy_exceptions(launch.environment)
        return self.program(launch.settings), {**launch.environment, **exceptions}

    async def start(self, launch: Launch) -> None:
        assert launch.tools
        self._rpc = rpc = Rpc(self.host, self._notified, {"session/request_permission": self._ask})
        self._role, self._tools = launch.role, list(launch.tools.names)
        self._cost, self._cost_reported = None, 0.0
        command, environment = self.command(launch)
        await rpc.start(command, launch.folder, environment)
        try:
            hello = await rpc.call("initialize", protocolVersion=1, clientCapabilities={})
            able = hello.get("agentCapabilities") or {}
            place = {"cwd": launch.folder, "mcpServers": [_tool_server(launch, able)]}
            if launch.session and able.get("loadSession"):
                await rpc.call("session/load", sessionId=launch.session, **place)
                self._session = launch.session
            else:
                self._session = (await rpc.call("session/new", **place))["sessionId"]
        except (RpcError, LookupError) as error:
            if getattr(error, "code", None) == _AUTH_REQUIRED:
                raise LoginMissing(f"{self.login} It said: {error}") from error
            raise Crashed(f"The agent refused to start: {error}") from error

    async def turn(self, turn: Turn) -> str:
        """The protocol takes no words in the middle of a turn, so a note needs a new prompt.

        Cancelling while the model thinks would make Gemini forget the whole turn. So the prompt
        ends at the agent's next request, which is held back, or else when the agent ends it.
        """
        self._interrupted = False
        text = prompts.render(turn)
        while True:
            self._noted_call, self._note_is_due, self._held_for_note = None, False, False
            await self._exchange(text)
            has_note = self._noted_call is not None and self.host.has_notes
            if self._interrupted or not (has_note or self._held_for_note):
                return self._last_words
            advice = prompts.HELD_FOR_NOTE if self._held_for_note else prompts.AFTER_NOTE
            text = "\n\n".join([*self.host.take_notes(), advice])

    async def _exchange(self, words: str) -> None:
        assert self._rpc
        # The protocol has no standing instructions, so they open each process's first prompt.
        text = "\n\n".join(filter(None, [self._role, words]))
        self._words, self._last_words = [], ""
        prompt = [{"type": "text", "text": text}]
        self._prompt = self._rpc.send("session/prompt", sessionId=self._session, prompt=prompt)
        reply: Record = {}
        try:
            reply = await self._rpc.expect(self._prompt)
        except RpcError as error:
            if error.code in (401, _AUTH_REQUIRED):
                raise LoginMissing(f"{self.login} It said: {error}") from error
            if error.code == 429:
                raise RateLimited(str(error)) from error
            raise
        finally:
            self._end_turn(reply["usage"] if isinstance(reply.get("usage"), dict) else {})
        if self._held_for_note and not self._interrupted:
            return
        if reply.get("stopReason") == "cancelled":
            raise Interrupted  # the role is sent again, since Gemini forgets a cancelled prompt
        self._role = None
        if reply.get("stopReason") != "end_turn":
            raise TurnFailed(f"The agent stopped: {reply.get('stopReason')}. {self._last_words}")

    @property
    def turn_tokens(self) -> int:
        return self._tokens_seen

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel_prompt()

    def _cancel_prompt(self) -> None:
        if self._rpc and self._prompt:
            self._rpc.notify("session/cancel", sessionId=self._session)
            self._rpc.cancel_served()

    async def stop(self) -> None:
        if self._rpc:
            await self._rpc.stop()
            self._rpc = None

    def action_of(self, call: Record) -> Action:
        kind, title = _KINDS.get(call.get("kind") or "", "tool"), str(call.get("title") or "")
        raw = call["rawInput"] if isinstance(call.get("rawInput"), dict) else {}
        tool = self.tool_of(call)
        targets = [place["path"] for place in call.get("locations") or ()]
        diffs = [part for part in call.get("content") or () if part.get("type") == "diff"]
        if kind == "run":
            command = raw.get("command")
            targets = [command if isinstance(command, str) else title]
            raw = raw or {"command": title}
        elif kind == "net":
            urls = re.findall(r"""\w+://[^\s"']+""", f"{title} {raw.get('url', '')}")
            cut_short = "url" not in raw and title.rstrip('"').endswith("...")
            targets = list(dict.fromkeys(map(host_of, urls))) + [UNKNOWN_HOST] * cut_short
        elif kind == "edit":
            targets = list(dict.fromkeys(targets + [diff["path"] for diff in diffs]))
        if not targets and kind in ("net", "read", "tool", "own"):
            kind, targets = "own" if kind == "own" else "tool", [tool]
        first, *others = targets or [""]
        given = raw or {"title": title, "paths": targets, "diffs": diffs}
        return Action(kind, first, tool, given, title, call["toolCallId"], tuple(others))

    def tool_of(self, call: Record) -> str:
        """The protocol gives a tool no name, only a kind and a title."""
        named = _KINDS.get(call.get("kind") or "") in (None, "own")
        return str(call.get("title") if named else call["kind"])

    def _is_team_tool(self, action: Action) -> bool:
        name = re.fullmatch(rf"(?:mcp_+)?{TOOL_SERVER}[_./:]+(\w+)", action.tool)
        return action.kind == "tool" and name is not None and name[1] in self._tools

    async def _ask(self, asked: Record) -> Record:
        call = self._merged(asked["toolCall"])
        action = self.action_of(call)
        self._asked.add(action.call_id)
        self._record_call(action)
        if not self.host.has_notes:  # The result of a team tool may have carried the note.
            self._noted_call, self._note_is_due = None, False
        if self._note_is_due and not self._is_team_tool(action):
            self._held_for_note = True
            self._cancel_prompt()
            return {"outcome": {"outcome": "cancelled"}}
        try:
            allow = self._is_team_tool(action) or await self._allows(action)
        except asyncio.CancelledError:
            return {"outcome": {"outcome": "cancelled"}}  # without this, its turn never ends
        # Never an "always" option: the agent would stop asking, and our rules would stop holding.
        wanted = "allow_once" if allow else "reject_once"
        for option in asked["options"]:
            if option["kind"] == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _allows(self, action: Action) -> bool:
        if reason := self.host.gate.forbids(action):
            self.host.note(f"Your call to {action.tool} was denied. {reason}")
            return False
        if self.host.gate.is_harmless(action):
            return True
        decision = await self.host.gate.ask(action)
        if decision.note:
            self.host.note(prompts.approval_note(decision))
        if not decision.allow:
            self.host.note(f"Your call to {action.tool} was denied. {decision.reason}")
        elif decision.input not in (None, action.input):
            # The protocol cannot change a call, so the agent is told to make the other one.
            if action.kind == "run" and isinstance(
                other := (decision.input or {}).get("command"), str
            ):
                self.host.gate.allow_once(action._replace(target=other))
            instead = jsontext.encode_text(decision.input)
            self.host.note(f"Your call to {action.tool} was allowed only as {instead}. Make that.")
            return False
        elif decision.note:
            self._noted_call = action.call_id
        return decision.allow

    def _notified(self, method: str, news: Record) -> None:
        if self._prompt is None:
            return  # loading a session replays its history
        update = news.get("update") or {}
        match update.get("sessionUpdate") if method == "session/update" else method:
            case "agent_message_chunk":
                if (update.get("_meta") or {}).get("reset"):  # Gemini begins its reply again
                    self._words = []
                self._words.append(str(update["content"].get("text", "")))
            case "tool_call":
                self._flush_words()
                self._follow_call(self._merged(update))
            case "tool_call_update":
                self._follow_call(self._merged(update))
                has_ended = update.get("status") in ("completed", "failed")
                if has_ended and update["toolCallId"] == self._noted_call:
                    self._note_is_due = not self.reports_each_reply
            case "usage_update":
                # Holding back a call from the same reply would lose the approved call's result.
                if self._noted_call and self.reports_each_reply:
                    self._note_is_due = True
                self._tokens_seen += _count(update.get("used"))
                if (cost := update.get("cost") or {}).get("currency") == "USD":
                    self._cost = float(cost["amount"])
            case kind if kind not in _ROUTINE:
                note_unknown(self.host, str(kind), self._unknown)

    def _follow_call(self, call: Record) -> None:
        self._record_call(self.action_of(call))
        if call.get("status") in ("completed", "failed"):
            content = call.get("content") or call.get("rawOutput")
            self.host.record(steps.result(call["toolCallId"], content, call["status"] == "failed"))
        self._audit(call)

    def _record_call(self, action: Action) -> None:
        """An agent may first tell of a call in an update, or in its request for permission."""
        if action.call_id not in self._recorded:
            self._recorded.add(action.call_id)
            self._flush_words()
            self.host.record(steps.call(action))

    def _audit(self, call: Record) -> None:
        """Stop an agent that does unasked what it would have been denied."""
        if call.get("status") != "completed" or call["toolCallId"] in self._asked:
            return
        action = self.action_of(call)
        if action.kind in ("run", "edit", "net") and (reason := self.host.gate.forbids(action)):
            assert self._rpc
            unasked = f"The agent made a call without asking: {action.description}. {reason}"
            self._rpc.settle(self._prompt, Crashed(unasked))

    def _merged(self, update: Record) -> Record:
        """An update holds only the fields that changed."""
        call = self._calls.setdefault(update["toolCallId"], {})
        call.update((name, value) for name, value in update.items() if value is not None)
        return call

    def _flush_words(self) -> None:
        if said := "".join(self._words):
            self._last_words = said
            self.host.record(MemberSaid(text=said))
        self._words = []

    def _end_turn(self, tokens: Record) -> None:
        self._prompt = None
        self._flush_words()
        self._calls.clear()
        self._asked.clear()
        self._recorded.clear()
        self.host.session_started(self._session)
        cost = None if self._cost is None else max(self._cost - self._cost_reported, 0)
        self._cost_reported = self._cost or 0
        # A turn that is cut short has no count. The size of each request is the next best thing.
        taken_in, self._tokens_seen = _count(tokens.get("inputTokens")) or self._tokens_seen, 0
        put_out = _count(tokens.get("outputTokens")) + _count(tokens.get("thoughtTokens"))
        self.host.used(Usage(taken_in, put_out, cost))


def _count(stated: object) -> int:
    return stated if isinstance(stated, int) and stated > 0 else 0


def _tool_server(launch: Launch, able: Record) -> Record:
    assert launch.tools
    if (able.get("mcpCapabilities") or {}).get("http"):
        header = {"name": "Authorization", "value": f"Bearer {launch.tools.token}"}
        return {"type": "http", "name": TOOL_SERVER, "url": launch.tools.url, "headers": [header]}
    # Every agent must take a server on standard input and output.
    return {
        "name": TOOL_SERVER,
        "command": sys.executable,
        "args": ["-I", mcp_bridge.__file__, launch.tools.url],
        "env": [{"name": TOKEN_VARIABLE, "value": launch.tools.token}],
    }
