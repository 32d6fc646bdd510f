"""The empty worktree in which a run holds the team's branch, so that git keeps others off it."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from crewpost.system.git import Git

_NAME = "held-for-a-crewpost-run"
"""git shows this folder's name to whoever it keeps off the team's branch."""
WORKTREES = "worktrees"


class Holder:
    def __init__(self, private_folder: str) -> None:
        self._folder = f"{private_folder}/{_NAME}"
        self._worktrees = f"{private_folder}/{WORKTREES}"

    @contextmanager
    def holding(self, git: Git, branch: str) -> Iterator[None]:
        git("worktree", "add", "--no-checkout", "-ff", "--quiet", self._folder, branch)
        try:
            yield
        finally:
            self.free(git, branch)

    def free(self, git: Git, branch: str) -> None:
        """Also from a holder that is half there, or in another state folder."""
        self.remove()
        for place in filter(is_one, git.checkouts(branch)):
            self._remove(place)
            git.maybe("worktree", "remove", "-ff", place)

    def remove(self) -> None:
        """From whichever repository it belongs to."""
        self._remove(self._folder)

    def _remove(self, place: str) -> None:
        if os.path.isfile(f"{place}/.git"):  # or git would look for a repository further up
            if os.listdir(place) != [".git"]:
                self._keep(place)
                return
            Git(place).maybe("worktree", "remove", "-ff", place)
        shutil.rmtree(place, ignore_errors=True)

    def _keep(self, place: str) -> None:
        """Someone has worked there. Among the members' worktrees it is saved as theirs are."""
        Git(place).maybe("update-ref", "--no-deref", "HEAD", "HEAD")
        Git(place).maybe("reset", "--quiet")  # it may have no index yet
        os.makedirs(self._worktrees, exist_ok=True)
        os.rename(place, kept := f"{self._worktrees}/visitor-{time.time_ns()}")
        Git(kept).maybe("worktree", "repair")


def is_one(place: str) -> bool:
    return os.path.basename(place) == _NAME
