"""One private folder with the project's files. Every call blocks."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from crewpost.model import jsontext, stored
from crewpost.model.stored import Stored
from crewpost.workspace import folders, private_repository
from crewpost.workspace.checkout import Checkout
from crewpost.workspace.preparation import Preparation, ReadWatch, digest, fingerprint
from crewpost.workspace.project import Project
from crewpost.workspace.submodules import Submodule

R = TypeVar("R", bound=Stored)


class Workspace:
    """Where a member works, or a check runs.

    Its path is the same in every run, since an agent's conversation is tied to its folder.
    """

    def __init__(self, project: Project, name: str) -> None:
        self.project = project
        self.name = name
        self.root = project.workspaces_folder / name
        self.folder = self.root / project.repository.prefix
        """The counterpart of the team file's folder, in which commands start."""
        self.control = project.control_folder / name
        self.checkout = Checkout(self.root, project.repository.git_folder, self.control / "index")
        self.variables: dict[str, str] = {}
        """What keeps commands here away from the user's checkout and installed packages."""
        self.preparation: Preparation | None = None
        self._scratch = self.control / "environment"
        self._global_git_settings = self._scratch / "gitconfig"
        self.mount_points: list[str] = []
        """Empty folders that a reset keeps, since removing one would undo a sandbox's mount."""
        self._head = ""
        self._tree = ""
        self._has_setup = False

    def reset(self, head: str, tree: str | None = None, *, has_setup: bool) -> None:
        """Makes the folder as good as new, with the files of `tree` or else of `head`.

        What the set-up made is kept for as long as it is still right for these files.
        """
        if has_setup != self._has_setup:
            self.forget_setup()
        self._head, self._tree, self._has_setup = head, tree or head, has_setup
        if not folders.is_real_folder(self.root):
            self.remove()
        self.root.mkdir(parents=True, exist_ok=True)
        self.control.mkdir(parents=True, exist_ok=True)
        self.checkout.switch(self._tree)
        if self.preparation and not self._still_holds(self.preparation):
            self.preparation = None
        kept = self.preparation.made if self.preparation else {}
        self.checkout.clean({*kept, *self.mount_points})
        for submodule in self.submodules():
            submodule.check_out(kept)
        self._install_repository()
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.preparation is None:
            self._provide_files()
        else:
            # The checkout has undone what the set-up did to tracked files, such as a lock file.
            _copy_files(self.preparation.touched, self.control / "touched", self.root)

    def pin(self, object_id: str, number: int = 0) -> None:
        """Keeps a commit or tree that no branch holds, until the next call with this number."""
        self.project.pins.put(f"{self.name}.{number}", object_id)

    @property
    def has_python_layer(self) -> bool:
        """Whether what pip installs here outlasts a reset."""
        return (self._scratch / "python").is_dir()

    def private_git_settings(self) -> dict[str, str]:
        """The variables under which a member's `git config --global` stays in this workspace."""
        return {"GIT_CONFIG_GLOBAL": str(self._global_git_settings)}

    def submodules(self) -> list[Submodule]:
        return [
            Submodule(self.project, self.root, self.control, path, commit)
            for path, commit in self.checkout.gitlinks.items()
        ]

    def remove(self) -> None:
        folders.remove(self.root)
        folders.remove(self.control)
        self.preparation = None

    # The set-up

    def has_run(self, setup: str) -> bool:
        return self.preparation is not None and self.preparation.command == setup

    def forget_setup(self) -> None:
        """The next reset removes what the set-up made."""
        self.preparation = None

    def before_setup(self) -> ReadWatch:
        if self.preparation is None or self.preparation.command is not None:
            self.forget_setup()
            self.reset(self._head, self._tree, has_setup=True)
        return ReadWatch(self.root, self.checkout.tracked_files(), self.control / "probe")

    def after_setup(self, setup: str | None, watch: ReadWatch) -> None:
        """`setup` is None if it failed. What it made is then still known, but is not kept."""
        inputs = watch.read_since()
        touched = self.checkout.tracked_changes().all
        folders.remove(self.control / "touched")
        _copy_files(touched, self.root, self.control / "touched")
        self._record(
            Preparation(
                command=setup or "",
                tree=self._tree,
                made=self._untracked_fingerprints(),
                touched={path: digest(self.root / path) for path in touched},
                inputs=inputs if setup else None,
                folders=watch.folders,
            )
        )

    # Records that outlast a kill

    def store(self, record: Stored) -> None:
        path = self._path_of(type(record))
        draft = path.with_suffix(".draft")
        draft.write_bytes(jsontext.encode(stored.dump(record)))
        draft.replace(path)

    def load(self, kind: type[R]) -> R | None:
        try:
            return stored.load(kind, jsontext.decode(self._path_of(kind).read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def discard(self, kind: type[Stored]) -> None:
        self._path_of(kind).unlink(missing_ok=True)

    def _path_of(self, kind: type[Stored]) -> Path:
        return self.control / f"{kind.__name__.lower()}.json"

    def _still_holds(self, preparation: Preparation) -> bool:
        if preparation.command is not None and preparation.tree != self._tree:
            changes = self.project.repository.changes_unless_pruned(preparation.tree, self._tree)
            if changes is None or any(map(preparation.depends_on, changes)):
                return False
        return preparation.is_intact(self.root)

    def _install_repository(self) -> None:
        template = self.project.template_for(self.project.repository.git)
        branches = self.project.users_branch | {self.project.branch.name: self._head}
        index = template.install(self.root, self._head, branches)
        self.checkout.copy_index(index, None if self._tree == self._head else self._head)
        private_repository.write_global_settings(self._global_git_settings)

    def _provide_files(self) -> None:
        self.project.copy_included_files(self.root)
        redirection = self.project.environment.redirect(
            self.root, self._scratch, has_setup=self._has_setup
        )
        # Without its `.git`, a member's git must not find a repository above, as of dotfiles.
        ceiling = {"GIT_CEILING_DIRECTORIES": str(self.project.workspaces_folder)}
        self.variables = redirection.variables | ceiling
        self._record(Preparation(made=self._untracked_fingerprints()))

    def _untracked_fingerprints(self) -> dict[str, str]:
        entries = [*self.checkout.new_files(), *self.checkout.ignored_entries()]
        for submodule in self.submodules():
            entries += submodule.untracked_entries()
        return {entry.removesuffix("/"): fingerprint(self.root / entry) for entry in entries}

    def _record(self, preparation: Preparation) -> None:
        self.preparation = preparation
        self.store(preparation)


def _copy_files(paths: Iterable[str], source: Path, target: Path) -> None:
    """A path that `source` lacks is removed from `target`."""
    for path in paths:
        if not folders.is_real_folder(source / path):
            folders.remove(target / path)
        if (source / path).is_symlink() or (source / path).is_file():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / path, target / path, follow_symlinks=False)
