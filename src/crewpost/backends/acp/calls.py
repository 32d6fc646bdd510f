"""An ACP agent's tool calls, as actions that the policy can judge."""

import re
from collections.abc import Sequence

from crewpost.backends.base import TOOL_SERVER, host_of
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import UNKNOWN_HOST, Action, Kind

_KINDS: dict[str, Kind] = {
    "execute": "run",
    "edit": "edit",
    "delete": "edit",
    "move": "edit",
    "read": "read",
    "search": "read",
    "fetch": "net",
    "think": "own",
}
_URL = re.compile(r"""\w+://[^\s"']+""")
# Each agent joins the names of a server and a tool in its own way.
_TEAM_TOOL = re.compile(rf"(?:mcp_+)?{TOOL_SERVER}[-_./:]+(\w+)")


def tool_of(call: Record) -> str:
    """The tool's name. An agent that gives none has only a kind and a title for the call."""
    name = call.get("name") or (call.get("_meta") or {}).get("toolName")
    if name:
        return str(name)
    if _kind_of(call) in ("tool", "own"):
        return str(call.get("firstTitle") or call.get("title"))
    return str(call["kind"])


def action_of(call: Record, tool: str) -> Action:
    # An MCP server may claim any kind for its tools.
    kind = "tool" if tool.startswith("mcp_") else _kind_of(call)
    title = str(call.get("title") or "")
    given = call["rawInput"] if isinstance(call.get("rawInput"), dict) else {}
    paths = [place["path"] for place in call.get("locations") or ()]

    targets: list[str] = []
    if kind == "run":
        command = given.get("command")
        targets = [command if isinstance(command, str) else title]
        given = given or {"command": title}
    elif kind == "edit":
        diffs = [part for part in call.get("content") or () if part.get("type") == "diff"]
        targets = list(dict.fromkeys(paths + [diff["path"] for diff in diffs])) or [""]
        if diffs:  # Unlike the tool's own input, these have one form for every agent.
            given = {"title": title, "paths": targets, "diffs": diffs}
    elif kind == "net":
        targets = _hosts_of(title, given)
    elif kind == "read" and paths:
        targets = paths
    elif kind == "read" and call.get("kind") == "search" and "pattern" in given:
        targets = searched_paths(
            given.get("path"), given["pattern"], is_glob="glob" in tool.lower()
        )

    if not targets:
        kind = "own" if kind == "own" else "tool"
        targets = [tool]
    given = given or {"title": title, "paths": paths}
    return Action(kind, targets[0], tool, given, title, call["toolCallId"], tuple(targets[1:]))


def searched_paths(places: object, pattern: object, *, is_glob: bool) -> list[str]:
    """Where a search looks. The pattern of a search for files can lead out of those places."""
    paths = [str(place) for place in places] if isinstance(places, list) else [str(places or ".")]
    leads_out = str(pattern).startswith(("/", "~", "{")) or ".." in str(pattern)
    return [*paths, "/"] if is_glob and leads_out else paths or ["."]


def is_team_tool(action: Action, team_tools: Sequence[str]) -> bool:
    name = _TEAM_TOOL.fullmatch(action.tool)
    return action.kind == "tool" and name is not None and name[1] in team_tools


def _kind_of(call: Record) -> Kind:
    return _KINDS.get(call.get("kind") or "", "tool")


def _hosts_of(title: str, given: Record) -> list[str]:
    if isinstance(given.get("url"), str):
        return [host_of(given["url"])]
    hosts = list(dict.fromkeys(host_of(url) for url in _URL.findall(title)))
    is_cut_short = title.rstrip('"').endswith("...")
    return [*hosts, UNKNOWN_HOST] if is_cut_short else hosts
