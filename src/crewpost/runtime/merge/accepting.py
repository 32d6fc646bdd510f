"""Merges a task's work on the user's word, whether or not the team is running."""

import asyncio
import os
from contextlib import closing

from crewpost.config.team_file import TeamFile
from crewpost.errors import Conflict
from crewpost.model.task import State, Task
from crewpost.runtime.merge import branch_startup, leftovers
from crewpost.runtime.merge.queue import MergeQueue
from crewpost.runtime.run import Run
from crewpost.system.clock import SystemClock
from crewpost.system.ports import Ports
from crewpost.system.reaper import Reaper
from crewpost.system.waiting import wait_until
from crewpost.team.directory import Directory
from crewpost.team.liveness import presence
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.team import Team
from crewpost.workspace.project import Project

_PATIENCE_SECONDS = 60
_LOOK_SECONDS = 0.05


def accept(team: Team, file: TeamFile, task: TaskRef, *, by: str) -> Task:
    """Returns the task once its work is merged. `file` has the settings of the team's last run."""
    directory = Directory()
    lock = directory.take_run_lock(team.name)
    if lock is None:
        accepted = team.tasks.accept(task, by=by)
        wait_until(lambda: team.tasks.get(accepted).state is not State.QUEUED, _PATIENCE_SECONDS)
    else:
        with lock:
            accepted = _accept_here(team, file, task, directory, by)
    now = team.tasks.get(accepted)
    if now.state is State.QUEUED:
        raise Conflict(
            f"Task {now.id} is accepted, but still waits in the merge queue.",
            "See `crewpost status`.",
        )
    if not now.completed:
        raise Conflict(
            f"The work on task {now.id} could not be merged. {now.error or ''}".strip() + "\n",
            "Run the team to have the task finished.",
        )
    return now


def _accept_here(team: Team, file: TeamFile, task: TaskRef, directory: Directory, by: str) -> Task:
    if team.tasks.get(task).work is None:
        # There is nothing to merge, and the refusal says what to do instead.
        return team.tasks.accept(task, by=by)
    private_folder = directory.private_folder(team.name)
    project = Project.open(file.folder, team.name, private_folder, file.defaults.remote)
    leftovers.rescue(project, private_folder, team)
    branch_startup.open_branch(project.branch, team, fresh=False)
    accepted = team.tasks.accept(task, by=by)
    run = Run(os.urandom(8).hex(), file, directory, team, 0, project, SystemClock(), Ports())
    asyncio.run(_drain(run, accepted))
    leftovers.after_run(project, team.tasks.all())
    return accepted


async def _drain(run: Run, task: Task) -> None:
    with closing(Reaper(presence.run_mark(run.id))) as reaper:
        queue = MergeQueue(run, reaper, lambda: None, only=[task.id])
        run.team.hosts.beat()
        serving = asyncio.create_task(queue.serve())
        while queue.is_busy and not serving.done():
            await asyncio.wait([serving], timeout=_LOOK_SECONDS)
            run.team.hosts.beat()
        serving.cancel()
        await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()
