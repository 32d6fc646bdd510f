"""Deciding the tool calls of an ACP agent."""

from typing import NamedTuple

from crewpost.backends import prompts
from crewpost.backends.base import Gate
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

CANCELLED: Record = {"outcome": {"outcome": "cancelled"}}


class Verdict(NamedTuple):
    """What becomes of one call."""

    allow: bool
    reason: str = ""
    """Why the call is denied."""
    changed_input: Record | None = None
    """What the call is allowed with, if that is not what it came with."""
    note: str = ""
    """What the user has said with the approval, as the model is to hear it."""


async def decide(gate: Gate, action: Action) -> Verdict:
    reason = gate.forbids(action)
    if reason:
        return Verdict(allow=False, reason=reason)
    if gate.is_harmless(action):
        return Verdict(allow=True)
    decision = await gate.ask(action)
    note = prompts.approval_note(decision) if decision.note else ""
    if not decision.allow:
        return Verdict(allow=False, reason=decision.reason, note=note)
    changed_input = None if decision.input == action.input else decision.input
    return Verdict(allow=True, changed_input=changed_input, note=note)


def without_change(gate: Gate, action: Action, verdict: Verdict) -> Verdict:
    """The protocol cannot change a call, so the model is told to make the changed call instead."""
    if verdict.changed_input is None:
        return verdict
    command = verdict.changed_input.get("command")
    if action.kind == "run" and isinstance(command, str):
        gate.allow_once(action._replace(target=command))
    instead = jsontext.encode_text(verdict.changed_input)
    reason = f"It was allowed only with the input {instead}. Make that call."
    return Verdict(allow=False, reason=reason, note=verdict.note)


def answer(options: list[Record], *, allow: bool) -> Record:
    # Never an "always" option: the agent would stop asking, and our rules would stop holding.
    wanted = "allow_once" if allow else "reject_once"
    for option in options:
        if option["kind"] == wanted:
            return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
    return CANCELLED
