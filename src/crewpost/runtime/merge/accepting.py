"""Merges a task's work on the user's word, whether or not the team is running."""

import asyncio
import os
import time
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
from crewpost.team.directory import Directory
from crewpost.team.liveness import presence
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.team import Team
from crewpost.workspace.project import Project

_IDLE_SECONDS = 10
"""A run whose queue does nothing for this long is paused, or has no worktrees."""
_LOOK_SECONDS = 0.05


def accept(team: Team, file: TeamFile, task: TaskRef, *, by: str) -> Task:
    """Returns the task once its work is merged. `file` has the settings of the team's last run."""
    directory = Directory()
    if lock := directory.take_run_lock(team.name):
        with lock:
            accepted = _merge_here(team, file, task, directory, by)
    else:
        accepted = team.tasks.accept(task, by=by)
        _wait_for_the_run(team, file, accepted, directory)
    now = team.tasks.get(accepted)
    if now.state is State.QUEUED:
        paused = team.merge_queue.status(team.tasks.by_id())["paused"]
        raise Conflict(
            f"Task {now.id} is accepted, but still waits in the merge queue.",
            paused or "See `crewpost status`.",
        )
    if not now.completed:
        raise Conflict(
            f"The work on task {now.id} could not be merged. {now.error or ''}".strip() + "\n",
            "Run the team to have the task finished.",
        )
    return now


def _wait_for_the_run(team: Team, file: TeamFile, task: Task, directory: Directory) -> None:
    """Waits for as long as the run's queue is at work, and takes over if the run ends."""
    last_at_work = time.monotonic()
    while team.tasks.get(task).state is State.QUEUED:
        if lock := directory.take_run_lock(team.name):
            with lock:
                _merge_here(team, file, task, directory, by=None)
            return
        if team.merge_queue.is_at_work():
            last_at_work = time.monotonic()
        elif time.monotonic() - last_at_work > _IDLE_SECONDS:
            return
        time.sleep(_LOOK_SECONDS)


def _merge_here(
    team: Team, file: TeamFile, task: TaskRef, directory: Directory, by: str | None
) -> Task:
    """`by` is None if the task has been accepted already."""
    if by and team.tasks.get(task).work is None:
        # There is nothing to merge, and the refusal says what to do instead.
        return team.tasks.accept(task, by=by)
    private_folder = directory.private_folder(team.name)
    project = Project.open(file.folder, team.name, private_folder, file.defaults.remote)
    leftovers.rescue(project, private_folder, team)
    branch_startup.open_branch(project.branch, team, fresh=False)
    accepted = team.tasks.accept(task, by=by) if by else team.tasks.get(task)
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
