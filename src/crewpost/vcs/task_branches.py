"""The branches beside a team's own: one for each task, and those that keep work set aside.

The user may be on any of these branches, or may have committed to one. So no branch moves while it
is checked out, and no commit is left without a branch.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from crewpost.errors import Conflict
from crewpost.vcs.git import GitFailed
from crewpost.vcs.remote import RefUpdate, Remote
from crewpost.vcs.repository import Repository


class TaskBranches:
    """The branches whose names begin with `crewpost/TEAM.`."""

    def __init__(self, repository: Repository, team_branch: str, remote: Remote | None) -> None:
        self._repository = repository
        self._git = repository.git
        self._prefix = f"{team_branch}."
        self._remote = remote

    def all(self) -> dict[str, str]:
        """The tip of each branch, by name."""
        return self._repository.branches(f"{self._prefix}*")

    def name_for_task(self, task_id: str) -> str:
        return self._unused(f"{self._prefix}task-{task_id}")

    def task_of(self, branch: str) -> str | None:
        """The id of the task that a branch is for, also if the branch was set aside."""
        found = re.match(r"task-(\d+)", branch.removeprefix(self._prefix))
        return found[1] if found else None

    def name_for_member(self, member: str) -> str:
        """For work that belongs to no task, such as what a member did for its mail."""
        return _with_time(f"{self._prefix}{member}")

    def set_aside(self, branch: str, commit: str, suffix: str) -> str:
        """Gives a branch of its own to a commit that `branch` will not hold. Returns its name."""
        name = self._unused(f"{branch}.{suffix}")
        self._git("update-ref", f"refs/heads/{name}", commit, "")
        return name

    def put(self, branch: str, commit: str, *, expected: str | None) -> str:
        """Moves a branch to new work. Returns the name of the branch that now holds the work.

        That is a new branch if the user is on this one, or has moved it from `expected`.
        """
        is_checked_out = expected is not None and self._repository.checked_out_in(branch)
        ref = f"refs/heads/{branch}"
        if not is_checked_out and self._git.run("update-ref", ref, commit, expected or "").ok:
            return branch
        branch = _with_time(branch)
        self._git("update-ref", f"refs/heads/{branch}", commit, "")
        return branch

    def put_back(self, task_id: str, branch: str, tip: str, commit: str | None) -> str:
        """Takes a task's branch back to an earlier commit, or none. Returns the branch to use."""
        if self._repository.checked_out_in(branch):
            branch = self.name_for_task(task_id)
            if commit:
                self._git("update-ref", f"refs/heads/{branch}", commit, "")
            return branch
        self.set_aside(branch, tip, "cut-short")
        if commit:
            self._git("update-ref", f"refs/heads/{branch}", commit, tip)
        else:
            self._git("update-ref", "-d", f"refs/heads/{branch}", tip)
        return branch

    def push(self, branch: str, commit: str, confirm_claim: Callable[[], None]) -> None:
        """Lets other hosts have a task's work. `confirm_claim` raises if the task was lost."""
        ref = f"refs/heads/{branch}"
        while self._remote:
            # Confirming after the fetch ensures that a later owner's push is never replaced.
            theirs = self._remote.fetch(ref)
            confirm_claim()
            if theirs and not self._is_known(branch, theirs):
                self.set_aside(branch, theirs, "replaced")
            if self._remote.push([RefUpdate(ref, theirs, commit)]):
                return

    def fetch(self, branch: str) -> str | None:
        """Brings a task's work from the host that had it last. Returns the branch's tip."""
        ours = self._repository.tip(branch)
        theirs = self._remote.fetch(f"refs/heads/{branch}") if self._remote else None
        if theirs is None:
            return ours
        if ours and (self._repository.contains(ours, theirs) or self._was_at(branch, theirs)):
            return ours
        if place := self._repository.checked_out_in(branch):
            raise Conflict(
                f"Another host has added to the branch {branch}, which is checked out in {place}.",
                "Switch to another branch there, or use `git switch --detach`.",
            )
        if ours and not self._repository.contains(theirs, ours):
            self.set_aside(branch, ours, "cut-short")
        self._git("update-ref", f"refs/heads/{branch}", theirs)
        return theirs

    def drop(self, branch: str, *, within: str) -> None:
        """Deletes a branch, unless it holds more than `within` does or the user is on it."""
        ref = f"refs/heads/{branch}"
        if not self._repository.checked_out_in(branch):
            self._drop_here(branch, within)
        if self._remote:
            # The work is merged, so a branch that stays on the remote does no harm.
            with suppress(GitFailed):
                theirs = self._remote.fetch(ref)
                if theirs and self._holds(within, theirs):
                    self._remote.push([RefUpdate(ref, theirs, None)])
                    self._remote.forget(ref)

    def _drop_here(self, branch: str, within: str) -> None:
        ref = f"refs/heads/{branch}"
        # The branch is nearly always at that very commit.
        if self._git.run("update-ref", "-d", ref, within).ok:
            return
        tip = self._repository.tip(branch)
        if tip and self._holds(within, tip):
            self._git.maybe("update-ref", "-d", ref, tip)

    def _holds(self, descendant: str, commit: str) -> bool:
        return descendant == commit or self._repository.contains(descendant, commit)

    def _is_known(self, branch: str, commit: str) -> bool:
        return self._repository.is_on_a_branch(commit) or self._was_at(branch, commit)

    def _was_at(self, branch: str, commit: str) -> bool:
        """If so, what the branch holds now is the later work, as after an amend or a rebase."""
        log = self._git.maybe("rev-list", "--walk-reflogs", f"refs/heads/{branch}", "--")
        return commit in (log or "").split()

    def _unused(self, name: str) -> str:
        # With a remote, another host may have taken the plain name.
        if self._remote or self._repository.tip(name):
            return _with_time(name)
        return name


def _with_time(name: str) -> str:
    return f"{name}-{time.time_ns() // 1_000_000}"
