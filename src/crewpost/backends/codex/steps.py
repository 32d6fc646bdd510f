"""Codex's tool calls and their results, recorded as steps.

No one source has them all. Codex has an item only for a call that it carries out, and only for some
tools. Its hooks see every call that is made on this machine, but not whether a command failed.
"""

from crewpost.backends import steps
from crewpost.backends.base import Host
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action

_HOOKED_ITEMS = ("commandExecution", "fileChange", "mcpToolCall")
_PROVIDER_ITEMS = {"webSearch": "query", "imageGeneration": "revisedPrompt"}
"""The calls that run at the provider, each with the field that says what was asked for."""
_NOT_CARRIED_OUT = "Codex did not carry out this call."


class StepRecorder:
    """Records each call of one Codex process once, and one result for it."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._open: dict[str, object] = {}
        """The calls that have no result yet, each with what the hook said after it, if anything."""
        self._running: set[str] = set()
        """The open calls whose item has started."""

    def called(self, action: Action) -> None:
        self._open[action.call_id] = None
        self._host.record(steps.call(action))

    def denied(self, call_id: str, reason: str) -> None:
        self._close(call_id, reason, failed=True)

    def returned(self, call_id: str, output: object) -> None:
        """Takes what the hook is told after a call. An item says more, so it is waited for."""
        if call_id in self._running:
            self._open[call_id] = output
        else:
            self._close(call_id, output, failed=False)

    def item_started(self, item: Record) -> None:
        if item["type"] in _HOOKED_ITEMS and item["id"] in self._open:
            self._running.add(item["id"])

    def item_completed(self, item: Record) -> None:
        kind, call_id = item["type"], item["id"]
        if kind in _HOOKED_ITEMS:
            output = item.get("aggregatedOutput") or item.get("error") or item.get("result")
            self._close(call_id, output, failed=item.get("status") != "completed")
        elif kind in _PROVIDER_ITEMS:
            wanted = str(item.get(_PROVIDER_ITEMS[kind]) or "")
            if call_id not in self._open:
                self.called(Action("tool", wanted, kind, {"input": wanted}, call_id=call_id))
            output = item.get("failure") or item.get("results") or item.get("savedPath")
            self._close(call_id, output, failed=bool(item.get("failure")))

    def turn_ended(self) -> None:
        """A command that still runs stays open, since its item may yet be completed."""
        for call_id, output in list(self._open.items()):
            if output is not None:
                self._close(call_id, output, failed=False)
            elif call_id not in self._running:
                self._close(call_id, _NOT_CARRIED_OUT, failed=True)

    def _close(self, call_id: str, output: object, *, failed: bool) -> None:
        if call_id in self._open:
            del self._open[call_id]
            self._running.discard(call_id)
            self._host.record(steps.result(call_id, output, failed))
