"""Looks over a task's changes for what must not be merged, and for what a reviewer should see."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crewpost.model import limits, paths
from crewpost.model.plaintext import listed
from crewpost.vcs.repository import ABSENT, LINK, SUBMODULE, FileChange, Repository
from crewpost.workspace import check_settings
from crewpost.workspace.secrets import Secrets

# GitHub warns at this size, and refuses a file of twice as much.
_LARGEST_FILE = 50 * limits.MIB
_FILES_AT_ONCE = 200
_CONFLICT_MARKER = re.compile(rb"^(?:<{7,}|>{7,}) ", re.MULTILINE)
_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|[._-](test|spec)s?\.\w+$"
)
_TEST_CASE = re.compile(
    rb"^\s*(?:(?:async )?def test|func Test|(?:it|test)\s*[(.]|#\[test\]|@Test\b)", re.MULTILINE
)
_SKIP = re.compile(
    rb"\b(?:skip|skipif|skipTest|xfail|Skip|xit|xdescribe)\(|mark\.(?:skip|xfail)\b|\.only\("
    rb"|#\[ignore|@(?:Disabled|Ignore)\b"
)


class Findings(NamedTuple):
    """What an inspection found. Each entry is a sentence."""

    objections: list[str]
    """Why the work cannot be merged as it is."""
    remarks: list[str]
    """What the reviewer and the user should know."""
    is_private: bool
    """The work holds a secret or a very large file, so it must not be pushed anywhere."""


class _Edit(NamedTuple):
    """A changed file with its old and its new content."""

    change: FileChange
    old: bytes
    new: bytes


def inspect(
    repository: Repository,
    base: str,
    changes: Sequence[FileChange],
    *,
    root: Path,
    named: Sequence[str],
    secrets: Secrets,
) -> Findings:
    """`root` is the workspace that holds the changed files, and `named` are the task's paths."""
    sizes = repository.sizes([blob for change in changes for blob in _blobs_of(change)])
    large = [c for c in changes if any(sizes[blob] > _LARGEST_FILE for blob in _blobs_of(c))]
    private = [
        f"{change.path} is over 50 MiB. Remove it, have git ignore it, or track it with Git LFS."
        for change in large
        if sizes.get(change.old_object, 0) <= _LARGEST_FILE
    ]
    objections, conflicted = [], []
    worth_a_look: dict[str, list[str]] = {}
    for edit in _edits(repository, [change for change in changes if change not in large]):
        path = edit.change.path
        if len(_CONFLICT_MARKER.findall(edit.new)) > len(_CONFLICT_MARKER.findall(edit.old)):
            conflicted.append(path)
        if edit.change.new_mode == LINK and _leads_out(root, path, os.fsdecode(edit.new)):
            objections.append(f"{path} is a link to a place outside the project. Remove the link.")
        for value, source in secrets.sources.items():
            # A value that the project already holds is an example, and no secret.
            if os.fsencode(value) in edit.new and not repository.holds_text(base, value):
                private.append(f"{path} holds {source}. Remove the secret.")
        for what in _ways_of_weakening_the_check(edit):
            worth_a_look.setdefault(what, []).append(path)
    if conflicted:
        objections.insert(0, f"There are still conflicts in {listed(conflicted)}.")

    remarks = [f"It {what} {listed(files)}." for what, files in worth_a_look.items()]
    outside = [change.path for change in changes if named and not paths.covers(named, change.path)]
    if outside:
        remarks.append(f"It changes files outside the task's paths: {listed(outside)}.")
    return Findings(list(dict.fromkeys(objections + private)), remarks, bool(private))


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def _blobs_of(change: FileChange) -> list[str]:
    sides = (change.old_mode, change.old_object), (change.new_mode, change.new_object)
    return [blob for mode, blob in sides if mode not in (ABSENT, SUBMODULE)]


def _edits(repository: Repository, changes: Sequence[FileChange]) -> Iterator[_Edit]:
    for start in range(0, len(changes), _FILES_AT_ONCE):
        batch = changes[start : start + _FILES_AT_ONCE]
        contents = repository.contents([blob for change in batch for blob in _blobs_of(change)])
        for change in batch:
            old, new = contents.get(change.old_object, b""), contents.get(change.new_object, b"")
            yield _Edit(change, old, new)


def _leads_out(root: Path, path: str, target: str) -> bool:
    written = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    if posixpath.isabs(written) or written.split("/")[0] == "..":
        return True
    # The target may itself pass through a link.
    return not Path(os.path.realpath(root / path)).is_relative_to(os.path.realpath(root))


def _ways_of_weakening_the_check(edit: _Edit) -> Iterator[str]:
    if is_test_file(edit.change.path):
        has_fewer = len(_TEST_CASE.findall(edit.new)) < len(_TEST_CASE.findall(edit.old))
        if has_fewer or edit.change.is_deletion:
            yield "removes tests from"
        if len(_SKIP.findall(edit.new)) > len(_SKIP.findall(edit.old)):
            yield "skips tests in"
    if check_settings.have_changed(edit.change.path, edit.old, edit.new):
        yield "changes the settings of a test runner or linter in"
