"""Turns the files in a workspace into a tree that holds the task's work and nothing else."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crewpost.model import limits, paths
from crewpost.model.plaintext import listed
from crewpost.vcs.git import Git
from crewpost.workspace import caches, folders, private_repository
from crewpost.workspace.preparation import Preparation, fingerprint
from crewpost.workspace.workspace import Workspace

# git would copy a file of any size into the user's repository, where it stays for weeks.
_LARGEST_STORED = 1024 * limits.MIB
_MOST_KEPT_BYTES = 64 * limits.MIB


class Snapshot(NamedTuple):
    """A workspace's files as a tree."""

    tree: str
    objections: list[str]
    """What the member did that no commit can hold. Those files are in the folder of kept files."""
    remarks: list[str]
    """Tells of files that the member may have meant as work, and that the tree lacks."""
    kept: list[str]
    """The ignored files that were moved to the folder of kept files."""
    dropped: list[str]
    """The ignored files for which that folder had no room."""


def take(
    workspace: Workspace, base: str, start: str, named: Sequence[str], kept_folder: Path
) -> Snapshot:
    """`start` is the tree that the member began with, and `named` are the task's paths."""
    return _Collector(workspace, base, start, named, kept_folder).collect()


class _Collector:
    """Sorts the files of one workspace into work, leftovers to keep, and the rest."""

    def __init__(
        self, workspace: Workspace, base: str, start: str, named: Sequence[str], kept_folder: Path
    ) -> None:
        self._workspace = workspace
        self._checkout = workspace.checkout
        self._repository = workspace.project.repository
        self._root = workspace.root
        self._preparation = workspace.preparation or Preparation()
        self._base = base
        self._start = start
        self._named = named
        self._kept_folder = kept_folder
        self._objections: list[str] = []

    def collect(self) -> Snapshot:
        changes = self._checkout.tracked_changes()
        edited = [path for path in changes.edited if not self._is_the_setups(path)]
        deleted = [path for path in changes.deleted if not self._is_the_setups(path)]
        # Deletions come first, since git does not look into a folder that replaced a file.
        self._checkout.stage_deletions(deleted)
        self._take_submodules()
        new = self._new_files()
        left_out = self._left_out(new, touched=[*edited, *deleted, *new])
        work = [*edited, *(path for path in new if path not in left_out)]

        leftovers = []
        for entry in (*sorted(left_out), *self._checkout.ignored_entries()):
            wanted = self._named_files_in(entry)
            work += wanted
            leftovers += [path for path in self._worth_keeping(entry) if path not in wanted]
        self._checkout.stage([path for path in work if self._fits_in_git(path)])
        tree = self._checkout.write_tree()
        kept, dropped = self._keep(leftovers)
        remarks = []
        if unexpected := [path for path in (*kept, *dropped) if path in left_out]:
            remarks.append(f"The commit leaves out these new files: {listed(unexpected)}.")
        return Snapshot(tree, self._objections, remarks, kept, dropped)

    def _is_the_setups(self, path: str) -> bool:
        return self._preparation.explains_change(self._root, path)

    def _new_files(self) -> list[str]:
        while True:
            entries = self._checkout.new_files()
            nested = [entry[:-1] for entry in entries if entry.endswith("/")]
            nested = [path for path in nested if path not in self._preparation.made]
            if not nested:
                return [entry.removesuffix("/") for entry in entries]
            for path in nested:
                self._take_nested_repository(path)

    def _left_out(self, new: list[str], touched: list[str]) -> set[str]:
        """The new files that git would add, but that are no work."""
        not_work = self._preparation.made.keys() | caches.tagged_folders(new)
        left_out = {path for path in new if folders.is_within(path, not_work)}
        if self._start != self._base:
            earlier = self._repository.changes(self._base, self._start)
            touched = touched + [change.path for change in earlier]
        if new and any(map(_is_ignore_file, touched)):
            left_out |= self._checkout.ignored_by(self._ignore_files_of_base(), new)
        return left_out

    def _ignore_files_of_base(self) -> dict[str, bytes]:
        """A scaffolder may replace `.gitignore`, and must not thereby commit the user's secrets."""
        blobs = {}
        for entry in self._repository.git.fields("ls-tree", "-r", "-z", self._base):
            summary, _, path = entry.partition("\t")
            if _is_ignore_file(path):
                blobs[path] = summary.split()[2]
        contents = self._repository.contents(list(blobs.values()))
        return {path: contents[blob] for path, blob in blobs.items()}

    def _named_files_in(self, entry: str) -> list[str]:
        """An ignored file is work only if the task names it, or its ignored folder, outright."""
        patterns = [p for p in self._named if folders.is_within(paths.literal_part(p), [entry])]
        if not patterns:
            return []
        files = self._files_in(entry)
        return [path for path in files if paths.covers(patterns, path)]

    def _worth_keeping(self, entry: str) -> list[str]:
        if caches.has_cache_name(entry) or caches.is_tagged(self._root / entry):
            return []
        if self._preparation.made.get(entry) == fingerprint(self._root / entry):
            return []
        return [path for path in self._files_in(entry) if not caches.has_cache_name(path)]

    def _files_in(self, entry: str) -> list[str]:
        folders.make_accessible(self._root / entry)
        return folders.files_in(self._root, entry)

    def _keep(self, leftovers: list[str]) -> tuple[list[str], list[str]]:
        """Moves what the next reset would delete to the folder of kept files, smallest first."""
        sizes = {path: (self._root / path).lstat().st_size for path in leftovers}
        kept, dropped, room = [], [], _MOST_KEPT_BYTES
        for path in sorted(sizes, key=lambda path: (sizes[path], path)):
            room -= sizes[path]
            if room >= 0:
                self._move_out(path)
                kept.append(path)
            else:
                dropped.append(path)
        return kept, dropped

    def _fits_in_git(self, path: str) -> bool:
        size = (self._root / path).lstat().st_size
        if size <= _LARGEST_STORED or self._checkout.is_in_lfs(path):
            return True
        place = self._move_out(path)
        self._objections.append(f"{path} is over 1 GiB, so it was moved to {place}.")
        return False

    def _take_nested_repository(self, path: str) -> None:
        folder = self._root / path
        config = folder / ".git/config"
        if folders.is_real_folder(folder / ".git") and "[remote " not in folders.text_of(config):
            # A scaffolder such as `cargo new` ran `git init`. The files are the work.
            self._move_out(f"{path}/.git")
            return
        head = private_repository.head_of(folder)
        place = self._move_out(path)
        if head and self._is_declared_as_submodule(path):
            self._checkout.stage_gitlink(path, head)
            folder.mkdir()
            self._objections.append(
                f"{path} is a new submodule, whose commit the user does not have. "
                f"Its folder was moved to {place}."
            )
        else:
            self._objections.append(
                f"{path} is a clone of another repository, so it was moved to {place}. "
                "Clone into a temporary folder instead."
            )

    def _is_declared_as_submodule(self, path: str) -> bool:
        declarations = f"--file={self._root / '.gitmodules'}"
        found = Git("/").maybe("config", declarations, "--get-regexp", r"^submodule\..*\.path$")
        return any(line.endswith(f".path {path}") for line in (found or "").splitlines())

    def _take_submodules(self) -> None:
        for submodule in self._workspace.submodules():
            if not folders.is_real_folder(submodule.folder):
                self._checkout.stage_deletions([submodule.path])
                continue
            head = submodule.head() or submodule.commit
            problem = None
            if head != submodule.commit:
                self._checkout.stage_gitlink(submodule.path, head)
                if not submodule.is_known_to_the_user(head):
                    problem = f"is at the commit {head[:10]}, which the user does not have"
            if changed := submodule.changed_files(self._preparation.made):
                problem = f"has changes that no commit of this project can hold: {listed(changed)}"
            if problem:
                place = self._kept_folder / submodule.path
                shutil.copytree(submodule.folder, place, symlinks=True, dirs_exist_ok=True)
                self._objections.append(
                    f"The submodule {submodule.path} {problem}. Its folder was copied to {place}."
                )

    def _move_out(self, path: str) -> Path:
        place = self._kept_folder / path
        folders.remove(place)
        # Moving needs the right to write to the old place, and to a folder that is moved.
        folders.reopen((self._root / path).parent)
        folders.reopen(self._root / path)
        folders.move(self._root / path, place)
        return place


def _is_ignore_file(path: str) -> bool:
    return os.path.basename(path) == ".gitignore"
