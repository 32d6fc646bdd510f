"""A team's part of a git repository: its branch, its tasks' branches, and its worktrees."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from crewpost.errors import BadInput, Conflict, StoreError
from crewpost.protocol.jsontext import Record
from crewpost.protocol.work import Work
from crewpost.system.git import Git
from crewpost.team.remote import Remote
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
        self._mirroring = threading.Lock()
        self._home = f"{private_folder}/worktrees"

    def open(self, *, fresh: bool) -> Iterator[str]:
        """Save what a killed run left, and make the team's branch. Yields notices."""
        for worktree in self._worktrees():
            if branch := worktree.rescue():
                yield f"Unfinished work from {worktree.root} is saved on the branch {branch}."
        head = None if self._remote else self.tip(self.branch) and self.free_head()
        if self._remote:
            yield from self._open_remote(self._remote, fresh=fresh)
        elif head and (fresh or self.contains(self._start, head)):
            if not self.contains(self._start, head):
                self.git("branch", old := self.new_name("before"), head)
                yield f"The earlier work is on the branch {old}."
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, head)
        elif not head:
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, "")
        yield f"Finished work goes to the branch {self.branch}, now at {self.free_head()[:10]}."
        if self.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"):
            yield "Your uncommitted changes are not in the members' worktrees."

    def _open_remote(self, remote: Remote, *, fresh: bool) -> Iterator[str]:
        """Other hosts may be at work, so only a fresh start moves the branch."""
        ours, theirs = self.tip(self.branch), remote.fetch(self.branch)
        if theirs is None:
            remote.move(self.branch, None, self._start if fresh else ours or self._start)
        elif fresh:
            remote.move(self.branch, theirs, self._start)
        head = remote.fetch(self.branch) or self._start
        for earlier in {ours, theirs} - {None}:
            if earlier and not (
                self.contains(head, earlier) or self.contains(self._start, earlier)
            ):
                self.git("branch", old := self.new_name("before"), earlier)
                yield f"The earlier work is on the branch {old}."
        if not ours:
            self.git("update-ref", f"refs/heads/{self.branch}", head, "")

    def worktree(self, member: str) -> Worktree:
        return Worktree(self.git, f"{self._home}/{member}", f"{self.branch}.{member}")

    def free_head(self) -> str:
        """The team's branch, which must be free to move."""
        form = "--format=%(objectname) %(worktreepath)"
        commit, _, place = self.git("for-each-ref", form, f"refs/heads/{self.branch}").partition(
            " "
        )
        if place:
            raise Conflict(
                f"The branch {self.branch} is checked out in {place}, so it cannot move.",
                "Switch to another there, or use `git switch --detach`.",
            )
        if not commit:
            raise Conflict(f"The branch {self.branch} was deleted.", "Run the team again.")
        with self._mirroring:
            if self._remote and (theirs := self._remote.fetch(self.branch)):
                self.git("update-ref", f"refs/heads/{self.branch}", commit := theirs)
        return commit

    def share(self, branch: str, confirm: Callable[[], None]) -> None:
        """Let other hosts have a task's work. `confirm` raises if the task is no longer ours."""
        while self._remote and (tip := self.tip(branch)):
            # In this order, what a later owner has pushed is never replaced.
            theirs = self._remote.fetch(branch)
            confirm()
            if self._remote.move(branch, theirs, tip):
                return

    def drop_copies(self, merged: Iterable[Work]) -> None:
        """This host's branches for work that another host has merged."""
        ours = self._task_branches() if self._remote else []
        for work in (work for work in merged if work.branch in ours):
            if work.commit and self.contains(work.commit, work.branch):
                self.drop(work.branch)

    def retrieve(self, branch: str) -> None:
        """Bring a task's work from the host that had it last."""
        theirs = self._remote and self._remote.fetch(branch)
        if theirs and not ((ours := self.tip(branch)) and self.contains(ours, theirs)):
            if ours and not self.contains(theirs, ours):
                self.git("branch", f"{branch}.cut-short-{ours[:8]}", ours)
            self.git("update-ref", f"refs/heads/{branch}", theirs)

    def tip(self, branch: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")

    def contains(self, descendant: str, commit: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", commit, descendant) is not None

    def new_name(self, stem: str) -> str:
        name = f"{self.branch}.{stem}"
        return f"{name}-{int(time.time() * 1000)}" if self._remote or self.tip(name) else name

    def advance(self, old: str, new: str) -> bool:
        """False if another host has moved the branch meanwhile."""
        if self._remote:
            moved = self._remote.move(self.branch, old, new)
            self.free_head()
            return moved
        self.free_head()  # someone may have checked it out while the check ran
        self.git("update-ref", "-m", "crewpost: merge", f"refs/heads/{self.branch}", new, old)
        return True

    def set_aside(self, branch: str, stem: str, back_to: str | None) -> None:
        """Keep the branch's work under another name, and put it back to a commit or delete it."""
        # Not `branch --move`: git passes every renamed branch's log through one unlocked file.
        self.git("branch", "--no-track", self.new_name(stem), ref := f"refs/heads/{branch}")
        self.git("update-ref", *((ref, back_to) if back_to else ("-d", ref)))

    def checked_out_in(self, branch: str) -> str:
        return self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")

    def drop(self, branch: str) -> None:
        self.git.maybe("branch", "--delete", "--force", branch)  # not one that someone is on
        with suppress(StoreError):  # the work is merged, so a branch too many is no harm
            if self._remote and (theirs := self._remote.fetch(branch)):
                self._remote.move(branch, theirs, None)
                self._remote.forget(branch)

    def diff(self, old: str, new: str) -> str:
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old, new, "--")

    def report(self) -> Record:
        """What there is to take, and what never merged."""
        with suppress(StoreError, Conflict):
            self.free_head()  # with what other hosts have merged
        ahead = self.git.maybe("rev-list", "--count", f"HEAD..refs/heads/{self.branch}")
        return {
            "branch": self.branch,
            "commits": int(ahead or 0),
            "unmerged": self._task_branches(),
            "worktrees": [worktree.root for worktree in self._worktrees()],
        }

    def tidy(self) -> None:
        """Remove the worktrees that hold nothing unsaved, and the branches that were taken."""
        for worktree in self._worktrees():
            if worktree.is_saved():
                worktree.remove()
        for branch in self.report()["unmerged"]:
            if self.contains("HEAD", branch) or self.contains(self.branch, branch):
                self.drop(branch)

    def _task_branches(self) -> list[str]:
        form = "--format=%(refname:lstrip=2)"
        return self.git("for-each-ref", form, f"refs/heads/{self.branch}.*").splitlines()

    def _worktrees(self) -> list[Worktree]:
        members = sorted(os.listdir(self._home)) if os.path.isdir(self._home) else []
        return [worktree for worktree in map(self.worktree, members) if worktree.attach()]
