"""An agent's tool calls and their results, as steps of its attempt."""

from crewpost.model import jsontext
from crewpost.model.events.members import ToolCalled, ToolReturned
from crewpost.team.permissions.policy import Action

_TARGET_LENGTH = 500


def call(action: Action) -> ToolCalled:
    return ToolCalled(
        tool=action.tool,
        on=action.target[:_TARGET_LENGTH],
        call=action.call_id,
        input=jsontext.encode_text(action.input),
    )


def result(call_id: str, content: object, failed: bool) -> ToolReturned:
    """`content` is a text, or the blocks in which MCP and ACP wrap texts."""
    return ToolReturned(call=call_id, output=_text_of(content), failed=failed)


def _text_of(content: object) -> str:
    match content:
        case None:
            return ""
        case str():
            return content
        case list():
            return "\n".join(map(_text_of, content))
        case {"text": inner} | {"content": inner} | {"message": inner}:
            return _text_of(inner)
        case {"type": "image" | "audio" | "document" as kind}:
            return f"[{kind}]"
    return jsontext.encode_text(content)
