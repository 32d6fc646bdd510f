"""Which tool calls concern a team."""

import logging

from msgspec import Struct

from crewpost.model.jsontext import Record
from crewpost.observe import lines

MESSAGE, TASK_UPDATE, STATE_CHANGE = "team_message", "team_task_update", "team_state_change"

# Each tool has a category, and inputs without which a call is ignored.
_TOOLS = {
    "TeamCreate": (STATE_CHANGE, ("team_name",)),
    "TeamDelete": (STATE_CHANGE, ()),
    "Task": (STATE_CHANGE, ("team_name", "name")),
    "Agent": (STATE_CHANGE, ("name",)),
    "TaskCreate": (TASK_UPDATE, ("subject",)),
    "TaskUpdate": (TASK_UPDATE, ("taskId",)),
    "TaskList": (TASK_UPDATE, ()),
    "TaskGet": (TASK_UPDATE, ("taskId",)),
    "SendMessage": (MESSAGE, ()),
}
SPAWNS = ("Task", "Agent")
_NOT_OURS = ("TaskOutput", "TaskStop")

_log = logging.getLogger(__name__)


class Call(Struct, frozen=True):
    """A call of one of Claude Code's team tools."""

    tool: str
    id: str
    category: str
    input: Record


def recognize(block: lines.Block) -> Call | None:
    if block.name not in _TOOLS:
        if block.name.startswith(("Team", "Task")) and block.name not in _NOT_OURS:
            _log.debug("The tool %r may be a new team tool.", block.name)
        return None
    category, required = _TOOLS[block.name]
    given = lines.value(block.input)
    is_whole = isinstance(given, dict) and all(
        isinstance(given.get(k), str | int) for k in required
    )
    if is_whole and (category != MESSAGE or "type" in given or "to" in given):
        return Call(block.name, block.id, category, given)
    # A spawn without a name starts a plain subagent, and is no fault.
    if block.name not in SPAWNS:
        _log.warning("A call of %s lacks an input that it needs.", block.name)
    return None
