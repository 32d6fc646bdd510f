"""How each kind of request is shown, and how its answer is written and read."""

from collections.abc import Callable
from typing import NamedTuple

from crewpost.model import jsontext
from crewpost.model.flows import ALLOWED, DENIED
from crewpost.model.jsontext import Record
from crewpost.model.stored import Stored

TOOL = "permission_request"
NETWORK = "sandbox_permission_request"
PLAN = "plan_approval_request"


class Decision(Stored, frozen=True):
    """How a request ended."""

    outcome: str
    by: str
    reason: str = ""
    input: Record | None = None
    """What the tool is to be given in place of what it asked for."""
    updates: list[Record] | None = None
    """Claude Code's permission updates: what is allowed from now on."""
    mode: str | None = None
    """The mode that an approved plan grants."""
    note: str = ""
    """What the agent is told along with an approval."""

    @property
    def allow(self) -> bool:
        return self.outcome == ALLOWED


class Form(NamedTuple):
    """How one kind of request is described, and how its answer is written and read."""

    prefix: str
    """What the ids of such requests begin with."""
    answer_type: str
    describe: Callable[[Record], str]
    write: Callable[[Record, Decision], Record]
    read: Callable[[Record, str], Decision]


def describe_update(update: object) -> str:
    match update:
        case {"type": "addRules", "behavior": "allow", "rules": [*rules], "destination": "session"}:
            named = (rule if isinstance(rule, dict) else {} for rule in rules)
            return ", ".join(f"{r.get('toolName')}({r.get('ruleContent') or 'any'})" for r in named)
    return jsontext.encode_text(update)


def _describe_tool(asked: Record) -> str:
    given = asked.get("input")
    if isinstance(given, dict) and given.keys() - {"description", "timeout"} == {"command"}:
        return f"{asked['tool_name']}: {given['command']}"
    return f"{asked['tool_name']}: {jsontext.encode_text(given)}"


def _write_tool(asked: Record, ending: Decision) -> Record:
    if not ending.allow:
        return {"subtype": "error", "error": ending.reason or "Permission denied"}
    response: Record = {
        "updated_input": asked.get("input") if ending.input is None else ending.input
    }
    if ending.updates:
        response["permission_updates"] = ending.updates
    return {"subtype": "success", "response": response}


def _read_tool(answer: Record, by: str) -> Decision:
    if answer["subtype"] != "success":
        return Decision(DENIED, by, str(answer.get("error") or f"Denied by {by}."))
    response = answer["response"] if isinstance(answer.get("response"), dict) else {}
    given, updates = response.get("updated_input"), response.get("permission_updates")
    return Decision(
        ALLOWED,
        by,
        input=given if isinstance(given, dict) and given else None,
        updates=[u for u in updates if isinstance(u, dict)] if isinstance(updates, list) else None,
    )


def _describe_host(asked: Record) -> str:
    first = f", starting with {asked['wanted']}" if asked.get("wanted") else ""
    return f"Network: {asked['host_pattern'].get('host')}{first}"


def _write_host(asked: Record, ending: Decision) -> Record:
    return {"host": asked["host_pattern"].get("host"), "allow": ending.allow}


def _read_host(answer: Record, by: str) -> Decision:
    return Decision(ALLOWED, by) if answer["allow"] else Decision(DENIED, by, f"Denied by {by}.")


def _write_plan(_: Record, ending: Decision) -> Record:
    if ending.allow:
        return {"approved": True, "permission_mode": ending.mode or "default"}
    return {"approved": False, "feedback": ending.reason}


def _read_plan(answer: Record, by: str) -> Decision:
    if answer["approved"]:
        return Decision(ALLOWED, by, mode=str(answer.get("permission_mode") or "default"))
    return Decision(DENIED, by, str(answer.get("feedback") or f"Rejected by {by}."))


FORMS = {
    TOOL: Form("perm", "permission_response", _describe_tool, _write_tool, _read_tool),
    NETWORK: Form("net", "sandbox_permission_response", _describe_host, _write_host, _read_host),
    PLAN: Form(
        "plan",
        "plan_approval_response",
        lambda asked: f"Plan: {asked['plan_content']}",
        _write_plan,
        _read_plan,
    ),
}
ANSWER_TYPES = frozenset(form.answer_type for form in FORMS.values())
