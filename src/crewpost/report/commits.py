"""Asks git what changed between commits. Any number of ranges costs one call of git."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from crewpost.vcs.git import Git

_COMPARING = "-r", "--find-renames", "--ignore-submodules=none", "--no-ext-diff", "--no-textconv"
# No line of a text diff is a bare commit id.
_START_OF_PATCH = re.compile(rb"^[0-9a-f]{40,64}\n", re.MULTILINE)


class CommitRange(NamedTuple):
    """The change from one commit to another."""

    old: str
    new: str


class FileStat(Struct, frozen=True):
    """How many lines of a file changed. A binary file has no counts."""

    path: str
    added: int | None
    removed: int | None


def made_by(commit: str) -> CommitRange:
    return CommitRange(f"{commit}^", commit)


def resolve(git: Git, ranges: Mapping[str, CommitRange]) -> dict[str, CommitRange]:
    """The ranges with full ids, as the other functions need them.

    A range is left out if the repository lacks its commits, as it may after `git gc`.
    """
    ends = list({end for change in ranges.values() for end in change})
    asked = "".join(f"{end}\n" for end in ends)
    answers = git("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    ids = {end: found for end, found in zip(ends, answers, strict=True) if " " not in found}
    return {
        name: CommitRange(ids[old], ids[new])
        for name, (old, new) in ranges.items()
        if old in ids and new in ids
    }


def file_stats(git: Git, ranges: Collection[CommitRange]) -> dict[CommitRange, list[FileStat]]:
    fields = iter(os.fsdecode(_compare(git, ranges, "--numstat", "-z")).split("\0")[:-1])
    stats: list[list[FileStat]] = []
    for field in fields:
        if "\t" not in field:
            stats.append([])
            continue
        added, removed, path = field.split("\t", 2)
        if not path:
            # A renamed file's old path and new path follow as fields of their own.
            _, path = next(fields), next(fields)
        counts = (None, None) if added == "-" else (int(added), int(removed))
        stats[-1].append(FileStat(os.fsencode(path).decode(errors="replace"), *counts))
    return dict(zip(ranges, stats, strict=True))


def patches(git: Git, ranges: Collection[CommitRange]) -> dict[CommitRange, bytes]:
    """The unified diff of each range, without the contents of binary files."""
    _, *found = _START_OF_PATCH.split(_compare(git, ranges, "--patch"))
    return dict(zip(ranges, found, strict=True))


def patch(git: Git, change: CommitRange, *, binary: bool = False) -> bytes:
    """With `binary`, the diff holds the contents of binary files, as `git apply` needs them."""
    options = ["--binary"] if binary else []
    return git.require(git.run("diff-tree", *_COMPARING, "--patch", *options, *change)).output


def _compare(git: Git, ranges: Collection[CommitRange], *options: str) -> bytes:
    """git starts its answer for each range with the id of the range's new commit."""
    # A further commit on a line takes the place of the first commit's parents.
    asked = "".join(f"{new} {old}\n" for old, new in ranges)
    arguments = "diff-tree", "--stdin", "--always", *_COMPARING, *options
    return git.require(git.run(*arguments, stdin=asked)).output
