"""An ACP agent's tool calls, as actions that the policy can judge."""

import re

from crewpost.backends.base import host_of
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


def tool_of(call: Record) -> str:
    """The protocol gives a tool no name, only a kind and a title."""
    if _kind_of(call) in ("tool", "own"):
        return str(call.get("title"))
    return str(call["kind"])


def action_of(call: Record, tool: str) -> Action:
    kind = _kind_of(call)
    title = str(call.get("title") or "")
    given = call["rawInput"] if isinstance(call.get("rawInput"), dict) else {}
    diffs = [part for part in call.get("content") or () if part.get("type") == "diff"]
    targets = [place["path"] for place in call.get("locations") or ()]

    if kind == "run":
        command = given.get("command")
        targets = [command if isinstance(command, str) else title]
        given = given or {"command": title}
    elif kind == "net":
        targets = _hosts_of(title, given)
    elif kind == "edit":
        targets = list(dict.fromkeys(targets + [diff["path"] for diff in diffs]))

    if not targets and kind in ("net", "read"):
        kind = "tool"
    if not targets and kind in ("tool", "own"):
        targets = [tool]
    first, *others = targets or [""]
    given = given or {"title": title, "paths": targets, "diffs": diffs}
    return Action(kind, first, tool, given, title, call["toolCallId"], tuple(others))


def _kind_of(call: Record) -> Kind:
    return _KINDS.get(call.get("kind") or "", "tool")


def _hosts_of(title: str, given: Record) -> list[str]:
    urls = _URL.findall(f"{title} {given.get('url', '')}")
    hosts = list(dict.fromkeys(host_of(url) for url in urls))
    is_cut_short = "url" not in given and title.rstrip('"').endswith("...")
    if is_cut_short:
        hosts.append(UNKNOWN_HOST)
    return hosts
