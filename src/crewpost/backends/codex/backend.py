"""Codex as a member: its process and its turns."""

import asyncio
import os
from contextlib import suppress

import crewpost
from crewpost.backends import codex_settings, prompts, versions
from crewpost.backends.base import (
    Backend,
    Crashed,
    Host,
    Interrupted,
    Launch,
    LoginMissing,
    Settings,
    Turn,
)
from crewpost.backends.codex import failures, sandbox
from crewpost.backends.codex.permissions import Permissions
from crewpost.backends.codex.steps import StepRecorder
from crewpost.backends.codex.thread import Thread, open_thread
from crewpost.backends.codex.usage import UsageReporter
from crewpost.backends.transport.lines import note_unknown
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model.events.members import MemberRetrying, MemberSaid
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds

_ROUTINE_NOTICES = (
    "account/",
    "app/",
    "configWarning",
    "deprecationNotice",
    "error",
    "hook/",
    "item/",
    "mcpServer/",
    "model/",
    "remoteControl/",
    "skills/",
    "thread/",
    "turn/",
    "warning",
)
# Codex's sandbox makes these, empty, for the time of a command, and leaves them if it is killed.
_GUARDED_FOLDERS = (".git", ".codex", ".agents", ".aws")
_READ_ONLY_SANDBOX = {"type": "readOnly"}
_REQUEST_ANSWERED = (
    "The request that your script was waiting for has been answered. Call wait to get the script's "
    "output, and go on. End your turn with your whole result."
)


class CodexBackend(Backend):
    """Drives one `codex app-server` process, with one thread in it."""

    is_model = True
    names_model = True
    provider = "openai"
    keeps_failed_turns = True
    accepts = frozenset({"command", "prompt", "model", "isolated"})

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._rpc: Rpc | None = None
        self._permissions: Permissions | None = None
        self._thread: Thread | None = None
        self._turn_id: str | None = None
        self._interrupting = False
        self._last_words = ""
        self._usage = UsageReporter(host)
        self._rate_limits: Record = {}
        self._is_at_cap = False
        self._ends_with_words = False
        self._steps = StepRecorder(host)
        self._absent_folders: list[str] = []
        self._unknown: set[str] = set()

    @classmethod
    def check(cls, settings: Settings) -> None:
        versions.CODEX.check(settings)

    @classmethod
    def trusts(cls, folder: str) -> bool:
        return bool(codex_settings.recorded_trust(folder))

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return sandbox.needs(settings)

    @classmethod
    def has_own_sandbox(cls, settings: Settings) -> bool:
        return sandbox.has_own_sandbox(versions.CODEX.locate(settings))

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]]:
        command = [*_command(launch), "--no-daemon", "resume", str(launch.session)]
        return command, codex_settings.variables(launch)

    async def start(self, launch: Launch) -> None:
        guarded = [os.path.join(launch.folder, name) for name in _GUARDED_FOLDERS]
        self._absent_folders = [path for path in guarded if not os.path.lexists(path)]
        self._permissions = Permissions(
            self.host, launch.folder, self._steps, self._steer, self._hold_at_cap
        )
        handlers = {
            "item/commandExecution/requestApproval": self._permissions.command_asked,
            "item/fileChange/requestApproval": self._permissions.change_asked,
            "mcpServer/elicitation/request": self._permissions.mcp_call_asked,
        }
        self._usage = UsageReporter(self.host)
        self._rpc = Rpc(self.host, self._notified, handlers)
        environment = {**launch.environment, **codex_settings.variables(launch)}
        await self._rpc.start([*_command(launch), "app-server"], launch.folder, environment)
        try:
            client = {"name": "crewpost", "version": crewpost.__version__}
            await self._rpc.call("initialize", clientInfo=client)
            self._rpc.notify("initialized")
            self._thread = await open_thread(self._rpc, launch, self.host.gate)
            login = await self._rpc.call("account/read")
        except (RpcError, LookupError) as error:
            raise Crashed(f"Codex refused to start: {error}") from error
        if login.get("requiresOpenaiAuth") and login.get("account") is None:
            raise LoginMissing(failures.LOGIN_ADVICE)
        self._usage.follow(self._thread.model, self._thread.path)
        self.host.model_chosen(self._thread.model)

    async def turn(self, turn: Turn) -> str:
        """A script can outlive Codex's turn. If it waits for an answer, so does the member."""
        assert self._permissions
        self._last_words = ""
        self._interrupting = False
        self._rate_limits = {}
        self._is_at_cap = False
        try:
            await self._take_turn(prompts.render(turn), read_only=turn.read_only)
            while self._permissions.is_asking:
                await self._permissions.wait_for_answers()
                if self._interrupting or self._is_at_cap:
                    raise Interrupted
                text = "\n\n".join([*self.host.take_notes(), _REQUEST_ANSWERED])
                await self._take_turn(text, read_only=turn.read_only)
        finally:
            self._permissions.withdraw()
            self._steps.turn_ended()
        return self._last_words

    async def _take_turn(self, text: str, *, read_only: bool) -> None:
        assert self._rpc
        assert self._thread
        self._ends_with_words = False
        self._usage.begin_turn()
        # Inside our sandbox Codex cannot start its own, and the hook alone denies changes.
        closes_sandbox = read_only and self.host.sandbox is None
        started = self._rpc.send(
            "turn/start",
            threadId=self._thread.id,
            input=[{"type": "text", "text": text}],
            sandboxPolicy=_READ_ONLY_SANDBOX if closes_sandbox else self._thread.sandbox,
        )
        # Both are awaited together, since a quick turn's end can arrive in one read with its start.
        ending = asyncio.ensure_future(self._rpc.expect("turn"))
        try:
            await self._rpc.expect(started)
            self.host.session_started(self._thread.id)
            ended = await ending
        finally:
            ending.cancel()
            await asyncio.gather(ending, return_exceptions=True)
            self._turn_id = None
            self._usage.read_file()
        if ended["status"] == "interrupted":
            raise Interrupted
        if ended["status"] != "completed":
            raise failures.failure_of(ended.get("error") or {}, self._rate_limits, self.host.now())

    def stop_at_cap(self) -> None:
        self._is_at_cap = True
        if not self._ends_with_words:  # A turn that is ending by itself keeps its result.
            self.interrupt()

    def interrupt(self) -> None:
        self._interrupting = True
        if self._rpc and self._thread and self._turn_id:
            self._rpc.send("turn/interrupt", threadId=self._thread.id, turnId=self._turn_id)
        elif self._permissions:
            self._permissions.withdraw()

    async def stop(self) -> None:
        # Codex ends before its hooks do, so that no hook can fail and let its call through.
        if self._rpc:
            await self._rpc.stop()
            self._rpc = None
        if self._permissions:
            self._permissions.withdraw()
        for path in self._absent_folders:
            with suppress(OSError):
                os.rmdir(path)

    async def hook(self, call: Record) -> Record:
        assert self._permissions
        if "result" in call:
            self._steps.returned(call["id"], call["result"])
            return {}
        return await self._permissions.hook(call)

    async def _hold_at_cap(self) -> None:
        """Counts the model call that asks for a tool. At a cap, waits until the turn has ended."""
        self._ends_with_words = False
        await self._usage.read_current_call()
        if self._is_at_cap:
            self.interrupt()
            await asyncio.Event().wait()

    async def tell(self, text: str) -> None:
        if self._rpc and self._turn_id:
            await self._steer(text)
        else:
            self.host.note(text)

    async def _steer(self, text: str) -> None:
        """Adds words to the running turn. The model reads them with the call's result."""
        assert self._rpc
        assert self._thread
        try:
            await self._rpc.call(
                "turn/steer",
                threadId=self._thread.id,
                expectedTurnId=self._turn_id,
                input=[{"type": "text", "text": text}],
            )
        except (RpcError, Crashed):
            self.host.note(text)  # The turn has ended.

    def _notified(self, method: str, notice: Record) -> None:
        assert self._rpc
        if method == "thread/tokenUsage/updated":
            is_of_this_turn = notice.get("turnId") == self._turn_id
            self._usage.notified(notice["tokenUsage"], is_of_this_turn=is_of_this_turn)
        our_thread = self._thread.id if self._thread else None
        if notice.get("threadId", our_thread) != our_thread:
            return
        match method:
            case "turn/started":
                self._turn_id = notice["turn"]["id"]
                if self._interrupting:
                    self.interrupt()
            case "turn/completed":
                self._rpc.settle("turn", notice["turn"])
            case "account/rateLimits/updated":
                self._rate_limits = notice["rateLimits"]
            case "model/rerouted":
                self._usage.model = notice["toModel"]
            case "item/started":
                self._item_started(notice["item"])
            case "item/completed":
                self._item_completed(notice["item"])
            case "serverRequest/resolved":
                self._rpc.cancel_served(notice["requestId"])
            case "error" if notice.get("willRetry"):
                self.host.record(MemberRetrying(reason=notice["error"]["message"]))
            case _ if not method.startswith(_ROUTINE_NOTICES):
                note_unknown(self.host, method, self._unknown)

    def _item_started(self, item: Record) -> None:
        assert self._permissions
        self._permissions.item_started(item)
        self._steps.item_started(item)

    def _item_completed(self, item: Record) -> None:
        assert self._permissions
        self._permissions.item_completed(item)
        self._steps.item_completed(item)
        if item["type"] == "agentMessage":
            self._last_words = item["text"]
            self._ends_with_words = item.get("delivery") != "async"
            self.host.record(MemberSaid(text=item["text"]))


def _command(launch: Launch) -> list[str]:
    return [*versions.CODEX.locate(launch.settings), "-c", codex_settings.trust_setting(launch)]
