"""The branch `crewpost/TEAM`, which holds a team's finished work."""

import os
import threading

from crewpost.errors import Conflict
from crewpost.vcs.git import GitFailed
from crewpost.vcs.remote import RefUpdate, Remote
from crewpost.vcs.repository import Repository
from crewpost.vcs.task_branches import TaskBranches


class BranchCheckedOut(Conflict):
    """The team's branch cannot move, since that would disturb one of the user's checkouts."""


class TeamBranch:
    """Reads and moves the team's branch. With a remote, the remote's copy counts."""

    def __init__(self, repository: Repository, team: str, remote: str | None = None) -> None:
        self.repository = repository
        self.team = team
        self.name = f"crewpost/{team}"
        self.remote = Remote(repository.git, remote) if remote else None
        self.task_branches = TaskBranches(repository, self.name, self.remote)
        self._git = repository.git
        self._ref = f"refs/heads/{self.name}"
        # Workspaces borrow their objects. This ref keeps those from `git gc`, and keeps the
        # finished work if the user deletes the branch.
        self._pin = f"refs/crewpost/{team}/tip"
        self._fence_ref = f"refs/crewpost-fence/{team}"
        self._fence: RefUpdate | None = None
        self._mirroring = threading.Lock()

    def find_tip(self) -> str | None:
        """The branch's commit, or None if there is no such branch."""
        if self.remote is None:
            return self.repository.tip(self.name)
        with self._mirroring:
            ours = self.repository.tip(self.name)
            theirs = self.remote.fetch(self._ref)
            if theirs and theirs != ours and not self.repository.checked_out_in(self.name):
                self._move_here(ours, theirs, keep_old=True)
            return theirs or ours

    def tip(self) -> str:
        tip = self.find_tip()
        if tip is None:
            raise Conflict(
                f"The branch {self.name} was deleted.", "Run the team again to restore the branch."
            )
        return tip

    def refuse_checked_out(self) -> None:
        if place := self.repository.checked_out_in(self.name):
            raise BranchCheckedOut(
                f"The branch {self.name} is checked out in {place}, so it cannot move.",
                "Switch to another branch there, or use `git switch --detach`.",
            )

    def advance(self, old: str, new: str) -> bool:
        """Moves the branch forward. Returns False if someone else has moved it since `old`."""
        if self.remote:
            return self._advance_remote(self.remote, old, new)
        self.refuse_checked_out()
        try:
            self._move_here(old, new)
        except GitFailed:
            if self.repository.tip(self.name) == old:
                raise
            return False
        return True

    def reset(self, commit: str) -> str | None:
        """Puts the branch at any commit. Returns the branch that keeps what it held, if needed."""
        self.refuse_checked_out()
        self.find_tip()
        kept = self._move_here(self.repository.tip(self.name), commit, keep_old=True)
        if self.remote:
            theirs = self.remote.fetch(self._ref)
            if theirs != commit:
                self.remote.push([RefUpdate(self._ref, theirs, commit)])
        return kept

    def publish(self, commit: str) -> None:
        """Makes sure that the branch exists, here and on the remote, and pins its commit."""
        if self.remote and self.remote.fetch(self._ref) is None:
            # If another host is quicker, its commit is the one that counts.
            self.remote.push([RefUpdate(self._ref, None, commit)])
        if self.find_tip() is None:
            self._move_here(None, commit)
        else:
            self._git("update-ref", self._pin, commit)

    def unpin(self) -> None:
        self._git.maybe("update-ref", "-d", self._pin)

    def take_fence(self, *, shut_out_last_holder: bool) -> None:
        """Makes every later push depend on a second ref, which the queue's next holder changes.

        A host that was paused between its last look at the ledger and its push then fails to push.
        """
        while self.remote:
            current = self.remote.fetch(self._fence_ref)
            self._fence = RefUpdate(self._fence_ref, None, current)
            if not shut_out_last_holder:
                return
            empty_tree = self._git("mktree")
            marker = self.repository.commit(empty_tree, [], os.urandom(16).hex())
            self._fence = RefUpdate(self._fence_ref, current, marker)
            if self.remote.push([self._fence]):
                return

    def _advance_remote(self, remote: Remote, old: str, new: str) -> bool:
        updates = [RefUpdate(self._ref, old, new)]
        if self._fence:
            updates.append(RefUpdate(self._fence_ref, self._fence.new, new))
        moved = remote.push(updates)
        if moved and self._fence:
            self._fence = updates[1]
        self.find_tip()
        return moved

    def _move_here(self, old: str | None, new: str, *, keep_old: bool = False) -> str | None:
        kept = None
        if keep_old and old and self._would_lose(old, new):
            kept = self.task_branches.set_aside(self.name, old, "before")
        move = f"update {self._ref} {new} {old}" if old else f"create {self._ref} {new}"
        pin = f"update {self._pin} {new}"
        self._git("update-ref", "-m", "crewpost: merge", "--stdin", stdin=f"{move}\n{pin}\n")
        return kept

    def _would_lose(self, old: str, new: str) -> bool:
        if self.repository.contains(new, old):
            return False
        return not self.repository.is_on_a_branch(old, other_than=self.name)
