"""Takes over what a killed run of version 0.1.0 left: worktrees of the user's repository."""

from pathlib import Path

from crewpost.workspace import folders
from crewpost.workspace.project import Project
from crewpost.workspace.saving import Assignment
from crewpost.workspace.workspace import Workspace

# That version kept the team's branch checked out in an empty worktree of this name.
_BRANCH_HOLDER = "held-for-a-crewpost-run"


def convert(project: Project, private_folder: Path, kept_folder: Path) -> None:
    """Turns each linked worktree into a workspace whose work waits to be saved."""
    old_home = private_folder / "worktrees"
    roots = [private_folder / _BRANCH_HOLDER, *(old_home.iterdir() if old_home.is_dir() else ())]
    for root in roots:
        registration = _registration_of(project, root)
        if registration is None:
            continue
        if [path.name for path in root.iterdir()] == [".git"]:
            folders.remove(root)
        else:
            _convert_one(project, root, registration, kept_folder)
        folders.remove(registration)


def _registration_of(project: Project, root: Path) -> Path | None:
    """The worktree's own folder inside the user's git folder."""
    if not (root / ".git").is_file() or (project.control_folder / root.name / "index").exists():
        return None
    stated = (root / ".git").read_text().strip().removeprefix("gitdir: ")
    registration = project.repository.common_folder / "worktrees" / Path(stated).name
    return registration if (registration / "HEAD").is_file() else None


def _convert_one(project: Project, root: Path, registration: Path, kept_folder: Path) -> None:
    repository, branches = project.repository, project.branch.task_branches
    head = repository.resolve(f"worktrees/{registration.name}/HEAD")
    note = registration / "crewpost-branch"
    branch, _, began_at = (note.read_text() if note.exists() else "").partition(" ")
    base = began_at or head or project.branch.tip()
    workspace = Workspace(project, root.name)
    if workspace.root != root:
        folders.move(root, workspace.root)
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
