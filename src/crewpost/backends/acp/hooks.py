"""ACP agents whose own hooks put each tool call to crewpost.

These agents let the user's settings allow a call unasked, and ask about no command that they hold
safe. A hook sees every call. Its answer can also give a reason, a changed input and a note, which
an answer in the protocol cannot.
"""

import asyncio
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from crewpost.backends import patches
from crewpost.backends.acp import calls, permissions
from crewpost.backends.acp.backend import AcpBackend
from crewpost.backends.acp.permissions import Verdict
from crewpost.backends.base import CannotStart, Host, Launch, Settings, host_of
from crewpost.model.jsontext import Record
from crewpost.team.permissions.policy import Action, Kind

_WITHDRAWN = Verdict(allow=False, reason="The request was withdrawn.")
_UNTRUSTED = (
    "This agent cannot be kept from running plug-ins and servers that are in the folder. If you "
    "trust this folder, add --trust."
)
_WITHHELD = Verdict(allow=False, reason="This tool is not available to a member of a team.")


class Tools(NamedTuple):
    """One agent's tools, and what they do."""

    kinds: Mapping[str, Kind]
    """Any other tool is of the kind `tool`."""
    fields: Mapping[str, str]
    """The agent's names for its tools' arguments, with the names that requests use for them.

    Those are Claude Code's names, and `command` for a patch as with Codex. So whoever shows or
    changes a request need not know this agent.
    """
    withheld: tuple[str, ...]
    """These need a user at the keyboard, or start agents that the team knows nothing about."""

    def action_of(self, tool: str, arguments: Record, call_id: str = "") -> Action:
        kind = self.kinds.get(tool, "tool")
        if kind in ("tool", "own"):
            return Action(kind, tool, tool, arguments, call_id=call_id)
        given = {self.fields.get(name, name): value for name, value in arguments.items()}
        first, *others = _targets_of(kind, tool, given) or [""]
        description = str(given.get("description") or "")
        folder = str(given.get("workdir") or "")
        return Action(kind, first, tool, given, description, call_id, tuple(others), folder)

    def arguments_of(self, changed_input: Record, arguments: Record) -> Record:
        """A request's changed input, under the names that the call's own arguments have."""
        own_names = {self.fields.get(name, name): name for name in arguments}
        return {own_names.get(name, name): value for name, value in changed_input.items()}


def _targets_of(kind: Kind, tool: str, given: Record) -> list[str]:
    if kind == "run":
        return [str(given.get("command") or "")]
    if kind == "net":
        return [host_of(str(given.get("url")))]
    if tool == "apply_patch":
        return patches.paths_in(str(given.get("command")))
    if "pattern" in given and kind == "read":
        places = given.get("paths") or given.get("path") or given.get("file_path")
        return calls.searched_paths(places, given["pattern"], is_glob=tool == "glob")
    return [str(given.get("file_path") or "")]


class HookedBackend(AcpBackend):
    """Decides an agent's calls in its hook. The subclass installs the hook and reads its calls."""

    accepts = frozenset({"command", "prompt", "model"})
    names_model = True
    keeps_failed_turns = True
    tools: ClassVar[Tools]

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._deciding: set[asyncio.Task[Verdict]] = set()
        self._allowed: set[tuple[Kind, str]] = set()

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        return None

    async def start(self, launch: Launch) -> None:
        if not launch.settings.trusted:
            raise CannotStart(_UNTRUSTED)
        await super().start(launch)

    def was_judged(self, action: Action) -> bool:
        return (action.kind, action.target) in self._allowed or super().was_judged(action)

    async def judge(self, tool: str, arguments: Record, call_id: str = "") -> Verdict:
        """A changed input in the verdict has the agent's own names."""
        if self._prompt_id is None:
            return _WITHDRAWN
        deciding = asyncio.create_task(self._decide(self.tools.action_of(tool, arguments, call_id)))
        self._deciding.add(deciding)
        await asyncio.wait([deciding])
        self._deciding.discard(deciding)
        if deciding.cancelled():
            await self._hold_if_stopping()
            return _WITHDRAWN
        verdict = deciding.result()
        if verdict.changed_input is None:
            return verdict
        return verdict._replace(
            changed_input=self.tools.arguments_of(verdict.changed_input, arguments)
        )

    async def _decide(self, action: Action) -> Verdict:
        if self._is_stopping:
            raise asyncio.CancelledError
        if action.tool in self.tools.withheld:
            return _WITHHELD
        if calls.is_team_tool(action, self._team_tools):
            return Verdict(allow=True)
        verdict = await permissions.decide(self.host.gate, action)
        if verdict.note:
            self.host.note(verdict.note)
            self._state.approved_with_note(action.call_id)
        if verdict.allow:
            self._allowed.add((action.kind, action.target))
        return verdict

    def _cancel_prompt(self) -> None:
        super()._cancel_prompt()
        for deciding in self._deciding:
            deciding.cancel()

    def _end_prompt(self, reply: Record) -> None:
        super()._end_prompt(reply)
        self._allowed.clear()
        for deciding in self._deciding:
            deciding.cancel()
