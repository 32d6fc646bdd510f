"""The sandboxes of one run: who is held by one, and on what terms set-ups and checks run."""

import os
import threading
from collections.abc import Iterable

from crewpost.config.members import MemberSpec
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput
from crewpost.model.network import HostPattern, is_local
from crewpost.model.records import SandboxTerms
from crewpost.runtime import protection
from crewpost.runtime.protection import Protection
from crewpost.sandbox import bubblewrap
from crewpost.sandbox.bubblewrap import Bubblewrap, Obstacle
from crewpost.sandbox.machine import Machine
from crewpost.sandbox.needs import Confinement
from crewpost.sandbox.storage import SandboxStorage
from crewpost.team.directory import Directory
from crewpost.team.permissions.policy import Rule
from crewpost.team.team import Team
from crewpost.workspace.workspace import Workspace

# A test suite may use every core by itself, so more than two would slow each other into timeouts.
_CHECKS_AT_ONCE = 2


class Sandboxes:
    """Decides for each member, and keeps the sandbox storage of each workspace."""

    def __init__(self, file: TeamFile, directory: Directory, team: Team) -> None:
        latest = None if file.members else team.hosts.latest_run()
        self.terms = latest.check_sandbox if latest else None
        """The team's branch holds every member's work, so these terms join those of all."""
        self.denied_by_user: set[str] = set()
        """The hosts about which no set-up or check of this run asks again."""
        self._widen_terms(file.members)
        self._team_folders = directory.folders()
        self._protections: dict[str, tuple[MemberSpec, Protection]] = {}
        self._storages: dict[str, SandboxStorage] = {}
        self._machine: Machine | None = None
        self._looking = threading.Lock()

    def protection_of(self, member: MemberSpec) -> Protection:
        """The first call for a member blocks, and raises BadInput as `protection.choose` does."""
        known, chosen = self._protections.get(member.name, (None, None))
        if chosen is None or known != member:
            chosen = protection.choose(member, self._team_folders)
            self._protections[member.name] = member, chosen
            self._widen_terms([member])
        return chosen

    def describe(self, members: Iterable[MemberSpec]) -> str | None:
        """None for a team of plain programs, for which there is nothing to say."""
        members = [member for member in members if not member.read_only]
        if not any(member.backend.is_model or member.wants_sandbox for member in members):
            return None
        protections = {member.name: self.protection_of(member) for member in members}
        return protection.describe(protections, are_checks_confined=self.confine_checks)

    @property
    def confine_checks(self) -> bool:
        return self._bubblewrap() is not None

    @property
    def checks_at_once(self) -> int:
        """Checks in the sandbox share nothing, unless a rule opens a server to them."""
        if self.terms is None or not self.confine_checks:
            return 1
        for rule in map(Rule.parse, self.terms.allow):
            pattern = HostPattern.parse(rule.pattern)
            if pattern.port or is_local(pattern.host):
                return 1
        return min(_CHECKS_AT_ONCE, os.cpu_count() or 1)

    def holds_all_of(self, workspace: str) -> bool:
        """False for the workspace of a member that works outside crewpost's sandbox."""
        _, chosen = self._protections.get(workspace, (None, None))
        return chosen is None or chosen.confinement is Confinement.SANDBOX

    def storage_for(self, workspace: Workspace) -> SandboxStorage | None:
        """None if nothing in this run is confined. The first call blocks."""
        found = self._bubblewrap()
        if found is None:
            return None
        with self._looking:
            if self._machine is None:
                self._machine = Machine(found, workspace.project, os.environ, self._team_folders)
            storage = self._storages.get(workspace.name)
            if storage is None or storage.workspace is not workspace:
                storage = self._storages[workspace.name] = SandboxStorage(self._machine, workspace)
        return storage

    def storage_of(self, member: str) -> SandboxStorage:
        """The member's workspace must be open."""
        return self._storages[member]

    def _bubblewrap(self) -> Bubblewrap | None:
        if self.terms is None:
            return None
        found = bubblewrap.find()
        if isinstance(found, Obstacle) and self.terms.is_required:
            raise BadInput(
                f"This team's work may be checked only in the sandbox, but {found.cause}.",
                found.remedy,
            )
        return found if isinstance(found, Bubblewrap) else None

    def _widen_terms(self, members: Iterable[MemberSpec]) -> None:
        for member in members:
            if member.wants_sandbox:
                terms = self.terms or SandboxTerms()
                hosts = [rule for rule in member.allow if Rule.parse(rule).kind == "net"]
                self.terms = SandboxTerms(
                    is_required=terms.is_required or bool(member.sandbox.stated),
                    env=_joined(terms.env, member.sandbox.env),
                    mounts=_joined(terms.mounts, member.sandbox.mounts),
                    allow=_joined(terms.allow, hosts),
                )


def _joined(some: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*some, *others]))
