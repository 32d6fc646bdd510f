"""Saves what a member has left in its workspace as a commit on a branch.

The same steps serve a hand-in, a failed attempt, and the next run after a kill.
"""

import errno
import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from crewpost.model.plaintext import listed
from crewpost.model.stored import Stored
from crewpost.vcs import trailers
from crewpost.vcs.git import GitFailed
from crewpost.workspace import (
    folders,
    inspection,
    private_repository,
    side_work,
    snapshot,
    spec_copies,
)
from crewpost.workspace.inspection import Findings
from crewpost.workspace.preparation import Preparation
from crewpost.workspace.protection import Protection
from crewpost.workspace.secrets import Secrets
from crewpost.workspace.snapshot import Snapshot
from crewpost.workspace.workspace import Workspace

_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ENOMEM, errno.EMFILE)


class Assignment(Stored, frozen=True, kw_only=True):
    """What the files in a workspace are work for. It is stored until they have been saved."""

    task: str | None = None
    """None for what a member does for its mail."""
    attempt: int = 0
    branch: str
    base: str
    """The commit of the team's branch that the work builds on."""
    start: str
    """The tree that the member began with: the base, with any earlier work merged in."""
    previous: str | None = None
    """The tip of the task's branch at that time."""
    paths: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    spec_copies: tuple[str, ...] = ()
    """The files that were copied in for the member to read, and that are no part of the work."""
    kept_folder: str
    """Where files go that no commit holds."""


class Saved(NamedTuple):
    """The outcome of saving a workspace."""

    branch: str
    commit: str | None
    """None if there is no work: the files are as the team's branch has them."""
    findings: Findings
    snapshot: Snapshot
    secrets: Secrets


def save(workspace: Workspace, assignment: Assignment) -> Saved:
    repository = workspace.project.repository
    if folders.is_real_folder(workspace.root):
        workspace.checkout.reopen_folders()
    if folders.is_real_folder(workspace.root / ".git"):
        folders.make_accessible(workspace.root / ".git")
    unmerged = spec_copies.take_out(workspace, assignment.spec_copies, Path(assignment.kept_folder))
    made = workspace.preparation.made if workspace.preparation else {}
    # The user's own files count too, since the member may have renamed its copy of one.
    roots = workspace.root, repository.root
    secrets = Secrets(os.environ, roots, dict.fromkeys([*made, *workspace.project.private_files]))
    named = _from_the_top(repository.prefix, assignment.paths)
    taken = _brought_forward(workspace, assignment, _take_snapshot(workspace, assignment, named))
    changes = repository.changes(assignment.base, taken.tree)

    found = inspection.inspect(
        repository, assignment.base, changes, root=workspace.root, named=named, secrets=secrets
    )
    protected = _from_the_top(repository.prefix, assignment.protect)
    protection = Protection(protected, assignment.checks, repository.prefix, named)
    trespasses = protection.objections(repository, assignment.base, taken.tree, changes)
    objections = list(dict.fromkeys([*found.objections, *taken.objections, *trespasses]))
    remarks = [*found.remarks, *taken.remarks, *unmerged]
    found = found._replace(objections=objections, remarks=remarks)
    if patch := _keep_side_work(workspace, assignment):
        found = _with_side_work(found, patch, is_all_the_work=not changes)

    branch, commit = assignment.branch, None
    if changes or assignment.previous:
        commit = _commit(workspace, assignment, taken.tree, is_private=found.is_private)
        branches = workspace.project.branch.task_branches
        branch = branches.put(branch, commit, expected=assignment.previous)
    workspace.discard(Assignment)
    return Saved(branch, commit, found, taken, secrets)


def rescue(workspace: Workspace, assignment: Assignment) -> Saved:
    """Saves the work that a killed run left in a workspace."""
    workspace.preparation = workspace.load(Preparation)
    workspace.checkout.read_layout(assignment.start)
    return save(workspace, assignment)


def _take_snapshot(workspace: Workspace, assignment: Assignment, named: list[str]) -> Snapshot:
    """A workspace that cannot be read costs its own attempt, and does not stop the run."""
    kept_folder = Path(assignment.kept_folder)

    def nothing_new(objection: str) -> Snapshot:
        tree = workspace.project.repository.tree_of(assignment.start)
        return Snapshot(tree, [objection], remarks=[], kept=[], dropped=[])

    if not folders.is_real_folder(workspace.root):
        return nothing_new("The workspace's own folder was removed.")
    try:
        return snapshot.take(workspace, assignment.base, assignment.start, named, kept_folder)
    except GitFailed as failure:
        if failure.is_machine_fault:
            raise
        cause = failure.cause
    except OSError as error:
        if error.errno in _MACHINE_FAULTS:
            raise
        cause = str(error)
    place = kept_folder / "workspace"
    folders.make_accessible(workspace.root)
    folders.remove(place)
    for entry in list(workspace.root.iterdir()):
        folders.move(entry, place / entry.name)
    return nothing_new(f"The files could not be read, and are now in {place}. {cause}")


def _keep_side_work(workspace: Workspace, assignment: Assignment) -> Path | None:
    """Returns the patch with what the member has left in a stash or on another branch."""
    project = workspace.project
    given = [assignment.base, *project.users_branch.values()]
    patch = side_work.as_patch(project.repository.git, workspace.root, given)
    if not patch:
        return None
    place = Path(assignment.kept_folder, "left-in-git.patch")
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(patch)
    return place


def _with_side_work(found: Findings, patch: Path, *, is_all_the_work: bool) -> Findings:
    left = f"It left changes in a stash or on another branch, which are now in {patch}."
    if not is_all_the_work:
        return found._replace(remarks=[*found.remarks, left])
    objection = f"No file is changed. {left} Only the files in the workspace are handed in."
    return found._replace(objections=[*found.objections, objection])


def _brought_forward(workspace: Workspace, assignment: Assignment, taken: Snapshot) -> Snapshot:
    """A member that has gone back in history, as with `git reset --hard main`, reverts nothing."""
    repository, base = workspace.project.repository, assignment.base
    fork = private_repository.fork_point(repository.git, workspace.root, base)
    if fork is None or fork == base or _still_builds_on(workspace, base, fork, taken.tree):
        return taken
    tree, conflicts = repository.merge(base, repository.commit(taken.tree, [fork], "Work"))
    objections = [f"There are still conflicts in {listed(conflicts)}."] if conflicts else []
    return taken._replace(tree=tree, objections=taken.objections + objections)


def _still_builds_on(workspace: Workspace, base: str, fork: str, tree: str) -> bool:
    """An amend or a soft reset takes HEAD back to the fork, but leaves the files where they are."""
    if private_repository.has_only_committed(workspace.root):
        return True
    repository = workspace.project.repository
    since_fork = {change.path for change in repository.changes(fork, base)}
    unlike_base = {change.path for change in repository.changes(base, tree)}
    unlike_fork = {change.path for change in repository.changes(fork, tree)}
    # Some file is as the later commits left it, and none has gone back.
    return bool(since_fork - unlike_base) and since_fork <= unlike_fork


def _commit(workspace: Workspace, assignment: Assignment, tree: str, *, is_private: bool) -> str:
    repository, base, previous = workspace.project.repository, assignment.base, assignment.previous
    parents = [base]
    # History is pushed along with a branch, so a commit with a secret must drop out of it.
    if previous and not trailers.holds_private_work(repository.git, base, previous):
        parents = [previous] if repository.contains(previous, base) else [previous, base]
    message = trailers.unchecked_message(assignment.task, is_private=is_private)
    return repository.commit(tree, parents, message)


def _from_the_top(prefix: str, patterns: tuple[str, ...]) -> list[str]:
    """A team file's paths start at its own folder."""
    return [posixpath.normpath(posixpath.join(prefix, pattern)) for pattern in patterns]
