"""The tools' names, descriptions and arguments. Every word here costs every member tokens."""

from typing import ClassVar, Literal

import mcp.types
import msgspec
from msgspec import Struct

from crewpost.errors import BadInput, CrewpostError, choices
from crewpost.protocol import jsontext
from crewpost.protocol.jsontext import Record
from crewpost.runtime.toolbox import Toolbox


class Tool(Struct):
    read_only: ClassVar[bool] = False

    def call(self, toolbox: Toolbox) -> object:
        raise NotImplementedError


class Send(Tool):
    """Mail a teammate by name, or all with "*". A reply comes as a later message."""

    to: str
    text: str

    def call(self, toolbox: Toolbox) -> object:
        return toolbox.send(self.to, self.text)


class Roster(Tool):
    """List the members and what each is doing."""

    read_only = True

    def call(self, toolbox: Toolbox) -> object:
        return toolbox.roster()


class Board(Tool):
    """List the tasks, or show the one with this id, with its result."""

    read_only = True
    id: str = ""

    def call(self, toolbox: Toolbox) -> object:
        return toolbox.task(self.id) if self.id else toolbox.tasks()


class FinishTask(Tool):
    """Declare how your task ended. Your turn's last message is then its result."""

    outcome: Literal["done", "failed"]
    reason: str = ""

    def call(self, toolbox: Toolbox) -> object:
        return toolbox.finish_task(self.outcome, self.reason)


TOOLS: dict[str, type[Tool]] = {
    "send": Send,
    "roster": Roster,
    "board": Board,
    "finish_task": FinishTask,
}


def describe() -> list[mcp.types.Tool]:
    described = []
    for name, tool in TOOLS.items():
        schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
        del schema["title"]
        described.append(
            mcp.types.Tool(
                name=name,
                description=schema.pop("description"),
                input_schema=schema,
                annotations=mcp.types.ToolAnnotations(read_only_hint=tool.read_only),
            )
        )
    return described


def call(toolbox: Toolbox, name: str, arguments: Record) -> mcp.types.CallToolResult:
    try:
        answer, failed = _parse(name, arguments).call(toolbox), False
    except CrewpostError as error:
        answer, failed = str(error), True
    text = answer if isinstance(answer, str) else jsontext.encode_text(answer)
    return mcp.types.CallToolResult(content=[mcp.types.TextContent(text=text)], is_error=failed)


def _parse(name: str, arguments: Record) -> Tool:
    if name not in TOOLS:
        raise BadInput(f"There is no tool {name!r}.", choices(name, TOOLS, "tools"))
    try:
        return msgspec.convert(arguments, TOOLS[name])
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}.", "Correct the arguments and call again.") from None
