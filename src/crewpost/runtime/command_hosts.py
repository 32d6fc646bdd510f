"""The hosts that a set-up or a check reaches from inside the sandbox.

Such a command never waits for the user, since it would run into its own time limits. A host that
no rule allows is refused at once. If the command then fails, the user is asked, and it runs again.
"""

import asyncio

from crewpost.config import members
from crewpost.config.schema import PolicyTable
from crewpost.model import names
from crewpost.model.events.base import Event
from crewpost.model.flows import DENIED
from crewpost.model.network import Destination
from crewpost.model.plaintext import listed
from crewpost.runtime.permission_requests import Asker, host_grant
from crewpost.runtime.run import Run
from crewpost.team.permissions.answers import Decision
from crewpost.team.permissions.policy import Action, Policy
from crewpost.team.permissions.requests import Request

_LOOK_SECONDS = 0.1
_NO_RULE = "No rule allows it to a set-up or a check."


class CommandHosts:
    """Judges the connections of one command, by the rules and approvals of the whole team."""

    def __init__(self, run: Run, member: str) -> None:
        """`member` is the one in whose name the user is asked."""
        assert run.sandboxes.terms
        team, deny = run.team, run.file.defaults.policy.deny
        self.policy = Policy(run.sandboxes.terms.allow, deny, workspace=run.file.folder)
        for name in (*team.roster.members, names.SYSTEM):
            for update in team.requests.grants_of(name).updates:
                if update.get("behavior") == "allow":
                    self.policy.add_update(update)
        self.wanted: dict[str, Action] = {}
        """The hosts that were refused for want of a rule."""
        self._run = run
        self._forbidden: set[str] = set()
        self._asker = Asker(team, member, run.first_seq, self._record, self._answer_to)

    async def permit(self, destination: Destination) -> str | None:
        action = Action.connection(destination)
        verdict = self.policy.decide(action)
        if verdict is None:
            self.wanted[action.target] = action
        elif verdict.allow:
            return None
        elif action.target not in self._forbidden:
            self._forbidden.add(action.target)
            self._asker.deny_by_policy(action, self.policy, verdict)
        return f"The sandbox does not allow {action.target} to a set-up or a check."

    @property
    def explanation(self) -> str:
        """A line for the end of a failed command's output."""
        rules = ", ".join(f"net:{host}" for host in self.wanted)
        return f"The sandbox refused {listed(list(self.wanted))}. These rules allow that: {rules}"

    async def conclude(self, *, has_failed: bool) -> bool:
        """Returns whether a host has been allowed, so that the command is worth running again."""
        denied_by_user, approved = self._run.sandboxes.denied_by_user, False
        for host, action in self.wanted.items():
            if not has_failed or host in denied_by_user or not self._has_an_asker():
                self._asker.deny(action, self.policy, "unattended", _NO_RULE)
                continue
            seconds = members.answer_timeout(self._run.file.defaults.policy, PolicyTable())
            decision = await self._asker.ask(action, self.policy, seconds)
            if decision.allow:
                self._grant(host)
                approved = True
            elif decision.outcome == DENIED and decision.by != names.SYSTEM:
                denied_by_user.add(host)
        return approved

    def _has_an_asker(self) -> bool:
        return self._run.team.presence.is_supervised(self._asker.name)

    def _grant(self, host: str) -> None:
        requests = self._run.team.requests
        granted = requests.grants_of(names.SYSTEM)
        requests.record_grants(
            names.SYSTEM, granted.replace(updates=(*granted.updates, host_grant(host)))
        )

    def _record(self, event: Event) -> None:
        self._run.team.history.record(event.replace(actor=self._asker.name))

    async def _answer_to(self, request: Request) -> Decision:
        requests = self._run.team.requests
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            requests.end_lapsed()
            current = requests.get(request.id)
            if current and current.decision:
                return current.decision
