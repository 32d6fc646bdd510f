"""One member's git worktree. Its HEAD is always detached, and its work is saved to a branch."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from crewpost.errors import StoreError
from crewpost.model import limits, stamps
from crewpost.system.git import Git
from crewpost.team.liveness.control import wait_until
from crewpost.team.sidebranches import SideBranches

_CONFLICT_MARK = re.compile(rb"^(<{7,}|>{7,}) ", re.MULTILINE)
_ORPHAN_SECONDS = 5
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.cache|node_modules|\.?venv)/|\.pyc$")
_MOST_RESCUED = 64 * limits.MIB


class Worktree:
    def __init__(self, repository: Git, root: str, sides: SideBranches) -> None:
        self.root = root
        self._repository = repository
        self._sides = sides
        self._git = repository
        self._private = Path()
        self._left_at = ""

    def attach(self) -> bool:
        """Find it on the disk. False if it is not a worktree of this repository."""
        try:
            stated = Path(self.root, ".git").read_text().removeprefix("gitdir: ").removesuffix("\n")
        except OSError:
            return False
        self._private = Path(self.root, stated)
        # Stated outright: were `.git` deleted, git would look for a repository further up.
        place = {"GIT_DIR": str(self._private), "GIT_WORK_TREE": self.root}
        self._git = Git(self.root, self._repository.variables | place)
        home = (self._repository.common_folder / "worktrees").resolve()
        return self._private.is_dir() and self._private.resolve().parent == home

    def create(self, commit: str) -> None:
        if not self.attach():
            if os.path.exists(self.root):
                os.rename(self.root, f"{self.root}.{time.time_ns()}")
            # Forced twice, for one that a kill left registered and locked.
            self._repository("worktree", "add", "--detach", "-ff", "--quiet", self.root, commit)
            self.attach()

    def reset(self, commit: str) -> None:
        """As good as new, at this commit."""
        self.switch(commit)
        self._git("clean", "--quiet", "-ffdx")

    def switch(self, commit: str) -> None:
        self._git("checkout", "--quiet", "--force", "--detach", commit)
        self._left_at = commit

    def merge(self, commit: str) -> list[str]:
        """Leaves the result uncommitted. Returns the files in conflict."""
        options = ["--no-commit", "--no-ff", "--no-autostash", "--no-verify-signatures"]
        merged = self._git.run("merge", *options, "--allow-unrelated-histories", commit)
        conflicts = self._unmerged() if merged.returncode else []
        if merged.returncode and not conflicts:
            raise self._git.explain(merged)
        return conflicts

    def digests(self, files: list[str]) -> dict[str, str]:
        return {name: stamps.derived_id(self._content(name)) for name in files}

    def unresolved(self, conflicts: Mapping[str, str], *, unchanged_too: bool) -> list[str]:
        """Of files with their digests as the merge left them. Not every conflict has markers."""
        return [
            name
            for name, digest in conflicts.items()
            if _CONFLICT_MARK.search(content := self._content(name))
            or (unchanged_too and stamps.derived_id(content) == digest)
        ]

    def changes(self) -> list[str]:
        listed = self._git("status", "--porcelain", "--untracked-files=normal")
        return [line[3:] for line in listed.splitlines()]

    def ignored(self) -> set[str]:
        """The files that git ignores, caches aside."""
        listed = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return {name for name in listed.split("\0")[:-1] if not _CACHE.search(name)}

    def rescue_ignored(self, but: set[str], folder: str) -> tuple[list[str], list[str]]:
        """Move what the next reset would delete to the folder, smallest first.

        Returns the files that were moved, and those for which there was no room.
        """
        paths = {name: Path(self.root, name) for name in self.ignored() - but}
        sizes = {name: p.lstat().st_size for name, p in paths.items() if os.path.lexists(p)}
        made = sorted(sizes, key=lambda name: (sizes[name], name))
        count = sum(total <= _MOST_RESCUED for total in accumulate(sizes[name] for name in made))
        for name in made[:count]:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            os.rename(paths[name], Path(folder, name))
        return made[:count], made[count:]

    def lend(self, branch: str | None) -> None:
        """From now until `save`, what is here is work for that branch, even if we are killed."""
        (self._private / "crewpost-branch").write_text(f"{branch or ''} {self._left_at}")

    def save(self, message: str) -> tuple[str | None, str]:
        """Commit all that is here. Returns the branch, unless nothing was new, and the commit."""
        note = self._private / "crewpost-branch"
        lent_for, _, lent_at = (note.read_text() if note.exists() else "").partition(" ")
        if os.path.exists(f"{self.root}/.gitmodules"):
            self._refuse_changed_submodules()
        added = self._git.run("add", "--all", "--sparse")
        if added.returncode or "embedded git repository" in added.stderr:
            self._refuse_nested()
            raise self._git.explain(added)
        tree = self.tree()
        names = "HEAD^{tree}", "HEAD", "MERGE_HEAD"
        found = self._git("cat-file", "--batch-check=%(objectname)", given="\n".join(names))
        old_tree, head, merging = (None if " " in line else line for line in found.split("\n"))
        assert head
        commit = head
        if tree != old_tree or merging:
            commit = self.commit(tree, [head, merging] if merging else [head], message)
        branch = None
        if commit != (lent_at if lent_for else head) or not self._git.is_on_a_branch(head):
            if lent_for:
                branch = self._sides.put_on(lent_for, commit, lent_at)
            else:
                branch = self._sides.keep_for(os.path.basename(self.root), commit)
            self.move_head(commit)
        note.unlink(missing_ok=True)
        return branch, commit

    def rescue(self) -> str | None:
        lock = self._private / "index.lock"
        if not wait_until(lambda: not lock.exists(), _ORPHAN_SECONDS):  # a killed run's last call
            lock.unlink(missing_ok=True)
        if not (self._private / "index").exists():  # it was killed while it was being made
            self.remove()
            return None
        lent = (self._private / "crewpost-branch").exists()
        return self.save("Save unfinished work")[0] if lent or not self.is_saved() else None

    def tree(self) -> str:
        return self._git("write-tree")

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        options = (word for parent in dict.fromkeys(parents) for word in ("-p", parent))
        return self._git(
            "commit-tree", "--no-gpg-sign", *options, tree, given=message.replace("\0", "")
        )

    def move_head(self, commit: str) -> None:
        """To a commit whose files are here already."""
        self._git("update-ref", "--no-deref", "HEAD", commit)
        self._left_at = commit
        with suppress(FileNotFoundError):
            (self._private / "MERGE_HEAD").unlink()

    def is_saved(self) -> bool:
        clean = self._git.maybe("status", "--porcelain", "--untracked-files=normal") == ""
        # A merge that was being checked is made again from its task's branch.
        merges = "--invert-grep", "--grep=^Crewpost-Task: "
        return clean and self._git.is_on_a_branch("HEAD", *merges)

    def remove(self) -> None:
        self._repository.maybe("worktree", "remove", "-ff", self.root)

    def _content(self, name: str) -> bytes:
        path = Path(self.root, name)
        return path.read_bytes() if path.is_file() else b"\0absent"

    def _refuse_changed_submodules(self) -> None:
        unsaved = '"$(git status --porcelain)$(git rev-list -1 HEAD --not --remotes --tags)"'
        each = f'test -z {unsaved} || echo "$displaypath"'
        if changed := self._git("submodule", "foreach", "--quiet", "--recursive", each):
            raise StoreError(
                f"The submodule {self.root}/{changed} has changes, which no branch here can hold.",
                "Push them or undo them.",
            )

    def _unmerged(self) -> list[str]:
        return self._git("diff", "--name-only", "--diff-filter=U", "-z").split("\0")[:-1]

    def _refuse_nested(self) -> None:
        # A commit would hold only a pointer to it, and the next task would sweep it away.
        self._git.run("reset", "--quiet")
        others = self._git("ls-files", "--others", "--exclude-standard", "-z").split("\0")
        if nested := next((name for name in others if name.endswith("/")), None):
            raise StoreError(
                f"{self.root}/{nested} is a git repository of its own, which no branch can hold.",
                "Move it away, or remove its .git.",
            )
