"""Codex's tool calls as actions that the policy can judge."""

import os
import re
import shlex

from crewpost.backends import patches
from crewpost.model import shell
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

# A patch given through the shell: one quoted here-document, and nothing after it.
_PATCH_COMMAND = re.compile(r"apply_patch <<'(\w+)'\n((?:(?!\1\n).*\n)*)\1\n?")

QUESTIONS = ("request_user_input", "request_user_input_async")
"""The tools with which a model asks a user who is not there."""
# A hook is given a tool's namespace and name as one word.
_OWN = (
    *QUESTIONS,
    "clockcurr_time",
    "clocksleep",
    "exec",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "send_message_to_user_async",
    "send_user_message_async",
    "tool_search",
    "update_plan",
    "wait",
    "write_stdin",
)


def from_hook(tool: str, given: Record, call_id: str) -> Action:
    """A patch or a command comes to the hook as `command`."""
    command = str(given.get("command") or "")
    if tool == "apply_patch" or (tool == "Bash" and _PATCH_COMMAND.fullmatch(command)):
        first, *others = patches.paths_in(command) or [""]
        return Action("edit", first, "apply_patch", given, call_id=call_id, others=tuple(others))
    if tool == "Bash":
        return Action("run", command, tool, given, call_id=call_id)
    if tool == "view_image":
        return Action("read", str(given.get("path")), tool, given, call_id=call_id)
    return Action("own" if tool in _OWN else "tool", tool, tool, given, call_id=call_id)


def is_absolute(action: Action) -> bool:
    return all(os.path.isabs(part.target) for part in action.parts)


def confined(command: str, folder: str) -> str:
    """The command, made to stop if it finds itself in another folder than was judged."""
    test = '[ . -ef "$0" ] || { echo "Run this again without a workdir." >&2; exit 1; }'
    return f"{shlex.join(['/bin/sh', '-c', test, folder])} || exit 1\n{command}"


def server_key(name: str) -> str:
    """An MCP server's name as it stands in a tool's."""
    return re.sub(r"\W", "_", name)


def from_command_request(asked: Record) -> Action:
    """Codex asks to leave its sandbox, for a command or for one host."""
    reason, call_id = str(asked.get("reason") or ""), asked["itemId"]
    if context := asked.get("networkApprovalContext"):
        return Action("net", context["host"], "Network", {}, reason, call_id)
    command = asked["command"]
    match shell.split(command).commands:
        case [(program, "-lc" | "-c", inner)] if program.startswith(("/bin/", "/usr/bin/")):
            command = inner
    return Action("run", command, "Bash", {"command": command}, reason, call_id)


def from_file_changes(changes: list[Record], call_id: str) -> Action:
    paths = []
    for change in changes:
        paths.append(change["path"])
        if change["kind"].get("move_path"):
            paths.append(change["kind"]["move_path"])
    first, *others = paths or [""]
    given = {"changes": changes}
    return Action("edit", first, "apply_patch", given, call_id=call_id, others=tuple(others))
