"""Judging Codex's tool calls.

Inside its sandbox Codex asks nothing, and the user's own rules may let commands out unasked. So a
hook puts every call to us first. The sandbox stays, and an allowed call may ask to leave it.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable

from crewpost.backends import prompts
from crewpost.backends.base import TOOL_SERVER, Host
from crewpost.backends.codex import calls
from crewpost.backends.codex.steps import StepRecorder
from crewpost.model import jsontext
from crewpost.model.events.members import EventUnknown
from crewpost.model.jsontext import Record
from crewpost.team.permissions import read_only
from crewpost.team.permissions.answers import Decision
from crewpost.team.permissions.policy import Action

_NOBODY_ANSWERS = "Nobody will answer that question. If you need an answer, call ask_lead."


class Permissions:
    """Answers the hook and the approval requests of one Codex process."""

    def __init__(
        self,
        host: Host,
        folder: str,
        steps: StepRecorder,
        steer: Callable[[str], Awaitable[None]],
        before_call: Callable[[], Awaitable[None]],
    ) -> None:
        self._host = host
        self._folder = folder
        self._steps = steps
        self._steer = steer
        self._before_call = before_call
        self._judging: set[asyncio.Task[Record]] = set()
        self._allowed: dict[str, Action] = {}
        self._changes: dict[str, list[Record]] = {}
        self._mcp_calls: dict[str, list[Action]] = {}
        """The open calls to each of the user's own MCP servers."""

    @property
    def is_asking(self) -> bool:
        return any(not judging.done() for judging in self._judging)

    async def wait_for_answers(self) -> None:
        while self.is_asking:
            await asyncio.wait(self._judging)

    def item_started(self, item: Record) -> None:
        if item["type"] == "fileChange":
            self._changes[item["id"]] = item["changes"]

    def item_completed(self, item: Record) -> None:
        if item["type"] == "mcpToolCall":
            open_calls = self._mcp_calls.get(calls.server_key(item["server"]), [])
            open_calls[:] = [action for action in open_calls if action.call_id != item["id"]]

    def withdraw(self) -> None:
        """Denies the calls that wait for a decision, and forgets the turn."""
        for judging in self._judging:
            judging.cancel()
        self._allowed.clear()
        self._changes.clear()
        self._mcp_calls.clear()

    async def hook(self, call: Record) -> Record:
        # Codex lets a call through if its hook fails, so every failure becomes a denial.
        judging = asyncio.create_task(self._judge(call))
        self._judging.add(judging)
        await asyncio.wait([judging])
        self._judging.discard(judging)
        if judging.cancelled() or judging.exception():
            verdict = _denial("The request was withdrawn.")
        else:
            verdict = judging.result()
        if verdict.get("permissionDecision") == "deny":
            self._steps.denied(call.get("id", ""), verdict["permissionDecisionReason"])
        if not verdict:
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}

    async def command_asked(self, request: Record) -> Record:
        action = calls.from_command_request(request)
        is_elsewhere = not read_only.inside(request.get("cwd") or ".", self._folder)
        if action.kind == "run" and is_elsewhere:
            moved = f"cd {request['cwd']} && {action.target}"
            action = action._replace(target=moved, input={"command": moved})
        earlier = self._allowed.get(action.call_id)
        was_allowed = (
            earlier is not None and earlier.kind == action.kind and earlier.target == action.target
        )
        return _decision(allow=was_allowed or await self._allows(action))

    async def change_asked(self, request: Record) -> Record:
        call_id = request["itemId"]
        action = calls.from_file_changes(self._changes[call_id], call_id)
        earlier = self._allowed.get(call_id)
        was_allowed = earlier is not None and self._paths(earlier) == self._paths(action)
        return _decision(allow=was_allowed or await self._allows(action))

    async def mcp_call_asked(self, request: Record) -> Record:
        # Codex does not say which call it asks about, so every open call to that server is judged.
        server = request["serverName"]
        open_calls = list(self._mcp_calls.get(calls.server_key(server), ()))
        wants_input = (request.get("requestedSchema") or {}).get("properties")
        if not open_calls or wants_input:
            self._host.record(EventUnknown(kind=f"a question from {server}"))
            return {"action": "decline"}
        for action in open_calls:
            if action.call_id not in self._allowed and not await self._allows(action):
                return {"action": "decline"}
            self._allowed[action.call_id] = action
        return {"action": "accept", "content": {}}

    async def _judge(self, call: Record) -> Record:
        await self._before_call()
        gate = self._host.gate
        given = call["input"] if isinstance(call["input"], dict) else {"input": call["input"]}
        action = calls.from_hook(call["tool"], given, call["id"])
        self._steps.called(action)
        if action.tool.startswith(f"mcp__{TOOL_SERVER}__"):
            return {}
        reason = gate.forbids(action)
        if reason:
            return _denial(reason)
        if action.tool.startswith("mcp__"):
            # Codex asks about these calls itself, as the user has set it to.
            server = action.tool.split("__")[1]
            self._mcp_calls.setdefault(server, []).append(action)
            return {}
        # A shell call can name a folder to run in, and the hook is not told which.
        if call["tool"] == "Bash" and action.kind == "edit" and not calls.is_absolute(action):
            return _denial("Give the patch absolute paths, or use the apply_patch tool.")
        if action.tool in calls.QUESTIONS:
            await self._steer(_NOBODY_ANSWERS)
        is_in_our_sandbox = self._host.sandbox is not None
        if gate.is_harmless(action):
            if action.kind == "run" and not is_in_our_sandbox:
                return _changed_to({"command": calls.confined(action.target, self._folder)})
            return {}

        decision = await self._ask(action)
        if not decision.allow:
            return _denial(decision.reason)
        if decision.by == "policy" and gate.assumes_folder(action) and not is_in_our_sandbox:
            confined = calls.confined(action.target, self._folder)
            decision = decision.replace(input={"command": confined})
        if decision.input is None or decision.input == given:
            self._allowed[action.call_id] = action
            return {}
        changed = calls.from_hook(call["tool"], decision.input, action.call_id)
        self._allowed[action.call_id] = changed
        return _changed_to(decision.input)

    async def _allows(self, action: Action) -> bool:
        """For a request of Codex's own, whose answer holds no reason and no changed input."""
        decision = await self._ask(action)
        if decision.allow and decision.input in (None, action.input):
            return True
        instead = f"Use this instead: {jsontext.encode_text(decision.input)}"
        self._host.note(decision.reason or instead)
        return False

    async def _ask(self, action: Action) -> Decision:
        decision = await self._host.gate.ask(action)
        if decision.note:
            await self._steer(prompts.approval_note(decision))
        return decision

    def _paths(self, action: Action) -> set[str]:
        return {os.path.realpath(os.path.join(self._folder, part.target)) for part in action.parts}


def _denial(reason: str) -> Record:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _changed_to(given: Record) -> Record:
    return {"permissionDecision": "allow", "updatedInput": given}


def _decision(*, allow: bool) -> Record:
    return {"decision": "accept" if allow else "decline"}
