"""Work that a member has left only in its private repository, as in a stash that it never popped.

That repository is replaced after the attempt, and a snapshot sees only the files.
"""

import re
from collections.abc import Collection
from pathlib import Path

from crewpost.vcs.git import Git
from crewpost.workspace import folders, private_repository

_COMMIT = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_COMMITS_IN = {
    "logs/refs/stash": re.compile(rf"^{_COMMIT} ({_COMMIT}) ", re.MULTILINE),
    "packed-refs": re.compile(rf"^({_COMMIT}) refs/heads/", re.MULTILINE),
    # HEAD starts out detached, so a switch to any branch leaves the member's commits behind.
    "logs/HEAD": re.compile(rf"\tcheckout: moving from ({_COMMIT}) to "),
}


def as_patch(users: Git, root: Path, given: Collection[str]) -> bytes:
    """The member's commits and stashes that neither its HEAD nor the `given` commits hold."""
    commits = _commits_named_in(root / ".git") - set(given)
    if not commits:
        return b""
    head = private_repository.head_of(root)
    reached = [f"^{commit}" for commit in (*given, head) if commit]
    git = Git(users.folder, {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(root / ".git/objects")})
    options = ["--patch", "--binary", "--diff-merges=first-parent", "--no-color", "--no-ext-diff"]
    options += ["--no-textconv", "--ignore-missing", "--root", "--reverse", "--stdin"]
    return git.run("log", *options, stdin="\n".join([*commits, *reached]) + "\n").output


def _commits_named_in(git_folder: Path) -> set[str]:
    """The files are read here, since git would also obey the member's settings."""
    commits = set()
    for name, pattern in _COMMITS_IN.items():
        commits.update(pattern.findall(folders.text_of(git_folder / name)))
    for ref in folders.walk(git_folder / "refs/heads"):
        commits.update(re.findall(_COMMIT, folders.text_of(ref)))
    return commits
