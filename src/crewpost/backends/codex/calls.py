"""Codex's tool calls as actions that the policy can judge."""

import os
import re
import shlex

from crewpost.backends import steps
from crewpost.model import shell
from crewpost.model.events.members import ToolCalled, ToolReturned
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

_PATCHED_PATH = re.compile(
    r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)", re.MULTILINE
)
# A patch given through the shell: one quoted here-document, and nothing after it.
_PATCH_COMMAND = re.compile(r"apply_patch <<'(\w+)'\n((?:(?!\1\n).*\n)*)\1\n?")


_OWN = (
    *("update_plan", "write_stdin", "exec", "wait", "tool_search", "request_user_input"),
    *("list_mcp_resources", "list_mcp_resource_templates"),
)


def from_hook(tool: str, given: Record, call_id: str) -> Action:
    command = str(given.get("command") or "")
    if tool == "apply_patch" or (tool == "Bash" and _PATCH_COMMAND.fullmatch(command)):
        first, *others = _PATCHED_PATH.findall(command) or [""]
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
    paths = [path for c in changes for path in (c["path"], c["kind"].get("move_path")) if path]
    first, *others = paths or [""]
    given = {"changes": changes}
    return Action("edit", first, "apply_patch", given, call_id=call_id, others=tuple(others))


def call_in(item: Record) -> ToolCalled:
    """The step of a command, a patch or an MCP call that has begun."""
    paths = ", ".join(change["path"] for change in item.get("changes", ()))
    given: Record = {key: item[key] for key in ("command", "arguments", "changes") if key in item}
    tool, target = item.get("tool") or item["type"], item.get("command") or paths
    return steps.call(Action("tool", target, tool, given, call_id=item["id"]))


def result_in(item: Record) -> ToolReturned:
    content = item.get("aggregatedOutput") or item.get("error") or item.get("result")
    return steps.result(item["id"], content, item.get("status") != "completed")
