"""claude-agent-acp, the adapter that makes Claude Code an ACP agent.

The adapter is named by a `command` like any other agent, and is known by its greeting.
"""

from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import TOKEN_VARIABLE, Host, ToolAccess
from crewpost.backends.claude.command import TOOLS_THAT_CALL_A_MODEL, WITHHELD_TOOLS
from crewpost.backends.claude.usage import UsageReporter
from crewpost.backends.transport import hook_relay
from crewpost.model.jsontext import Record

NAME = "@agentclientprotocol/claude-agent-acp"

# A rule to ask outranks the user's rules to allow, and the commands that Claude Code holds safe.
_ASKED_TOOLS = (
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "NotebookEdit",
    "Read",
    "WebFetch",
    "WebSearch",
    "Write",
    "mcp__*",
)


def extensions(tools: ToolAccess, *, is_capped: bool) -> Record:
    """What the adapter is given with each session."""
    withheld = WITHHELD_TOOLS.split(",")
    if is_capped:
        withheld += TOOLS_THAT_CALL_A_MODEL  # The adapter tells their usage only after the turn.
    hook = {"type": "command", "command": hook_relay.command(tools.url, "PostToolBatch")}
    options = {
        "settings": {
            "permissions": {"ask": _ASKED_TOOLS},
            "hooks": {"PostToolBatch": [{"hooks": [hook]}]},
        },
        "title": "crewpost",  # A model call would otherwise make one up.
        "disallowedTools": withheld,
        "env": {
            "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # `@file` in a teammate's words stays text.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            TOKEN_VARIABLE: tools.token,
        },
    }
    messages = [{"type": kind} for kind in ("stream_event", "assistant", "result")]
    return {"claudeCode": {"options": options, "emitRawSDKMessages": messages}}


class ClaudeAdapterMeter(UsageMeter):
    """Counts from Claude Code's own messages, which the adapter passes on."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._reporter = UsageReporter(host)

    def updated(self, update: Record) -> None:
        """The adapter tells the size of the context several times for each call."""

    def notified(self, method: str, parameters: Record) -> None:
        if method != "_claude/sdkMessage":
            return
        self.is_silent = False
        message = parameters["message"]
        match message["type"]:
            case "stream_event":
                self._reporter.streamed(message["event"])
                # The count is whole by now, and a cap must be known before a tool is allowed.
                if message["event"]["type"] == "message_delta":
                    self._reporter.end_stream()
            case "assistant":
                self._reporter.said(message["message"])
            case "result":
                self._reporter.bill_turn(message)

    def prompt_ended(self, reply: Record) -> None:
        self._reporter.end_stream()
