"""What a command needs in order to check a commit, whether or not the team is running."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from crewpost.config.team_file import TeamFile
from crewpost.errors import Conflict
from crewpost.model import names
from crewpost.model.attempt import CheckRun
from crewpost.model.merge_plan import Check
from crewpost.runtime.commands import Output
from crewpost.runtime.merge.checker import Checker, CheckJob
from crewpost.runtime.merge.room import CheckRoom
from crewpost.runtime.run import Run
from crewpost.system.clock import SystemClock
from crewpost.system.ports import Ports
from crewpost.system.reaper import Reaper
from crewpost.team.directory import Directory
from crewpost.team.liveness import presence
from crewpost.team.team import Team
from crewpost.workspace.project import Project
from crewpost.workspace.workspace import Workspace


class StandaloneChecker:
    """Checks commits as the merge queue would, in a workspace that no run knows of."""

    def __init__(self, run: Run, project: Project, checker: Checker, loop: asyncio.Runner) -> None:
        self.run = run
        self.branch = project.branch
        self._pins = project.pins
        self._room = CheckRoom(run)
        self._checker = checker
        self._loop = loop

    @property
    def team_check(self) -> Check | None:
        defaults = self.run.file.defaults
        return Check(defaults.check, defaults.setup) if defaults.check else None

    def check(self, commit: str, check: Check) -> CheckRun:
        """A check that fails gets a second run, and the last run is returned."""
        self._pins.put(commit, commit)
        seconds = self.run.file.defaults.merge.timeout
        job = CheckJob(check, commit, commit, names.SYSTEM, seconds)
        return self._loop.run(self._check_twice(job))

    async def _check_twice(self, job: CheckJob) -> CheckRun:
        async with self._room.place():
            result = await self._checker.check(job, Output())
            if not result.run.passed:
                result = await self._checker.check(job._replace(is_second_run=True), Output())
        return result.run


@contextmanager
def open_checker(team: Team, file: TeamFile) -> Iterator[StandaloneChecker]:
    """`file` has the settings of the team's last run."""
    last = team.hosts.latest_run()
    if last is None or not last.worktrees:
        raise Conflict(
            f"The team {team.name} has no branch, since it has never run with worktrees.",
            "Any work that it did is in your folder already.",
        )
    lock = team.merge_queue.take_command_lock()
    if lock is None:
        raise Conflict(
            f"Another command is checking the branch of {team.name}.", "Wait until it has ended."
        )
    directory, run_id = Directory(), os.urandom(8).hex()
    with lock, closing(Reaper(presence.run_mark(run_id))) as reaper, asyncio.Runner() as loop:
        private_folder = directory.private_folder(team.name)
        branch = Project.open(file.folder, team.name, private_folder, file.defaults.remote).branch
        project = Project(branch, private_folder, kind="trial")
        # A command that was killed has left these, and they hold nobody's work.
        for name in project.workspace_names():
            Workspace(project, name).remove()
        run = Run(run_id, file, directory, team, 0, project, SystemClock(), Ports())
        checker = Checker(run, reaper)
        try:
            yield StandaloneChecker(run, project, checker, loop)
        finally:
            loop.run(checker.close())
            project.remove_if_unused()
