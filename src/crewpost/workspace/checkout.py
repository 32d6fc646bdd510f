"""A folder of files that git fills and compares, through an index that only crewpost can write.

git runs here with the user's git folder, and so with the user's filters and ignore rules. It never
reads the `.git` inside the folder, which a member may have changed.
"""

import filecmp
import os
import stat
import tempfile
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from crewpost.vcs.git import Git, GitResult, zero_separated
from crewpost.vcs.repository import SUBMODULE, parse_changes
from crewpost.workspace import caches, folders

# The user's own choice of these would hide files or changes, or put files into the git folder.
_SETTINGS = (
    *("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false"),
    *("core.untrackedCache=false", "core.trustctime=true", "core.checkStat=default"),
    *("core.fileMode=true", "core.safecrlf=false", "checkout.workers=0"),
)


class TrackedChanges(NamedTuple):
    """The tracked files that differ from the index."""

    edited: list[str]
    deleted: list[str]

    @property
    def all(self) -> list[str]:
        return sorted(self.edited + self.deleted)


class Checkout:
    """The files of one tree in one folder."""

    def __init__(
        self, root: Path, git_folder: Path, index: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self.root = root
        self.index = index
        self.gitlinks: dict[str, str] = {}
        """The commit of each submodule in the tree, by path."""
        self._variables = {"GIT_DIR": str(git_folder), **(variables or {})}
        self._git = self._git_for(root, index)
        self._cache_options: list[str] = []
        self._folders: list[str] = []
        """The tracked folders. Each comes before those that it holds."""
        self._has_been_closed = False
        self._layout_of: str | None = None

    def switch(self, tree: str) -> None:
        """Makes the tracked files those of the tree. Only files that differ are written."""
        self._unlock_index()
        for folder in self.reopen_folders():
            # git does not list a repository that was made in a tracked folder, so no clean sees it.
            if os.path.lexists(f"{folder}/.git"):
                folders.remove(Path(folder, ".git"))
        if self._has_been_closed:
            # Files may be read-only too, which git does not notice. So all are written anew.
            self.index.unlink(missing_ok=True)
            self._has_been_closed = False
        self._run("read-tree", "--reset", "-u", tree)
        self.read_layout(tree)

    def assume(self, tree: str) -> None:
        """Compares with this tree from now on, without changing any file."""
        self._unlock_index()
        self._run("read-tree", "--reset", tree)
        self._git.run("update-index", "-q", "--refresh", "--ignore-submodules")
        self.read_layout(tree)

    def read_layout(self, tree: str) -> None:
        """Learns which submodules the tree has, and which folders that look like caches."""
        if tree == self._layout_of:
            return
        self.gitlinks, self._folders, self._layout_of = {}, [], None
        tracked_names = set()
        for entry in self._git.fields("ls-tree", "-r", "-d", "-z", tree):
            summary, _, path = entry.partition("\t")
            mode, _, target = summary.split()
            if mode == SUBMODULE:
                self.gitlinks[path] = target
            else:
                self._folders.append(path)
            tracked_names.add(os.path.basename(path))
        # A project that commits a folder of such a name has its reasons.
        self._cache_options = [
            f"--exclude={name}" for name in caches.NAMES if name not in tracked_names
        ]
        self._cache_options.append(f"--exclude=**/{caches.OF_CLAUDE_CODE}")
        self._layout_of = tree

    def reopen_folders(self) -> list[str]:
        """Gives the tracked folders their permissions back. Returns those below the root."""
        root = str(self.root)
        self._has_been_closed |= folders.reopen(root)
        real = {root}
        for folder in (f"{root}/{path}" for path in self._folders):
            # A folder that was replaced by a link must not lead to anything outside.
            if folder.rpartition("/")[0] in real and not os.path.islink(folder):
                self._has_been_closed |= folders.reopen(folder)
                real.add(folder)
        return list(real - {root})

    def copy_index(self, target: Path, commit: str | None) -> None:
        """Gives a member's own git an index, of `commit` if that is not what is checked out."""
        target.write_bytes(self.index.read_bytes())
        # git trusts a file's times only if they are older than the index.
        written = self.index.stat()
        os.utime(target, ns=(written.st_atime_ns, written.st_mtime_ns))
        if commit:
            members_git = self._git_for(self.root, target)
            members_git("read-tree", "--reset", commit)
            # `git submodule update` goes by the index, and would undo an earlier attempt's bump.
            for path, gitlink in self.gitlinks.items():
                members_git(
                    "update-index", "--add", "--replace", "--cacheinfo", SUBMODULE, gitlink, path
                )

    # Looking

    def tracked_changes(self) -> TrackedChanges:
        listed = self._run("diff-files", "--raw", "-z", "--ignore-submodules=all").fields
        suspects, deleted = [], []
        for change in parse_changes(listed):
            if change.is_deletion or not self._is_file_or_link(change.path):
                deleted.append(change.path)
            else:
                suspects.append(change.path)
        return TrackedChanges(self._really_edited(suspects), deleted)

    def new_files(self) -> list[str]:
        """The untracked files that are not ignored. A nested repository is one entry, with `/`."""
        options = "--others", "--exclude-standard", *self._cache_options
        return self._run("ls-files", "-z", *options).fields

    def ignored_entries(self) -> list[str]:
        """The untracked files and whole folders that an ignore rule names, caches included."""
        options = "--others", "--ignored", "--directory", "--exclude-standard"
        listed = sorted(self._run("ls-files", "-z", *options, *self._cache_options).fields)
        # git also lists a folder that no rule names, if it holds nothing but ignored files.
        return [
            entry.removesuffix("/")
            for entry, following in pairwise([*listed, ""])
            if not (entry.endswith("/") and following.startswith(entry))
        ]

    def tracked_files(self) -> list[str]:
        return self._run("ls-files", "-z").fields

    def ignored_by(self, ignore_files: Mapping[str, bytes], paths: Sequence[str]) -> set[str]:
        """The paths that would be ignored if these were the folder's `.gitignore` files."""
        with tempfile.TemporaryDirectory(dir=self.index.parent) as scratch:
            for name, content in ignore_files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            # The prefix keeps a name that begins with a colon from being read as a pathspec.
            asked = zero_separated([f"./{path}" for path in paths])
            git = self._git_for(Path(scratch), self.index)
            result = git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
        if result.status not in (0, 1):
            raise git.failure(result)
        return {path.removeprefix("./") for path in result.fields}

    def is_in_lfs(self, path: str) -> bool:
        return self._git.fields("check-attr", "-z", "filter", "--", path)[2] == "lfs"

    # Changing

    def clean(self, kept: Collection[str]) -> None:
        """Removes everything that is untracked, except the kept paths."""
        listed = self._run("ls-files", "-z", "--others", "--directory").fields
        entries = [entry.removesuffix("/") for entry in listed]
        try:
            folders.remove_all_but(self.root, entries, kept)
        except PermissionError:
            folders.make_accessible(self.root)
            folders.remove_all_but(self.root, entries, kept)

    def stage(self, paths: Sequence[str]) -> None:
        if paths:
            self._update_index("--add", "--replace", "-z", "--stdin", stdin=zero_separated(paths))

    def stage_deletions(self, paths: Sequence[str]) -> None:
        if paths:
            self._update_index("--force-remove", "-z", "--stdin", stdin=zero_separated(paths))

    def stage_gitlink(self, path: str, commit: str) -> None:
        self._update_index("--add", "--replace", "--cacheinfo", SUBMODULE, commit, path)

    def write_tree(self) -> str:
        self._unlock_index()
        return self._git("write-tree")

    def _really_edited(self, suspects: list[str]) -> list[str]:
        """A file is unchanged if it is what a checkout would write, whatever its times say.

        Comparing ids would not do: a file that was committed with other line endings than its
        attributes ask for gets a new id although nobody has touched it.
        """
        if not suspects:
            return []
        with tempfile.TemporaryDirectory(dir=self.index.parent) as originals:
            options = f"--prefix={originals}/", "-z", "--stdin"
            self._run("checkout-index", *options, stdin=zero_separated(suspects))
            return [p for p in suspects if not _is_same(self.root / p, Path(originals, p))]

    def _is_file_or_link(self, path: str) -> bool:
        mode = (self.root / path).lstat().st_mode
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)

    def _update_index(self, *options: str, stdin: str = "") -> None:
        self._unlock_index()
        result = self._run("update-index", *options, stdin=stdin)
        # git only warns about a name that it cannot store, such as `.GIT`.
        if "Ignoring path" in result.errors:
            raise self._git.failure(result)

    def _unlock_index(self) -> None:
        # Only one caller uses this index, so a lock on it was left by a git that was killed.
        self.index.with_name(f"{self.index.name}.lock").unlink(missing_ok=True)

    def _run(self, *arguments: str, stdin: str = "") -> GitResult:
        result = self._git.run(*arguments, stdin=stdin)
        # git only warns about a folder that it cannot enter, and would leave its files out.
        if "Permission denied" in result.errors:
            folders.make_accessible(self.root)
            result = self._git.run(*arguments, stdin=stdin)
        return self._git.require(result)

    def _git_for(self, root: Path, index: Path) -> Git:
        place = {"GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(index)}
        return Git(str(root), self._variables | place, _SETTINGS)


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    if (one.stat().st_mode ^ other.stat().st_mode) & stat.S_IXUSR:
        return False
    if not os.access(one, os.R_OK):
        one.chmod(one.stat().st_mode | stat.S_IRUSR)
    return filecmp.cmp(one, other, shallow=False)
