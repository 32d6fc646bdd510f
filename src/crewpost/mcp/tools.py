"""A toolbox as an MCP server."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import mcp.types
import msgspec
from mcp.server import Server, ServerRequestContext

from crewpost.backends.base import HOOK_TOOL, TOOL_SERVER
from crewpost.errors import BadInput, CrewpostError, choices
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.team.toolbox import Toolbox

Context = ServerRequestContext[Any, Any]


def server(
    toolbox_of: Callable[[Context], Toolbox], instructions: str | None = None
) -> Server[Any]:
    async def list_tools(context: Context, _: object) -> mcp.types.ListToolsResult:
        return describe(type(toolbox_of(context)))

    async def call_tool(
        context: Context, call: mcp.types.CallToolRequestParams
    ) -> mcp.types.CallToolResult:
        return await _call(toolbox_of(context), call.name, call.arguments or {})

    return Server(
        TOOL_SERVER, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )


def describe(kind: type[Toolbox]) -> mcp.types.ListToolsResult:
    tools = []
    for name in kind.TOOLS:
        schema = msgspec.json.schema(_arguments(getattr(kind, name)))["$defs"][name]
        del schema["title"]
        for field in schema["properties"].values():
            field.pop("default", None)
        hint = mcp.types.ToolAnnotations(read_only_hint=True) if name in kind.READ_ONLY else None
        description = inspect.getdoc(getattr(kind, name))
        tools.append(
            mcp.types.Tool(
                name=name, description=description, input_schema=schema, annotations=hint
            )
        )
    return mcp.types.ListToolsResult(tools=tools)


@cache
def _arguments(method: Callable[..., object]) -> type[msgspec.Struct]:
    types = get_type_hints(method)
    _, *parameters = inspect.signature(method).parameters.values()
    return msgspec.defstruct(
        method.__name__,
        [
            (p.name, types[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in parameters
        ],
    )


async def _call(toolbox: Toolbox, name: str, arguments: Record) -> mcp.types.CallToolResult:
    if name == HOOK_TOOL:
        return _result([await toolbox.hook(arguments)], failed=False)
    try:
        toolbox.before_call()
        parsed = _parse(type(toolbox), name, arguments)
        answer, failed = getattr(toolbox, name)(*msgspec.structs.astuple(parsed)), False
        if inspect.isawaitable(answer):
            answer = await answer
    except CrewpostError as error:
        answer, failed = str(error), True
    return _result([answer, *toolbox.postscript()], failed=failed)


def _result(parts: list[object], *, failed: bool) -> mcp.types.CallToolResult:
    text = "\n\n".join(p if isinstance(p, str) else jsontext.encode_text(p) for p in parts)
    result = mcp.types.CallToolResult(content=[mcp.types.TextContent(text=text)], is_error=failed)
    if len(parts) == 1 and isinstance(parts[0], list):
        # Gemini CLI takes a text that is JSON for the missing structured result, and then refuses
        # the whole reply, since a structured result must be an object.
        result.structured_content = {"result": parts[0]}
    return result


def _parse(kind: type[Toolbox], name: str, arguments: Record) -> msgspec.Struct:
    if name not in kind.TOOLS:
        raise BadInput(f"There is no tool {name!r}.", choices(name, kind.TOOLS, "tools"))
    try:
        return msgspec.convert(arguments, _arguments(getattr(kind, name)))
    except msgspec.ValidationError as error:
        raise BadInput(
            f"The arguments of {name} are wrong: {error}.", "Correct the arguments and call again."
        ) from None
