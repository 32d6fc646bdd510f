"""The workspaces and branches that a run leaves behind. Every call blocks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crewpost.errors import Conflict, NotFound, StoreError
from crewpost.model.jsontext import Record
from crewpost.model.task import State, Task
from crewpost.team.directory import Directory
from crewpost.team.team import Team
from crewpost.vcs import repository, stale_locks
from crewpost.workspace import folders, linked_worktrees, saving
from crewpost.workspace.project import Project
from crewpost.workspace.saving import Assignment
from crewpost.workspace.workspace import Workspace


def rescue(project: Project, private_folder: str, team: Team | None) -> list[str]:
    """Saves the work in a killed run's workspaces, and removes those. Returns what to tell."""
    stale_locks.remove(project.repository, project.branch.team)
    kept_folder = Path(private_folder, "kept")
    linked_worktrees.convert(project, Path(private_folder), kept_folder)
    notices: list[str] = []
    for name in project.workspace_names():
        workspace = Workspace(project, name)
        notices += _rescue_one(workspace, kept_folder, team)
        workspace.remove()
    project.remove_if_unused()
    return notices


def after_run(project: Project, tasks: Sequence[Task]) -> Record:
    """Drops the branches of merged tasks. Returns what is there for the user."""
    project.remove_if_unused()
    with suppress(StoreError):
        drop_merged_branches(project, tasks)
    return _report(project, tasks)


def tidy(team: Team, *, dry_run: bool = False, for_good: bool = False) -> Record | None:
    """Removes the team's workspaces, and the branches whose work the user has.

    Returns what is left, or None for a team without worktrees. With `for_good`, the team is about
    to be deleted.
    """
    last, directory = team.hosts.last_run(), Directory()
    if last is None or not (last.worktrees and repository.has_commit(last.folder)):
        return None
    private_folder = directory.private_folder(team.name)
    project = Project.open(last.folder, team.name, private_folder, None)
    lock = None if dry_run else directory.take_run_lock(team.name)
    if lock:
        with lock:
            rescue(project, private_folder, team)
            drop_merged_branches(project, team.tasks.all())
            _drop_taken_branches(project)
            if for_good:
                project.branch.unpin()
    return _report(project, team.tasks.all())


def drop_merged_branches(project: Project, tasks: Sequence[Task]) -> None:
    for branch, commit in _merged_branches(project, tasks).items():
        project.branch.task_branches.drop(branch, within=commit)


def _rescue_one(workspace: Workspace, kept_folder: Path, team: Team | None) -> Iterator[str]:
    assignment = workspace.load(Assignment)
    is_ours = workspace.control.is_dir()
    if is_ours and assignment is None:
        return
    if assignment is None or not workspace.project.repository.resolve(assignment.base):
        # These files belong to another repository, or nothing says what they are.
        if folders.is_real_folder(workspace.root) and any(workspace.root.iterdir()):
            place = kept_folder / f"{workspace.name}-{time.time_ns()}"
            folders.move(workspace.root, place)
            yield f"The files in {workspace.root} could not be put on a branch, and are in {place}."
        return
    saved = saving.rescue(workspace, assignment)
    if saved.commit:
        yield f"Unfinished work from {workspace.root} is saved on the branch {saved.branch}."
    if team and assignment.task and saved.branch != assignment.branch:
        with suppress(Conflict, NotFound):
            team.supervised.note_rescue(assignment.task, assignment.attempt, saved.branch)


def _drop_taken_branches(project: Project) -> None:
    """Drops the branches that the team's branch holds, or the user's own branch."""
    branch, current = project.branch, project.repository.current_branch()
    takers = [branch.name]
    if current and not current.startswith(f"{branch.name}."):
        takers.append(current)
    for name in branch.task_branches.all():
        for taker in takers:
            branch.task_branches.drop(name, within=f"refs/heads/{taker}")


def _merged_branches(project: Project, tasks: Sequence[Task]) -> dict[str, str]:
    """The branches whose work has all been merged, each with the commit that was handed in."""
    branches = project.branch.task_branches
    merged = {task.id: task.work for task in tasks if task.state is State.MERGED and task.work}
    # A candidate that was not chosen keeps its branch, even if its work is the same.
    rivals = {entry.work.branch for task in tasks for entry in task.entries if entry.work}
    rivals -= {work.branch for work in merged.values()}
    found = {}
    for name, tip in branches.all().items():
        work = None if name in rivals else merged.get(branches.task_of(name) or "")
        if work and work.commit and project.repository.contains(work.commit, tip):
            found[name] = work.commit
    return found


def _report(project: Project, tasks: Sequence[Task]) -> Record:
    branch = project.branch
    # Fetching shows what other hosts have merged.
    with suppress(StoreError):
        branch.find_tip()
    ahead = project.repository.git.maybe("rev-list", "--count", f"HEAD..refs/heads/{branch.name}")
    merged = _merged_branches(project, tasks)
    return {
        "branch": branch.name,
        "commits": int(ahead or 0),
        "unmerged": [name for name in branch.task_branches.all() if name not in merged],
        "worktrees": [str(project.workspaces_folder / name) for name in project.workspace_names()],
    }
