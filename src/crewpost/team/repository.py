"""A team's branch in the person's repository: where it starts, how it moves, and what is left."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress

from crewpost.errors import BadInput, Conflict, StoreError
from crewpost.model.jsontext import Record
from crewpost.model.task import Task
from crewpost.system.git import Git
from crewpost.team import holder
from crewpost.team.remote import Remote
from crewpost.team.sidebranches import EARLIER, SideBranches
from crewpost.team.worktree import Worktree

_NOBODY = {
    f"GIT_{who}_{field}": value
    for who in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "crewpost"), ("EMAIL", "crewpost@localhost"))
}


def is_usable(folder: str) -> bool:
    with suppress(BadInput):
        return bool(Git(folder).maybe("rev-parse", "--verify", "--quiet", "HEAD"))
    return False


class Repository:
    def __init__(
        self, folder: str, team: str, private_folder: str, remote: str | None = None
    ) -> None:
        """`folder` is the team's, anywhere in the person's checkout."""
        found = Git(folder).run("rev-parse", "--show-prefix", "--verify", "--quiet", "HEAD")
        if found.returncode > 1:
            raise BadInput(
                f"A worktree needs a git repository, and {folder} is none: {found.stderr.strip()}.",
                'Run `git init` and commit, or set workspace = "shared".',
            )
        if found.returncode:
            raise BadInput(f"The repository of {folder} has no commit yet.", "Make one first.")
        self.prefix, self._start = found.stdout.removesuffix("\n").rsplit("\n", 1)
        self.git = Git(folder, {} if Git(folder).maybe("var", "GIT_COMMITTER_IDENT") else _NOBODY)
        self.branch = f"crewpost/{team}"
        self._remote = Remote(self.git, remote) if remote else None
        self.sides = SideBranches(self.git, self.branch, self._remote)
        self._mirroring = threading.Lock()
        self._home = f"{private_folder}/{holder.WORKTREES}"
        self._holder = holder.Holder(private_folder)

    def open(self, *, fresh: bool) -> Iterator[str]:
        """Save what a killed run left, and make the team's branch. Yields notices."""
        self._holder.free(self.git, self.branch)
        for worktree in self._worktrees():
            if branch := worktree.rescue():
                yield f"Unfinished work from {worktree.root} is saved on the branch {branch}."
        head = self.git.movable_tip(self.branch)
        if (fresh or not head) and (visited := self.sides.visited()):
            raise Conflict(
                f"Your HEAD holds work from {visited}, which has not been merged.",
                "Switch to the branch that the team should start from.",
            )
        if fresh and (unmerged := self.sides.shared_with_head()):
            yield f"Tasks start from your HEAD, which has unchecked work from {unmerged}."
        if self._remote:
            yield from self._open_remote(self._remote, head or None, fresh=fresh)
        elif fresh or not head:
            if head and not self.git.contains(self._start, head):
                yield self._keep_earlier(head)
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, head)
        else:
            yield from self._move_up(head)
        yield f"Finished work goes to the branch {self.branch}, now at {self.free_head()[:10]}."
        if self.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"):
            yield "Your uncommitted changes are not in the members' worktrees."

    def holding_branch(self) -> AbstractContextManager[None]:
        return self._holder.holding(self.git, self.branch)

    def _open_remote(self, remote: Remote, ours: str | None, *, fresh: bool) -> Iterator[str]:
        """Other hosts may be at work, so only a fresh start moves the branch."""
        theirs = remote.fetch(self.branch)
        head = self._start if fresh else theirs or ours or self._start
        for earlier in {ours, theirs} - {None}:
            if earlier and not (
                self.git.contains(head, earlier) or self.git.contains(self._start, earlier)
            ):
                yield self._keep_earlier(earlier)
        if head != theirs:
            remote.move(self.branch, theirs, head)
        if not ours:
            self.git("update-ref", f"refs/heads/{self.branch}", head, "")
        yield from self._move_up(self.free_head())

    def _move_up(self, head: str) -> Iterator[str]:
        """Follow a HEAD that has taken the team's work and gone on, or say why not."""
        is_ahead = head != self._start and self.git.contains(self._start, head)
        if not (is_ahead and self._is_persons_own()):
            return
        if unmerged := self.sides.shared_with_head():
            reason = f"that has unmerged work from {unmerged}"
        elif self._remote:
            reason = "other hosts may be at work"
        else:
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, head)
            return
        # Tasks may have merged by the time that this is typed, and it must not drop them.
        place, branch = self._remote.name if self._remote else ".", self.branch
        yield (
            f"{branch} is not moved up to your HEAD, since {reason}. "
            "To have the next run start from there: "
            f"git pull --no-rebase {place} {branch} && git push {place} HEAD:{branch}"
        )

    def _keep_earlier(self, commit: str) -> str:
        branch = self.sides.set_aside(self.branch, commit, EARLIER)
        return f"The earlier work is on the branch {branch}."

    def worktree(self, member: str) -> Worktree:
        return Worktree(self.git, f"{self._home}/{member}", self.sides)

    def free_head(self) -> str:
        """The team's branch, which must be free to move."""
        with self._mirroring:
            theirs = self._remote and self._remote.fetch(self.branch)
            ours = self.git.movable_tip(self.branch, but=holder.is_one)
            if not ours:
                raise Conflict(f"The branch {self.branch} was deleted.", "Run the team again.")
            if not theirs or theirs == ours:
                return ours
            is_elsewhere = self.git.is_on_a_branch(ours, f"--exclude={self.branch}")
            if not (is_elsewhere or self.git.contains(theirs, ours)):
                self.sides.set_aside(self.branch, ours, EARLIER)
            self.git("update-ref", f"refs/heads/{self.branch}", theirs, ours)
            return theirs

    def advance(self, old: str, new: str) -> bool:
        """False if another host has moved the branch meanwhile."""
        if self._remote:
            moved = self._remote.move(self.branch, old, new)
            self.free_head()
            return moved
        self.free_head()  # someone may have checked it out while the check ran
        self.git("update-ref", "-m", "crewpost: merge", f"refs/heads/{self.branch}", new, old)
        return True

    def diff(self, old: str, new: str) -> str:
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old, new, "--")

    def report(self, tasks: Iterable[Task]) -> Record:
        """What there is to take, and what never merged."""
        with suppress(StoreError, Conflict):
            self.free_head()  # with what other hosts have merged
        ahead = self.git.maybe("rev-list", "--count", f"HEAD..refs/heads/{self.branch}")
        return {
            "branch": self.branch,
            "commits": int(ahead or 0),
            "unmerged": self.sides.unmerged(tasks),
            "worktrees": [worktree.root for worktree in self._worktrees()],
        }

    def tidy(self, tasks: Iterable[Task]) -> None:
        """Remove the worktrees that hold nothing unsaved, and the branches that were taken."""
        self._holder.free(self.git, self.branch)
        for worktree in self._worktrees():
            if worktree.is_saved():
                worktree.remove()
        self.sides.drop_merged(tasks)
        for taker in [self.branch, "HEAD"] if self._is_persons_own() else [self.branch]:
            self.sides.drop_all(within=taker)

    def _is_persons_own(self) -> bool:
        """Whether HEAD is in the person's own history, and not on a visit to unmerged work."""
        theirs = f"--exclude={self.branch}.*", "--branches", f"--exclude=*/{self.branch}.*"
        loose = self.git("rev-list", "-1", "HEAD", "--not", *theirs, "--remotes", "--tags", "--")
        return not (loose or self.sides.visited())

    def _worktrees(self) -> list[Worktree]:
        members = sorted(os.listdir(self._home)) if os.path.isdir(self._home) else []
        return [worktree for worktree in map(self.worktree, members) if worktree.attach()]
