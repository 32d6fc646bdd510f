"""The user's own checkout. Only `land` changes it, and never at the cost of one of its files."""

import os
from pathlib import PurePosixPath

from crewpost.errors import Conflict
from crewpost.model.plaintext import listed
from crewpost.vcs.repository import SUBMODULE, Repository

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


class UsersCheckout:
    """The branch that the user is on, and the files that are checked out."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._git = repository.git

    def position(self) -> tuple[str, str]:
        """The user's branch and its commit. Raises Conflict if that branch cannot take a merge."""
        for name, operation in _UNFINISHED.items():
            if (self._repository.git_folder / name).exists():
                raise Conflict(
                    f"A {operation} is under way in {self._repository.root}.",
                    f"Finish it, or run `git {operation} --abort`.",
                )
        branch, head = self._repository.current_branch(), self._repository.resolve("HEAD")
        if branch is None or head is None:
            raise Conflict(
                f"No branch is checked out in {self._repository.root}.",
                "Switch to the branch that should get the work.",
            )
        return branch, head

    def refuse_overwriting(self, head: str, commit: str) -> None:
        """Raises Conflict if a checkout of the commit would replace uncommitted work."""
        changes = self._repository.changes(head, commit)
        options = "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules"
        edited = {
            entry[3:] for entry in self._git.fields("--no-optional-locks", "status", *options)
        }
        endangered = {change.path for change in changes if change.path in edited}
        going = {change.path for change in changes if change.is_deletion}
        for change in changes:
            if change.is_addition and change.new_mode != SUBMODULE:
                endangered |= self._in_the_way_of(change.path) - going
        if endangered:
            raise Conflict(
                "The merge would overwrite files that you have not committed, so nothing was "
                f"changed: {listed(sorted(endangered))}.",
                "Commit those files, stash them, or move them away.",
            )

    def fast_forward(self, branch: str, head: str, commit: str) -> None:
        if self.position() != (branch, head):
            raise Conflict(
                f"Your branch {branch} has changed during the check, so nothing was merged.",
                "Run `crewpost land` again.",
            )
        self.refuse_overwriting(head, commit)
        # The user's own options for this branch could ask for a squash, or for no commit.
        no_options = f"branch.{branch}.mergeOptions="
        options = "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures"
        self._git("-c", no_options, "merge", "--quiet", *options, commit)

    def _in_the_way_of(self, path: str) -> set[str]:
        """What has to go for a new file: whatever is at its path, or in the place of its folder."""
        root = self._repository.root
        for folder in reversed(PurePosixPath(path).parents[:-1]):
            if (root / folder).is_symlink() or (root / folder).is_file():
                return {str(folder)}
        if (root / path).is_symlink() or not (root / path).is_dir():
            return {path} if os.path.lexists(root / path) else set()
        below = (each for each in (root / path).rglob("*") if each.is_symlink() or each.is_file())
        return {each.relative_to(root).as_posix() for each in below}
