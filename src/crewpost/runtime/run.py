"""What every part of a run shares."""

import os
import sysconfig
import tempfile
from dataclasses import dataclass
from functools import cached_property

from crewpost.config.members import MemberSpec
from crewpost.config.team_file import TeamFile
from crewpost.forge import tokens
from crewpost.model.merge_plan import Check
from crewpost.model.task import Task
from crewpost.runtime.sandboxes import Sandboxes
from crewpost.system.clock import Clock
from crewpost.system.ports import Ports
from crewpost.team.directory import Directory
from crewpost.team.liveness import presence
from crewpost.team.team import Team
from crewpost.vcs import git
from crewpost.workspace.project import Project
from crewpost.workspace.workspace import Workspace


def temporary_folder_of(run_id: str) -> str:
    # The name is short, since programs make sockets there.
    return os.path.join(tempfile.gettempdir(), f"crewpost-{run_id[:10]}")


@dataclass(frozen=True)
class Run:
    """One `crewpost run` of one team on this host."""

    id: str
    file: TeamFile
    directory: Directory
    team: Team
    first_seq: int
    """The run's events are those after this one."""
    project: Project | None
    """None for a team that has no worktrees."""
    clock: Clock
    ports: Ports

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return Sandboxes(self.file, self.directory, self.team)

    @property
    def checks_at_once(self) -> int:
        return self.file.defaults.merge.parallel or self.sandboxes.checks_at_once

    def temporary_folder(self, member: str) -> str:
        """The TMPDIR of a model that works outside the sandbox."""
        return os.path.join(temporary_folder_of(self.id), member)

    def make_temporary_folder(self, member: str) -> str:
        for folder in (temporary_folder_of(self.id), self.temporary_folder(member)):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        return self.temporary_folder(member)

    def folder_of(self, member: MemberSpec) -> str:
        if member.worktree and self.project:
            return str(Workspace(self.project, member.name).folder)
        return self.file.folder

    def mark_of(self, owner: str) -> str:
        """What the processes of a member, a set-up or a check are found by."""
        return presence.run_mark(self.id, owner)

    def check_of(self, task: Task) -> Check | None:
        """The task's own check or else the team's, with the set-up of the task's author."""
        command = task.check or self.file.defaults.check
        if command is None:
            return None
        author = self._author_of(task)
        return Check(command, author.setup if author else self.file.defaults.setup)

    def check_seconds(self, task: Task) -> float | None:
        """The stated time limit for the task's check, if there is one."""
        author = self._author_of(task)
        return self.file.defaults.merge.timeout or task.timeout or (author and author.timeout)

    def environment(self, member: str, workspace: Workspace | None = None) -> dict[str, str]:
        """The variables of a member's program, and of the set-ups and checks that run for it."""
        spec = next((each for each in self.file.members if each.name == member), self.file.defaults)
        variables = tokens.without_tokens(os.environ, spec.sandbox.env)
        if workspace:
            variables = {name: variables[name] for name in variables.keys() - set(git.LOCATORS)}
            variables |= workspace.variables
        # A member finds `crewpost` even if the run was started by its full path.
        path = os.pathsep.join([*os.get_exec_path(variables), sysconfig.get_path("scripts")])
        return variables | {
            **self.directory.child_environment(),
            "CREWPOST_TEAM": self.team.name,
            "CREWPOST_MEMBER": member,
            "CREWPOST_PROJECT": self.file.folder,
            "CREWPOST_PORT": str(self.ports.block_for(workspace.name if workspace else member)),
            "PWD": str(workspace.folder) if workspace else self.file.folder,
            "PATH": path,
        }

    def _author_of(self, task: Task) -> MemberSpec | None:
        return next((member for member in self.file.members if member.name == task.author), None)
