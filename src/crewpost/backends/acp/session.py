"""Greeting an ACP agent, and opening the member's session in it."""

import sys
from typing import NamedTuple

import crewpost
from crewpost.backends import failures
from crewpost.backends.base import TOKEN_VARIABLE, TOOL_SERVER, CannotStart, Launch, ToolAccess
from crewpost.backends.transport import mcp_bridge
from crewpost.backends.transport.rpc import Rpc, RpcError
from crewpost.model.jsontext import Record

_PROTOCOL_VERSION = 1
_ASKING_MODE = "default"


class Agent(NamedTuple):
    """What an agent says about itself."""

    name: str = ""
    capabilities: Record = {}

    def supports(self, session_capability: str) -> bool:
        offered = self.capabilities.get("sessionCapabilities") or {}
        return offered.get(session_capability) is not None


class Session(NamedTuple):
    """A conversation that is ready for a prompt."""

    id: str
    reply: Record
    """What the agent answered when the session was opened."""
    is_resumed: bool
    has_role: bool
    """The agent has taken the member's standing instructions as a system prompt."""


async def greet(rpc: Rpc) -> Agent:
    greeting = await rpc.call(
        "initialize",
        protocolVersion=_PROTOCOL_VERSION,
        clientCapabilities={},
        clientInfo={"name": "crewpost", "version": crewpost.__version__},
    )
    version = greeting.get("protocolVersion", _PROTOCOL_VERSION)
    if version != _PROTOCOL_VERSION:
        raise CannotStart(
            f"The agent speaks version {version} of the Agent Client Protocol, and crewpost speaks "
            f"version {_PROTOCOL_VERSION}. Install a version of the agent that speaks it too."
        )
    return Agent(
        name=str((greeting.get("agentInfo") or {}).get("name")),
        capabilities=greeting.get("agentCapabilities") or {},
    )


async def open_session(rpc: Rpc, agent: Agent, launch: Launch, extensions: Record) -> Session:
    """Resumes the member's conversation if the agent can, and begins one otherwise."""
    assert launch.tools
    parameters: Record = {"cwd": launch.folder, "mcpServers": [_tool_server(launch.tools, agent)]}
    if extensions:
        parameters["_meta"] = extensions
    has_role = agent.supports("systemPrompt")
    if has_role:
        content = [{"type": "text", "text": launch.role}]
        parameters["systemPrompt"] = {"mode": "append", "content": content}

    if launch.session and agent.supports("resume"):
        reply = await rpc.call("session/resume", sessionId=launch.session, **parameters)
    elif launch.session and agent.capabilities.get("loadSession"):
        reply = await rpc.call("session/load", sessionId=launch.session, **parameters)
    else:
        reply = await rpc.call("session/new", **parameters)
        return Session(reply["sessionId"], reply, is_resumed=False, has_role=has_role)
    return Session(launch.session, reply, is_resumed=True, has_role=has_role)


async def make_it_ask(rpc: Rpc, session: Session) -> None:
    """Leaves a mode in which the agent decides for itself, if it has the usual mode that asks."""
    modes = session.reply.get("modes") or {}
    is_offered = any(mode["id"] == _ASKING_MODE for mode in modes.get("availableModes") or ())
    if is_offered and modes.get("currentModeId") != _ASKING_MODE:
        await rpc.call("session/set_mode", sessionId=session.id, modeId=_ASKING_MODE)


async def choose_model(rpc: Rpc, session: Session, model: str) -> None:
    options = session.reply.get("configOptions") or ()
    option = next((option for option in options if option.get("category") == "model"), None)
    if option is None:
        raise CannotStart(
            "The agent does not let crewpost choose its model. Remove `model` from the team file, "
            "and name the model in the agent's `command` or settings."
        )
    try:
        await rpc.call(
            "session/set_config_option", sessionId=session.id, configId=option["id"], value=model
        )
    except RpcError as error:
        raise failures.unknown_model(str(error)) from None


def _tool_server(tools: ToolAccess, agent: Agent) -> Record:
    if (agent.capabilities.get("mcpCapabilities") or {}).get("http"):
        header = {"name": "Authorization", "value": f"Bearer {tools.token}"}
        return {"type": "http", "name": TOOL_SERVER, "url": tools.url, "headers": [header]}
    # Every agent must take a server on standard input and output.
    return {
        "name": TOOL_SERVER,
        "command": sys.executable,
        "args": ["-I", mcp_bridge.__file__, tools.url],
        "env": [{"name": TOKEN_VARIABLE, "value": tools.token}],
    }
