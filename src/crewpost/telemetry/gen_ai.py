"""Turns, model calls and tool calls in OpenTelemetry's conventions for generative AI."""

import re
from typing import NamedTuple

from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import ModelCalled, ToolCalled, ToolReturned, TurnStarted
from crewpost.model.jsontext import Record

OPERATION = "gen_ai.operation.name"
# An ACP agent may name a call by its title, which can hold a command or a path.
_TOOL_NAME = re.compile(r"[\w-]{1,128}")


class Operation(NamedTuple):
    """One call of a model or of a tool."""

    name: str
    attributes: Record
    began: float
    end: LogEntry


class Operations:
    """Finds the calls in a team's log."""

    def __init__(self, *, bodies: bool) -> None:
        self._bodies = bodies
        self._model_is_due: dict[str, float] = {}
        """When each member's next model call began. No agent tells this, so it is inferred."""
        self._tool_calls: dict[str, dict[str, LogEntry]] = {}

    def feed(self, event: LogEntry) -> Operation | None:
        """The call that the event ends, if it ends one."""
        member = event.actor
        if event.is_a(TurnStarted):
            self._model_is_due[member] = event.at
            self._tool_calls[member] = {}
        elif event.is_a(ToolCalled):
            self._tool_calls.setdefault(member, {})[event.data.get("call", "")] = event
        elif event.is_a(ToolReturned):
            self._model_is_due[member] = event.at
            call = self._tool_calls.get(member, {}).pop(event.data["call"], None)
            return self._tool_call(call, event) if call else None
        elif event.is_a(ModelCalled):
            began = self._model_is_due.pop(member, event.at)
            name = f"chat {event.data['model'] or ''}".strip()
            return Operation(name, usage_attributes("chat", event), began, event)
        return None

    def _tool_call(self, call: LogEntry, result: LogEntry) -> Operation:
        tool = call.data["tool"]
        if not (self._bodies or _TOOL_NAME.fullmatch(tool)):
            tool = "other"
        attributes = {
            OPERATION: "execute_tool",
            "gen_ai.agent.name": call.actor,
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": result.data["call"],
        }
        if result.data.get("failed"):
            attributes["error.type"] = "tool_error"
        if self._bodies:
            attributes["gen_ai.tool.call.arguments"] = call.data["input"]
            attributes["gen_ai.tool.call.result"] = result.data["output"]
        return Operation(f"execute_tool {tool}", attributes, call.at, result)


def model_attributes(operation: str, used: LogEntry) -> Record:
    """`used` is the usage of a turn or of a model call."""
    attributes = {
        OPERATION: operation,
        "gen_ai.agent.name": used.actor,
        "gen_ai.provider.name": used.data.get("provider"),
        "gen_ai.request.model": used.data.get("model"),
    }
    return {name: value for name, value in attributes.items() if value}


def usage_attributes(operation: str, used: LogEntry) -> Record:
    return model_attributes(operation, used) | {
        "gen_ai.usage.input_tokens": used.data["input_tokens"],
        "gen_ai.usage.output_tokens": used.data["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": used.data.get("cached_tokens", 0),
    }
