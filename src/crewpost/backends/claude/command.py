"""The command line and the variables that start Claude Code as a member."""

from crewpost.backends import vendor_settings, versions
from crewpost.backends.base import TOKEN_VARIABLE, TOOL_SERVER, Launch, Settings
from crewpost.model import jsontext

_REMOVED_VARIABLES = (
    # These are set for whatever a Claude Code session starts. A member is a session of its own.
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_ENTRYPOINT",
    # This one turns hooks off, ours too.
    "CLAUDE_CODE_SIMPLE",
)
# These need a user at the keyboard, bypass the team's mail, leave the workspace, or start
# turns that no one asked for.
WITHHELD_TOOLS = (
    "AskUserQuestion,EnterPlanMode,ExitPlanMode,SendMessage,ListAgents,"
    "EnterWorktree,ExitWorktree,CronCreate,CronDelete,CronList,ScheduleWakeup,Monitor,Workflow"
)
TOOLS_THAT_CALL_A_MODEL = ("Agent", "Skill", "WebFetch", "WebSearch")
# Subagents that ran together would each make a call past a cap.
UNDER_A_CAP = {"CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "1"}


def program(settings: Settings) -> list[str]:
    return versions.CLAUDE.locate(settings)


def arguments(launch: Launch) -> list[str]:
    assert launch.tools
    server = {
        "type": "http",
        "url": launch.tools.url,
        "alwaysLoad": True,  # Tool search would otherwise hide the team tools.
        "headers": {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"},  # `ps` shows no token.
    }
    flags = [
        "-p",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--include-partial-messages",  # Only the end of a stream tells how long the answer was.
        "--permission-prompt-tool=stdio",
        "--permission-mode=default",
        f"--allowedTools=mcp__{TOOL_SERVER}",
        f"--disallowedTools={WITHHELD_TOOLS}",
        f"--mcp-config={jsontext.encode_text({'mcpServers': {TOOL_SERVER: server}})}",
        f"--append-system-prompt={launch.role}",
    ]
    if launch.settings.model:
        flags.append(f"--model={launch.settings.model}")
    if launch.session:
        # With a snapshot, a role that has changed since the last run would be ignored.
        flags += [f"--resume={launch.session}", "--system-prompt-snapshot=off"]
    if launch.settings.isolated:
        flags += ["--setting-sources=", "--strict-mcp-config"]
    return [*program(launch.settings), *flags]


def environment(launch: Launch) -> dict[str, str]:
    assert launch.tools
    variables = {
        name: value for name, value in launch.environment.items() if name not in _REMOVED_VARIABLES
    }
    variables[TOKEN_VARIABLE] = launch.tools.token
    # Work in the background would outlast its turn, and report to whatever task came next.
    variables.setdefault("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
    return variables | vendor_settings.proxy_exceptions(variables)
