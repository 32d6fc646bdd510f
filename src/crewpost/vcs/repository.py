"""Reads and writes commits in the user's repository, without touching the user's checkout."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.vcs.git import Git, GitFailed

# `git merge-tree --write-tree`, which merges without a checkout, came with this version.
OLDEST_GIT = (2, 38)

LINK = "120000"
SUBMODULE = "160000"
ABSENT = "000000"

_ANONYMOUS = {
    "GIT_AUTHOR_NAME": "crewpost",
    "GIT_AUTHOR_EMAIL": "crewpost@localhost",
    "GIT_COMMITTER_NAME": "crewpost",
    "GIT_COMMITTER_EMAIL": "crewpost@localhost",
}


class Merge(NamedTuple):
    """A merge that was made in memory. Text files with conflicts hold git's markers."""

    tree: str
    conflicts: list[str]


class FileChange(NamedTuple):
    """How one path differs between two trees."""

    path: str
    old_mode: str
    new_mode: str
    old_object: str
    new_object: str

    @property
    def is_deletion(self) -> bool:
        return self.new_mode == ABSENT

    @property
    def is_addition(self) -> bool:
        return self.old_mode == ABSENT


def has_commit(folder: str) -> bool:
    """Whether the folder is in a git repository that has at least one commit."""
    with suppress(BadInput):
        return Git(folder).run("rev-parse", "--verify", "--quiet", "HEAD").ok
    return False


def refuse_unreadable(folder: str) -> None:
    """Refuses a checkout that git will not open, such as one that belongs to another user."""
    top = top_of(folder)
    if not os.path.isfile(top / ".git") and not os.path.isfile(top / ".git/HEAD"):
        return
    result = Git(folder).run("rev-parse", "--git-dir")
    if not result.ok:
        raise BadInput(
            f"git cannot open the repository in {top}: {result.errors.strip()}",
            "Fix that, or add `--workspace shared` to have the team change this folder itself.",
        )


def top_of(folder: str) -> Path:
    """The top of the checkout that holds the folder, or else the folder itself."""
    path = Path(folder)
    for each in (path, *path.parents):
        if os.path.isfile(each / ".git") or os.path.isfile(each / ".git/HEAD"):
            return each
    return path


def parse_changes(fields: Sequence[str]) -> list[FileChange]:
    """Reads the output of one of git's diff commands that was given `--raw -z`."""
    changes = []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_object, new_object, _ = summary.removeprefix(":").split()
        changes.append(FileChange(path, old_mode, new_mode, old_object, new_object))
    return changes


class Repository:
    """The repository that holds a team's folder."""

    def __init__(self, folder: str) -> None:
        here = Git(folder)
        _refuse_old_git(here("version"))
        questions = "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix"
        found = here.run("rev-parse", "--path-format=absolute", *questions)
        if not found.ok:
            raise BadInput(
                f"A worktree needs a git repository, and {folder} is not in one: "
                f"{found.errors.strip()}.",
                'Run `git init` and commit, or set workspace = "shared".',
            )
        root, git_folder, common_folder, prefix = found.text.split("\n")
        self.root = Path(root)
        self.git_folder = Path(git_folder)
        self.common_folder = Path(common_folder)
        self.prefix = prefix
        """The path from the top of the checkout to the team's folder."""
        has_identity = here.run("var", "GIT_COMMITTER_IDENT").ok
        self.git = Git(root, {} if has_identity else _ANONYMOUS)
        if self.resolve("HEAD") is None:
            raise BadInput(f"The repository of {folder} has no commit yet.", "Make a first commit.")

    def worktree_at(self, folder: str) -> "Repository":
        """The checkout that holds the folder if it is one of this repository, or else this one."""
        if has_commit(folder) and (other := Repository(folder)).common_folder == self.common_folder:
            return other
        return self

    # Branches

    def resolve(self, revision: str) -> str | None:
        """The commit that the revision names, or None if this repository lacks it."""
        commit = f"{revision}^{{commit}}"
        return self.git.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", commit)

    def tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/heads/{branch}")

    def current_branch(self) -> str | None:
        """The branch that the user has checked out, or None for a detached HEAD."""
        ref = self.git.maybe("symbolic-ref", "--quiet", "HEAD")
        return ref.removeprefix("refs/heads/") if ref else None

    def branches(self, pattern: str) -> dict[str, str]:
        """The tip of each branch whose name fits the pattern."""
        form = "--format=%(refname:lstrip=2) %(objectname)"
        lines = self.git("for-each-ref", form, f"refs/heads/{pattern}").splitlines()
        return dict(line.split() for line in lines)

    def checked_out_in(self, branch: str) -> str | None:
        """Where the user has the branch checked out. Such a branch must not move."""
        ref = f"refs/heads/{branch}"
        listed = self.git("worktree", "list", "--porcelain", "-z")
        entry = re.search(rf"worktree ([^\0]+)\0HEAD \w+\0branch {re.escape(ref)}\0", listed)
        if entry:
            return entry[1]
        for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
            # A rebase, or a worktree, may end while it is being looked at.
            with suppress(FileNotFoundError):
                for file in self.common_folder.glob(pattern):
                    if file.read_text().strip() == ref:
                        return "a rebase that is under way"
        return None

    def has_uncommitted_changes(self) -> bool:
        options = "--porcelain", "--untracked-files=normal"
        return bool(self.git.maybe("--no-optional-locks", "status", *options))

    # Commits

    def contains(self, descendant: str, commit: str) -> bool:
        return self.git.run("merge-base", "--is-ancestor", commit, descendant).ok

    def is_on_a_branch(self, commit: str, *, other_than: str = "") -> bool:
        excluded = [f"--exclude={other_than}"] if other_than else []
        return not self.git("rev-list", "-1", commit, "--not", *excluded, "--branches", "--")

    def merge_base(self, one: str, other: str) -> str:
        """The commit at which the two parted, or `one` if they have nothing in common."""
        return self.git.maybe("merge-base", one, other) or one

    def commits_changing(
        self, paths: Sequence[str], tip: str, *, without: str, until: int | None = None
    ) -> list[tuple[str, str]]:
        """Each such commit with its subject, latest first. The history of `without` is left out."""
        options = ["--no-commit-header", "--no-merges", "--format=%H %s", "--max-count=100"]
        if until is not None:
            options.append(f"--min-age={until}")
        literal = [f":(literal){path}" for path in paths[:100]]
        lines = self.git("rev-list", *options, tip, "--not", without, "--", *literal).splitlines()
        return [(line.partition(" ")[0], line.partition(" ")[2]) for line in lines]

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        text = message.replace("\0", "").encode(errors="replace").decode()
        return self.git("commit-tree", "--no-gpg-sign", *options, tree, stdin=text)

    def merge(self, ours: str, theirs: str) -> Merge:
        options = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories"
        result = self.git.run("merge-tree", "-z", *options, ours, theirs)
        if result.status not in (0, 1) or not result.fields:
            raise self.git.failure(result)
        tree, *conflicts = result.fields
        if result.status == 1 and not conflicts:
            # A conflict between renamed folders belongs to no single file.
            conflicts = ["."]
        return Merge(tree, conflicts)

    def has_work_of(self, commit: str, other: str) -> bool:
        """Whether merging `other` would change no file, as after a squash or a rebase of it."""
        tree, conflicts = self.merge(commit, other)
        return not conflicts and tree == self.tree_of(commit)

    def revert(self, onto: str, commit: str) -> Merge:
        """The files of `onto` without the changes that `commit` made."""
        return self._apply(onto, old=commit, new=f"{commit}^")

    def cherry_pick(self, onto: str, commit: str) -> Merge:
        """The files of `onto` with the changes that `commit` made."""
        return self._apply(onto, old=f"{commit}^", new=commit)

    def has_change_of(self, holder: str, commit: str) -> bool:
        """Whether a cherry-pick of `commit` onto `holder` would change no file."""
        tree, conflicts = self.cherry_pick(holder, commit)
        return not conflicts and tree == self.tree_of(holder)

    def _apply(self, onto: str, *, old: str, new: str) -> Merge:
        # Two commits on top of `old` make it the base of the merge, whatever the history is.
        ours = self.commit(self.tree_of(onto), [old], "Ours")
        return self.merge(ours, self.commit(self.tree_of(new), [old], "Theirs"))

    def commits_since(self, old: str, new: str) -> list[str]:
        return self.git("rev-list", new, "--not", old, "--").split()

    def latest_first(self, commits: Sequence[str]) -> list[str]:
        """The commits, each before its ancestors."""
        wanted = set(commits)
        oldest = self.git("merge-base", "--octopus", *commits)
        history = self.git("rev-list", "--topo-order", *commits, "--not", f"{oldest}^@", "--")
        return [commit for commit in history.split() if commit in wanted]

    # Files

    def changes(self, old: str, new: str) -> list[FileChange]:
        options = "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"
        return parse_changes(self.git.fields("diff-tree", *options, old, new))

    def changes_unless_pruned(self, old: str, new: str) -> list[FileChange] | None:
        """None if `git gc` has pruned `old`, which no branch need hold."""
        try:
            return self.changes(old, new)
        except GitFailed:
            if self.git.run("cat-file", "-e", old).ok:
                raise
            return None

    def diff(self, old: str, new: str) -> str:
        options = "--no-ext-diff", "--no-textconv", "--no-color", "--find-renames"
        result = self.git.require(self.git.run("diff-tree", "-p", *options, old, new))
        return result.output.decode(errors="replace")

    def changed_lines(self, old: str, new: str) -> int:
        """The lines that were added or removed. A binary file counts as one."""
        rows = self.git("diff-tree", "-r", "--numstat", "--find-renames", old, new).splitlines()
        counts = [row.split("\t")[:2] for row in rows]
        return sum(1 if added == "-" else int(added) + int(removed) for added, removed in counts)

    def files_in(self, tree: str) -> list[str]:
        return self.git.fields("ls-tree", "-r", "-z", "--name-only", tree)

    def read_file(self, tree: str, path: str) -> str | None:
        return self.git.maybe("cat-file", "blob", f"{tree}:{path}")

    def object_at(self, tree: str, path: str) -> str:
        """The id of the file at this path, or "" if the tree has none."""
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"{tree}:{path}") or ""

    def sizes(self, blobs: Sequence[str]) -> dict[str, int]:
        if not blobs:
            return {}
        lines = self.git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs))
        return dict(zip(blobs, map(int, lines.split()), strict=True))

    def contents(self, blobs: Sequence[str]) -> dict[str, bytes]:
        if not blobs:
            return {}
        result = self.git.run("cat-file", "--batch=%(objectsize)", stdin="\n".join(blobs))
        output = self.git.require(result).output
        contents = {}
        position = 0
        for blob in blobs:
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start])
            contents[blob] = output[start:end]
            position = end + 1
        return contents

    def holds_text(self, tree: str, text: str) -> bool:
        """Whether any file of the tree holds this line of text."""
        # The text goes in on standard input, since it may be a secret.
        options = "--quiet", "--fixed-strings", "--no-textconv", "-f", "-"
        return self.git.run("grep", *options, tree, "--", stdin=text).ok

    def holds_word(self, tree: str, word: str) -> bool:
        options = "--quiet", "--fixed-strings", "--word-regexp", "--no-textconv", "-I"
        return self.git.run("grep", *options, "-e", word, tree, "--").ok


def _refuse_old_git(version: str) -> None:
    numbers = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    if numbers < OLDEST_GIT:
        raise BadInput(
            f"Worktrees need git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later, and this is {version}.",
            'Upgrade git, or set workspace = "shared".',
        )
