"""Opening a Codex thread in which every tool call comes to crewpost first."""

from typing import NamedTuple

from crewpost.backends import codex_settings
from crewpost.backends.base import HOOK_TOOL, TOOL_SERVER, Crashed, Gate, Launch
from crewpost.backends.codex import sandbox
from crewpost.backends.transport.rpc import Rpc
from crewpost.model.jsontext import Record

# A hook that times out lets its call through, so it must outlast any wait for a user.
_HOOK_SECONDS = 10**9 + 60
_HOOK = {
    "type": "mcp_tool",
    "server": TOOL_SERVER,
    "tool": HOOK_TOOL,
    "timeout": _HOOK_SECONDS,
    "input": {"tool": "${tool_name}", "input": "${tool_input}", "id": "${tool_use_id}"},
}
_RESULT_HOOK = {**_HOOK, "input": {"id": "${tool_use_id}", "result": "${tool_response}"}}
_HOOK_CONFIG = {
    "features.hooks": True,
    "hooks.PreToolUse": [{"hooks": [_HOOK]}],
    "hooks.PostToolUse": [{"hooks": [_RESULT_HOOK]}],
}
# A script of the model's is left to wait this long, so that it outlasts the usual wait for an
# answer. Codex's own 30 s would send the model on while its request is still open.
_SCRIPT_SECONDS = 900


class Thread(NamedTuple):
    """A conversation of Codex that is ready for a turn."""

    id: str
    sandbox: Record
    """The sandbox policy for turns that may make changes."""
    model: str
    path: str | None


async def open_thread(rpc: Rpc, launch: Launch, gate: Gate) -> Thread:
    """Resumes the member's conversation, or begins one."""
    parameters: Record = {
        "cwd": launch.folder,
        "model": launch.settings.model,
        "approvalPolicy": "on-request",
        "approvalsReviewer": "user",
        "sandbox": "workspace-write",
        "developerInstructions": launch.role,
        "config": _config(launch, await _hook_trust(rpc, launch.folder)),
    }
    parameters = sandbox.thread_parameters(launch, gate, parameters)
    if launch.session:
        opened = await rpc.call(
            "thread/resume", threadId=launch.session, excludeTurns=True, **parameters
        )
    else:
        opened = await rpc.call("thread/start", **parameters)
    thread = Thread(
        opened["thread"]["id"], opened["sandbox"], opened["model"], opened["thread"].get("path")
    )
    if parameters["approvalPolicy"] == "never" and opened["approvalPolicy"] != "never":
        raise Crashed("Codex's managed settings let commands leave its sandbox.")
    if any(hook["trustStatus"] != "trusted" for hook in await _our_hooks(rpc, thread.id)):
        raise Crashed("Codex does not run crewpost's hook, so no rule would hold.")
    return thread


def _config(launch: Launch, hook_trust: Record) -> Record:
    assert launch.tools
    config: Record = {
        **_HOOK_CONFIG,
        "hooks.state": hook_trust,
        "agents.enabled": False,  # Codex's own mail and spawning would bypass the team's.
        "features.unified_exec_tty": False,  # No hook sees what is typed into a terminal.
        "features.goals": False,  # A goal starts turns that no one asked for.
        "features.instant_interrupt": False,  # A note would cut the approved call's script short.
        "features.code_mode.default_exec_yield_time_ms": _SCRIPT_SECONDS * 1000,
        f"mcp_servers.{TOOL_SERVER}": {
            **codex_settings.tool_server(launch.tools),
            "required": True,
            "omit_tools_from": ["deferred"],  # The model would have to search for the team tools.
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": _HOOK_SECONDS,
        },
    }
    if any(rule.lower().startswith(("net:", "tool:")) for rule in launch.deny):
        config["web_search"] = "disabled"  # A search runs at the vendor, where no rule reaches.
    return config


async def _hook_trust(rpc: Rpc, folder: str) -> Record:
    """Codex runs only hooks whose hash is trusted, and tells the hash only within a thread."""
    trial = await rpc.call(
        "thread/start", cwd=folder, ephemeral=True, sandbox="read-only", config=_HOOK_CONFIG
    )
    hooks = await _our_hooks(rpc, trial["thread"]["id"])
    rpc.send("thread/unsubscribe", threadId=trial["thread"]["id"])
    return {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in hooks}


async def _our_hooks(rpc: Rpc, thread_id: str) -> list[Record]:
    listed = await rpc.call("hooks/list", threadId=thread_id)
    hooks = listed["data"][0]["hooks"]
    ours = [hook for hook in hooks if hook.get("server") == TOOL_SERVER and hook["enabled"]]
    if not any(hook["eventName"] == "preToolUse" for hook in ours):
        raise Crashed("Codex does not take crewpost's hook, so no rule would hold.")
    return ours
