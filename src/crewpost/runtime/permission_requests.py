"""Putting one action to the user, if anyone is there, and recording what is denied."""

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from crewpost.backends import permission_prompts
from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.events.permissions import PermissionDenied
from crewpost.model.flows import DENIED, TIMED_OUT, WITHDRAWN
from crewpost.model.jsontext import Record
from crewpost.team.permissions import denials
from crewpost.team.permissions.answers import NETWORK, TOOL, Decision
from crewpost.team.permissions.policy import Action, Policy, PolicyDecision
from crewpost.team.permissions.requests import Request
from crewpost.team.team import Team

Cause = Literal["rule", "mode", "user", "unanswered", "unattended"]


class Asker(NamedTuple):
    """Asks in one member's name."""

    team: Team
    name: str
    first_seq: int
    """A request that went unanswered before this event, in an earlier run, is asked anew."""
    record: Callable[[Event], None]
    wait_for: Callable[[Request], Awaitable[Decision]]

    async def ask(self, action: Action, policy: Policy, seconds: float) -> Decision:
        """Cancelling withdraws the request."""
        if not seconds:
            return self.deny(action, policy, "unattended", permission_prompts.NOBODY_TO_ASK)
        if denials.is_still_unanswered(self.team.history, action.subject, self.first_seq):
            return self.deny(action, policy, "unattended", permission_prompts.STILL_UNANSWERED)
        kind = kind_of(action)
        fields = self._host_fields(action) if kind == NETWORK else self._tool_fields(action, policy)
        request = self.team.requests.ask(self.name, kind, seconds, **fields)
        try:
            decision = await self.wait_for(request)
        except BaseException:
            self.team.requests.withdraw(request, f"{self.name} no longer asks.")
            raise
        if not decision.allow:
            is_unanswered = decision.outcome in (TIMED_OUT, WITHDRAWN)
            self.deny(action, policy, "unanswered" if is_unanswered else "user", decision.reason)
        return decision

    def deny_by_policy(self, action: Action, policy: Policy, verdict: PolicyDecision) -> Decision:
        cause: Cause = "mode" if verdict.rule.endswith(" mode") else "rule"
        return self.deny(action, policy, cause, f"The team's rule {verdict.rule!r} denies this.")

    def deny(self, action: Action, policy: Policy, cause: Cause, reason: str) -> Decision:
        rules = [] if cause == "rule" else policy.rules_for(action)
        self.record(
            PermissionDenied(subject=action.subject, cause=cause, reason=reason, rules=rules)
        )
        return Decision(DENIED, names.SYSTEM, reason)

    def _host_fields(self, action: Action) -> Record:
        return {
            "worker_id": f"{self.name}@{self.team.name}",
            "worker_name": self.name,
            "host_pattern": {"host": action.target},
            "wanted": action.input.get("url") or action.description or None,
            "created_at": int(self.team.now() * 1000),
        }

    def _tool_fields(self, action: Action, policy: Policy) -> Record:
        return {
            "agent_id": self.name,
            # A lead's Claude Code shows a command only under this name.
            "tool_name": "Bash" if action.kind == "run" else action.tool,
            "tool_use_id": action.call_id,
            "description": action.description,
            "input": action.input,
            "permission_suggestions": policy.suggest(action),
        }


def kind_of(action: Action) -> str:
    names_hosts = action.kind == "net" and all(part.target for part in action.parts)
    return NETWORK if names_hosts else TOOL


def host_grant(host: str) -> Record:
    """The permission update by which an approved host stays allowed."""
    rule = {"toolName": "WebFetch", "ruleContent": f"domain:{host}", "exact": True}
    return {"type": "addRules", "behavior": "allow", "rules": [rule]}
