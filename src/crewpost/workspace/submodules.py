"""A workspace's submodules. They are checked out from the objects that the user already has."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from crewpost.vcs.git import Git
from crewpost.workspace import folders
from crewpost.workspace.checkout import Checkout
from crewpost.workspace.private_repository import git_folder_of, head_of
from crewpost.workspace.project import Project


class Submodule:
    """One gitlink of a workspace. Its folder stays empty if the user lacks its commit."""

    def __init__(self, project: Project, root: Path, control: Path, path: str, commit: str) -> None:
        """`path` leads from the workspace's `root` to the submodule."""
        self.path = path
        self.commit = commit
        self.folder = root / path
        self._project = project
        self._root = root
        self._control = control
        self._index = control / f"index.{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"

    def check_out(self, kept: Collection[str]) -> None:
        """Makes the folder as good as new, except for the kept paths of the workspace."""
        source = self._users_repository(self.commit)
        checkout = Checkout(self.folder, source, self._index) if source else None
        if checkout is None and self.path in kept:
            checkout = self._cloned_checkout(self.commit)
        if checkout is None:
            folders.remove(self.folder)
            self.folder.mkdir(parents=True)
            return
        checkout.switch(self.commit)
        checkout.clean(self._inside(kept))
        if source:
            template = self._project.template_for(Git(str(source)))
            checkout.copy_index(template.install(self.folder, self.commit, {}), None)
        for inner in self._inner(checkout):
            inner.check_out(kept)

    def head(self) -> str | None:
        """The commit that the member has checked out here."""
        return head_of(self.folder)

    def is_known_to_the_user(self, commit: str) -> bool:
        return self._users_repository(commit) is not None

    def untracked_entries(self) -> Iterator[str]:
        """What has been made here, by its path in the workspace."""
        if not self.is_known_to_the_user(self.commit) and self.head():
            yield self.path
        if checkout := self._checkout_at(self.commit):
            for entry in (*checkout.new_files(), *checkout.ignored_entries()):
                yield f"{self.path}/{entry.removesuffix('/')}"
            for inner in self._inner(checkout):
                yield from inner.untracked_entries()

    def changed_files(self, made: Collection[str]) -> list[str]:
        """The files that no commit of the submodule holds, by their path in the workspace."""
        if not folders.is_real_folder(self.folder):
            return []
        checkout = self._checkout_at(self.head() or self.commit)
        if checkout is None:
            return folders.files_in(self._root, self.path)
        made_here = self._inside(made)
        new = [name for name in checkout.new_files() if name.removesuffix("/") not in made_here]
        changed = [f"{self.path}/{name}" for name in (*checkout.tracked_changes().all, *new)]
        for inner in self._inner(checkout):
            if inner.head() not in (None, inner.commit):
                changed.append(inner.path)
            changed += inner.changed_files(made)
        return changed

    def _checkout_at(self, commit: str) -> Checkout | None:
        source = self._users_repository(commit)
        checkout = Checkout(self.folder, source, self._index) if source else None
        checkout = checkout or self._cloned_checkout(commit)
        if checkout:
            checkout.assume(commit)
        return checkout

    def _cloned_checkout(self, commit: str) -> Checkout | None:
        """For a commit that only the folder's own repository has. Only its objects are used."""
        git_folder = git_folder_of(self.folder)
        if git_folder is None:
            return None
        objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(git_folder / "objects")}
        repository = self._project.repository
        if not Git(str(repository.root), objects).run("cat-file", "-e", commit).ok:
            return None
        return Checkout(self.folder, repository.git_folder, self._index, objects)

    def _users_repository(self, commit: str) -> Path | None:
        """The git folder of the user's own copy of the submodule, if that has the commit."""
        repository = self._project.repository
        git_folder = git_folder_of(repository.root / self.path)
        git_folder = git_folder or repository.git_folder / "modules" / self.path
        if git_folder.is_dir() and Git(str(git_folder)).run("cat-file", "-e", commit).ok:
            return git_folder
        return None

    def _inner(self, checkout: Checkout) -> list["Submodule"]:
        return [
            Submodule(self._project, self._root, self._control, f"{self.path}/{path}", commit)
            for path, commit in checkout.gitlinks.items()
        ]

    def _inside(self, paths: Collection[str]) -> set[str]:
        prefix = f"{self.path}/"
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}
