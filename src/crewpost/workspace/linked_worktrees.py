"""Takes over what a killed run of version 0.1.0 left: worktrees of the user's repository.

A worktree's registration, its folder inside the user's git folder, is removed last. So a takeover
that is itself killed is finished by the next.
"""

from collections.abc import Iterator
from pathlib import Path

from crewpost.vcs import trailers
from crewpost.workspace import folders
from crewpost.workspace.project import Project
from crewpost.workspace.saving import Assignment
from crewpost.workspace.workspace import Workspace

# That version kept the team's branch checked out in an empty worktree of this name.
_PLACEHOLDER = "held-for-a-crewpost-run"
# While a member had a worktree, this file named the task's branch and the commit it began with.
_ASSIGNMENT_FILE = "crewpost-branch"


def convert(project: Project, private_folder: Path, kept_folder: Path) -> None:
    """Turns each linked worktree into a workspace whose work waits to be saved."""
    for registration, root in _registered_worktrees(project, private_folder):
        is_linked = (root / ".git").is_file()
        if is_linked and _may_hold_work(registration, root):
            _convert_one(project, registration, root, kept_folder)
        elif is_linked:
            folders.remove(root)
        folders.remove(registration)


def _registered_worktrees(project: Project, private_folder: Path) -> Iterator[tuple[Path, Path]]:
    """The registration and the root of each of the team's worktrees. A root may be gone."""
    for link in sorted(project.repository.common_folder.glob("worktrees/*/gitdir")):
        stated = (link.parent / _read(link)).resolve().parent
        relative = Path(_PLACEHOLDER if stated.name == _PLACEHOLDER else f"worktrees/{stated.name}")
        root = private_folder / relative
        # The user may have moved the whole state folder.
        has_moved = not stated.exists() and stated.match(f"{private_folder.name}/{relative}")
        if stated == root.resolve() or has_moved:
            yield link.parent, root


def _may_hold_work(registration: Path, root: Path) -> bool:
    if root.name == _PLACEHOLDER:
        return any(path.name != ".git" for path in root.iterdir())
    # A worktree without an index was still being made.
    return (registration / "index").exists()


def _convert_one(project: Project, registration: Path, root: Path, kept_folder: Path) -> None:
    repository, branches = project.repository, project.branch.task_branches
    branch, _, began_at = _read(registration / _ASSIGNMENT_FILE).partition(" ")
    # A later attempt had the team's branch merged into its files, and left that merge uncommitted.
    merged_in = _read(registration / "MERGE_HEAD")
    base = (merged_in or began_at) if began_at else _last_saved_commit(project, registration)
    workspace = Workspace(project, root.name)
    workspace.control.mkdir(parents=True, exist_ok=True)
    workspace.checkout.assume(base)
    workspace.store(
        Assignment(
            task=branches.task_of(branch),
            branch=branch or branches.name_for_member(root.name),
            base=base,
            start=base,
            previous=repository.tip(branch) if branch else None,
            kept_folder=str(kept_folder / root.name),
        )
    )
    if workspace.root != root:
        folders.move(root, workspace.root)


def _last_saved_commit(project: Project, registration: Path) -> str:
    """For a worktree that no member had. Whatever differs from this commit is saved as work."""
    repository = project.repository
    head = repository.resolve(f"worktrees/{registration.name}/HEAD")
    # A merge that was being checked or reviewed is made again from its task's branch.
    if head and (repository.is_on_a_branch(head) or trailers.origin(repository.git, head)):
        return head
    tip = project.branch.tip()
    return repository.git.maybe("merge-base", head or tip, tip) or tip


def _read(path: Path) -> str:
    return path.read_text().removesuffix("\n") if path.is_file() else ""
