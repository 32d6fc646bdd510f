"""A team's part of a git repository: its branch, its tasks' branches, and its worktrees."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from crewpost.errors import BadInput, Conflict, StoreError
from crewpost.protocol.jsontext import Record
from crewpost.protocol.task import COMPLETED, Task
from crewpost.system.git import Git
from crewpost.team.remote import Remote
from crewpost.team.worktree import Worktree

_TASK = re.compile(r"\.task-(\d+)")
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
        if (fresh or not self.tip(self.branch)) and (visited := self._visited()):
            raise Conflict(
                f"Your HEAD holds work from {visited}, which has not been merged.",
                "Switch to the branch that the team should start from.",
            )
        head = None if self._remote else self.tip(self.branch) and self.free_head()
        if self._remote:
            yield from self._open_remote(self._remote, fresh=fresh)
        elif head and (fresh or (self.contains(self._start, head) and self._is_persons_own())):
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
        commit = self._free_tip(self.branch)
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
            if theirs:
                self._keep_loose(branch, theirs)
            if self._remote.move(branch, theirs, tip):
                return

    def drop_copies(self, tasks: Iterable[Task]) -> None:
        """Of merged work: those that another host merged, or that the person was on."""
        for branch, commit in self._copies(tasks).items():
            self.drop(branch, within=commit)

    def retrieve(self, branch: str) -> None:
        """Bring a task's work from the host that had it last."""
        theirs = self._remote and self._remote.fetch(branch)
        if theirs and not ((ours := self.tip(branch)) and self.contains(ours, theirs)):
            self._free_tip(branch)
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

    def branch_at(self, task: Task, branch: str, commit: str | None) -> str:
        """The task's branch, put back to that commit if it is further on, or else a copy of it."""
        tip, place = self.git.branch(branch)
        if place:
            branch, tip = self.new_name(f"task-{task.id}"), ""
        elif tip and tip != commit:
            # Not `branch --move`: git passes every renamed branch's log through one unlocked file.
            self.git("branch", self.new_name(f"task-{task.id}.cut-short"), tip)
        if tip != (commit or ""):
            ref = f"refs/heads/{branch}"
            self.git("update-ref", *((ref, commit) if commit else ("-d", ref)), tip)
        return branch

    def drop(self, branch: str, *, within: str) -> None:
        """Unless it holds more than that commit does, or someone is on it."""
        if self.contains(within, f"refs/heads/{branch}"):
            self.git.maybe("branch", "--delete", "--force", branch)
        with suppress(StoreError):  # the work is merged, so a branch too many is no harm
            theirs = self._remote and self._remote.fetch(branch)
            if self._remote and theirs and self.contains(within, theirs):
                self._remote.move(branch, theirs, None)
                self._remote.forget(branch)

    def diff(self, old: str, new: str) -> str:
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old, new, "--")

    def report(self, tasks: Iterable[Task]) -> Record:
        """What there is to take, and what never merged."""
        with suppress(StoreError, Conflict):
            self.free_head()  # with what other hosts have merged
        ahead = self.git.maybe("rev-list", "--count", f"HEAD..refs/heads/{self.branch}")
        copies = self._copies(tasks)
        return {
            "branch": self.branch,
            "commits": int(ahead or 0),
            "unmerged": [branch for branch in self._task_branches() if branch not in copies],
            "worktrees": [worktree.root for worktree in self._worktrees()],
        }

    def tidy(self, tasks: Iterable[Task]) -> None:
        """Remove the worktrees that hold nothing unsaved, and the branches that were taken."""
        for worktree in self._worktrees():
            if worktree.is_saved():
                worktree.remove()
        self.drop_copies(tasks)
        for taker in [self.branch, "HEAD"] if self._is_persons_own() else [self.branch]:
            for branch in self._task_branches():
                self.drop(branch, within=taker)

    def _free_tip(self, branch: str) -> str:
        commit, place = self.git.branch(branch)
        if place:
            raise Conflict(
                f"The branch {branch} is checked out in {place}, so it cannot move.",
                "Switch to another there, or use `git switch --detach`.",
            )
        return commit

    def _visited(self) -> str | None:
        """The task's branch that the person is on, or whose work a detached HEAD holds."""
        if current := self.git.maybe("symbolic-ref", "--quiet", "--short", "HEAD"):
            return current if current.startswith(f"{self.branch}.task-") else None
        teams, tasks = (
            self._names(f"refs/heads/{name}", f"refs/remotes/*/{name}")
            for name in (self.branch, f"{self.branch}.task-*")
        )
        for task in tasks if teams else ():
            shared = self.git.maybe("merge-base", "HEAD", task)
            if shared and not any(self.contains(team, shared) for team in teams):
                return task
        return None

    def _is_persons_own(self) -> bool:
        """Whether HEAD is in the person's own history, and not on a visit to unmerged work."""
        theirs = f"--exclude={self.branch}.*", "--branches", f"--exclude=*/{self.branch}.*"
        loose = self.git("rev-list", "-1", "HEAD", "--not", *theirs, "--remotes", "--tags", "--")
        return not (loose or self._visited())

    def _keep_loose(self, branch: str, commit: str) -> None:
        """Someone else's, on the remote, which is about to be replaced."""
        if not self.git.is_on_a_branch(commit):
            self.git("branch", f"{branch}.replaced-{commit[:8]}", commit)

    def _copies(self, tasks: Iterable[Task]) -> dict[str, str]:
        """The branches whose work has all been merged, each with the commit that held it."""
        merged = {t.id: t.work.commit for t in tasks if t.work and t.status == COMPLETED}
        return {
            branch: commit
            for branch in self._task_branches()
            if (task := _TASK.match(branch, len(self.branch)))
            and (commit := merged.get(task[1]))
            and self.contains(commit, f"refs/heads/{branch}")
        }

    def _task_branches(self) -> list[str]:
        return self._names(f"refs/heads/{self.branch}.*")

    def _names(self, *patterns: str) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", *patterns).splitlines()

    def _worktrees(self) -> list[Worktree]:
        members = sorted(os.listdir(self._home)) if os.path.isdir(self._home) else []
        return [worktree for worktree in map(self.worktree, members) if worktree.attach()]
