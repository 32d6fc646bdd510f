"""What all the workspaces of a team share."""

import os
import shutil
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crewpost.errors import StoreError
from crewpost.vcs.git import Git, zero_separated
from crewpost.vcs.pins import Pins
from crewpost.vcs.repository import Repository
from crewpost.vcs.team_branch import TeamBranch
from crewpost.workspace import caches, folders
from crewpost.workspace.environment import UserEnvironment
from crewpost.workspace.private_repository import RepositoryTemplate

_INCLUDE_FILE = ".worktreeinclude"
_MOST_PRIVATE_FILES = 200


class Project:
    """The user's project, as the source of a team's workspaces."""

    def __init__(self, branch: TeamBranch, private_folder: str, *, kind: str = "worktree") -> None:
        """Workspaces of another `kind` are kept apart from those of a run."""
        self.branch = branch
        self.repository = branch.repository
        home = _without_blanks(Path(private_folder))
        self.workspaces_folder = home / f"{kind}s"
        self.control_folder = home / f"{kind}-control"
        """Holds what members must not write, such as the index of each workspace."""
        self.pins = Pins(self.repository.git, f"refs/{branch.name}/{kind}s")
        """Keeps what the workspaces have checked out, or are about to."""
        self._templates: dict[str, RepositoryTemplate] = {}
        self._making_template = threading.Lock()

    @classmethod
    def open(cls, folder: str, team: str, private_folder: str, remote: str | None) -> "Project":
        """`folder` is the team file's, anywhere in the user's checkout."""
        return cls(TeamBranch(Repository(folder), team, remote), private_folder)

    def workspace_names(self) -> list[str]:
        """The workspaces that are on the disk."""
        if not self.workspaces_folder.is_dir():
            return []
        return sorted(os.listdir(self.workspaces_folder))

    def remove_if_unused(self) -> None:
        if not self.workspace_names():
            folders.remove(self.workspaces_folder)
            folders.remove(self.control_folder)
            self._templates.clear()
            self.pins.clear()

    def template_for(self, source: Git) -> RepositoryTemplate:
        """`source` is the user's repository, or one of its submodules."""
        with self._making_template:
            if source.folder not in self._templates:
                folder = self.control_folder / f"template.{len(self._templates)}"
                self._templates[source.folder] = RepositoryTemplate(source, folder)
            return self._templates[source.folder]

    @property
    def borrowed_objects(self) -> list[Path]:
        """The user's object folders that the workspaces' repositories read."""
        return [template.borrowed_objects for template in list(self._templates.values())]

    @cached_property
    def environment(self) -> UserEnvironment:
        return UserEnvironment(self.repository.root, os.environ)

    @cached_property
    def users_branch(self) -> dict[str, str]:
        """The branch that the user is on, with its commit, for a member to compare with."""
        name = self.repository.current_branch()
        tip = self.repository.tip(name) if name else None
        return {name: tip} if name and tip else {}

    def copy_included_files(self, root: Path) -> None:
        for name in self._included_files:
            source, target = self.repository.root / name, root / name
            is_taken = os.path.lexists(target) or folders.is_behind_a_link(root, name)
            if os.path.lexists(source) and not is_taken:
                # A task may have put a file where the folder was.
                with suppress(FileExistsError, NotADirectoryError):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    if folders.is_real_folder(source):
                        shutil.copytree(source, target, symlinks=True)
                    else:
                        shutil.copy2(source, target, follow_symlinks=False)

    @cached_property
    def private_files(self) -> list[str]:
        """The user's ignored files that are most likely to hold secrets."""
        repository = self.repository
        names = [name for name in self._included_files if not caches.has_cache_name(name)]
        for folder in {repository.root, repository.root / repository.prefix}:
            names += [str(path.relative_to(repository.root)) for path in folder.glob(".env*")]
        return sorted(names, key=lambda name: name.count("/"))[:_MOST_PRIVATE_FILES]

    @cached_property
    def _included_files(self) -> list[str]:
        return included_files(self.repository)


def included_files(repository: Repository) -> list[str]:
    """The files that `.worktreeinclude` names and that git ignores."""
    git, root = repository.git, repository.root
    if not (root / _INCLUDE_FILE).is_file():
        return []
    options = "--others", "--ignored", f"--exclude-from={_INCLUDE_FILE}"
    named = [f"./{name}" for name in git.fields("ls-files", "-z", *options)]
    ignored = git.run("check-ignore", "-z", "--stdin", stdin=zero_separated(named)).fields
    files = [name.removeprefix("./").removesuffix("/") for name in ignored]
    # The scripts of a copied virtual environment would still install into the user's own.
    tagged = caches.tagged_folders(files)
    environments = {folder for folder in tagged if (root / folder / "pyvenv.cfg").exists()}
    return [name for name in files if not folders.is_within(name, environments)]


def _without_blanks(private_folder: Path) -> Path:
    """A blank in a project's path breaks Makefiles, and macOS has one in its state folder."""
    if not _has_blank(private_folder):
        return private_folder
    state_folder = Path.home() / ".local/state/crewpost"
    if _has_blank(state_folder):
        state_folder = Path(f"/var/tmp/crewpost-{os.getuid()}")
    state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if state_folder.lstat().st_uid != os.getuid():
        raise StoreError(
            f"The folder {state_folder} belongs to another user.",
            "Set CREWPOST_HOME to a folder whose path has no blank.",
        )
    return state_folder / "teams" / private_folder.name


def _has_blank(path: Path) -> bool:
    return any(char.isspace() for char in str(path))
