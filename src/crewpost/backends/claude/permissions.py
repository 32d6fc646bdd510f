"""Claude Code's tool calls, as the policy and the user judge them."""

from crewpost.backends import prompts
from crewpost.backends.base import TOOL_SERVER, Host, host_of
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action, Kind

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
_ANY_COMMAND = ""


def action_of(tool: str, given: Record) -> Action:
    if tool not in _ACTIONS:
        return Action("tool", tool, tool, given)
    kind, field = _ACTIONS[tool]
    target = str(given.get(field) or "")
    return Action(kind, host_of(target) if field == "url" else target, tool, given)


def denial(reason: str) -> Record:
    """The answer of a `PreToolUse` hook that keeps the call from being made."""
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": output}


class Permissions:
    """Answers Claude Code's hooks around each tool call, and its requests for permission."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._approval_notes: dict[str, str] = {}
        """By the id of the call whose result is to carry the note."""

    def before_call(self, call: Record) -> Record:
        """Claude Code asks only about what its own settings leave open, but this hook sees all."""
        reason = self._objection(call)
        return {} if reason is None else denial(reason)

    async def ask(self, request: Record) -> Record:
        action = action_of(request["tool_name"], request["input"])._replace(
            description=str(request.get("description") or ""),
            call_id=str(request.get("tool_use_id") or ""),
        )
        decision = await self._host.gate.ask(action)
        if decision.note:
            # The sandbox asks in the middle of a command, and does not say which command.
            key = _ANY_COMMAND if action.tool == "SandboxNetworkAccess" else action.call_id
            self.keep_note(prompts.approval_note(decision), key)
        if not decision.allow:
            return {"behavior": "deny", "message": decision.reason}
        given = action.input if decision.input is None else decision.input
        return {"behavior": "allow", "updatedInput": given}

    def after_call(self, call: Record) -> Record:
        """Adds the note of the call's approval to its result."""
        keys = [call["tool_use_id"]]
        if call["tool_name"] == "Bash":
            keys.append(_ANY_COMMAND)
        notes = [self._approval_notes.pop(key) for key in keys if key in self._approval_notes]
        if not notes:
            return {}
        output = {"hookEventName": call["hook_event_name"], "additionalContext": "\n".join(notes)}
        return {"hookSpecificOutput": output}

    def end_turn(self) -> None:
        """A note that no result has carried waits for the next turn."""
        for note in self._approval_notes.values():
            self._host.note(note)
        self._approval_notes.clear()

    def _objection(self, call: Record) -> str | None:
        action = action_of(call["tool_name"], call["tool_input"])
        if action.tool.endswith("__finish_task") and call.get("agent_id"):
            return "A subagent cannot finish the task. Report to the agent that started you."
        if action.tool.startswith(f"mcp__{TOOL_SERVER}__"):
            return None
        if action.kind == "tool" and not action.tool.startswith("mcp__"):
            action = action._replace(kind="own")  # If the tool needs permission, a request follows.
        return self._host.gate.forbids(action)

    def keep_note(self, note: str, key: str = _ANY_COMMAND) -> None:
        self._approval_notes[key] = f"{self._approval_notes.get(key, '')}\n{note}".strip()
