"""Answering an ACP agent's requests for permission."""

from crewpost.backends import prompts
from crewpost.backends.base import Host
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

CANCELLED: Record = {"outcome": {"outcome": "cancelled"}}


def answer(options: list[Record], *, allow: bool) -> Record:
    # Never an "always" option: the agent would stop asking, and our rules would stop holding.
    wanted = "allow_once" if allow else "reject_once"
    for option in options:
        if option["kind"] == wanted:
            return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
    return CANCELLED


class Permissions:
    """Decides the requests of one prompt.

    An answer in this protocol holds no words, so reasons and notes wait with the host.
    """

    def __init__(self, host: Host) -> None:
        self.noted_call: str | None = None
        """The call that was approved with a note which the model has yet to hear."""
        self._host = host

    async def allows(self, action: Action) -> bool:
        gate = self._host.gate
        reason = gate.forbids(action)
        if reason:
            self._note_denial(action, reason)
            return False
        if gate.is_harmless(action):
            return True

        decision = await gate.ask(action)
        if decision.note:
            self._host.note(prompts.approval_note(decision))
        if not decision.allow:
            self._note_denial(action, decision.reason)
            return False
        if decision.input is not None and decision.input != action.input:
            self._ask_for_other_call(action, decision.input)
            return False
        if decision.note:
            self.noted_call = action.call_id
        return True

    def _note_denial(self, action: Action, reason: str) -> None:
        self._host.note(f"Your call to {action.tool} was denied. {reason}")

    def _ask_for_other_call(self, action: Action, changed: Record) -> None:
        """The protocol cannot change a call, so the model is told to make the changed call."""
        command = changed.get("command")
        if action.kind == "run" and isinstance(command, str):
            self._host.gate.allow_once(action._replace(target=command))
        instead = jsontext.encode_text(changed)
        self._host.note(f"Your call to {action.tool} was allowed only as {instead}. Make that.")
