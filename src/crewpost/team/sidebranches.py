"""The branches beside a team's own: each task's, and work that was set aside.

The person may be on any of them, or have added to it, so none moves under a checkout and no
commit is left without a branch.
"""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from crewpost.errors import StoreError
from crewpost.model.task import COMPLETED, Task
from crewpost.system.git import Git
from crewpost.team.remote import Remote

EARLIER = "before"
_TASK = re.compile(r"\.task-(\d+)")
# In a branch's log: a move that made no commit, so one that may lead to the person's own.
_MERE_MOVE = re.compile(r"(\w+) (branch: Reset to |reset: moving to |.* onto \1$)")


class SideBranches:
    def __init__(self, git: Git, team_branch: str, remote: Remote | None) -> None:
        self._git = git
        self._team_branch = team_branch
        self._remote = remote

    def name_for(self, task: Task) -> str:
        return self._unused(f"{self._team_branch}.task-{task.id}")

    def set_aside(self, branch: str, commit: str, why: str) -> str:
        """Give a name of its own to a commit that the branch is about to lose."""
        # Not `branch --move`: git passes every renamed branch's log through one unlocked file.
        self._git("branch", name := self._unused(f"{branch}.{why}"), commit)
        return name

    def keep_for(self, member: str, commit: str) -> str:
        """Work that belongs to no task, such as what a member did for its mail."""
        self._git("branch", name := _stamped(f"{self._team_branch}.{member}"), commit)
        return name

    def put_on(self, branch: str, commit: str, began_at: str) -> str:
        """An attempt's work. It gets a new branch if the person is on that one or has moved it."""
        tip, places = self._git.branch(branch)
        if tip == commit:
            return branch
        if places or tip not in ("", began_at):
            branch, tip = _stamped(branch), ""
        elif tip and not self._git.contains(commit, tip):  # the member has rewritten its history
            self.set_aside(branch, tip, "replaced")
        self._git("update-ref", f"refs/heads/{branch}", commit, tip)
        return branch

    def put_back(self, task: Task, branch: str, commit: str | None) -> str:
        """The task's branch at that commit, or a new one there if someone is on it."""
        tip, places = self._git.branch(branch)
        if places:
            branch, tip = self.name_for(task), ""
        elif tip and tip != commit:
            self.set_aside(branch, tip, "cut-short")
        if tip != (commit or ""):
            ref = f"refs/heads/{branch}"
            self._git("update-ref", *((ref, commit) if commit else ("-d", ref)), tip)
        return branch

    def share(self, branch: str, confirm: Callable[[], None]) -> None:
        """Let other hosts have a task's work. `confirm` raises if the task is no longer ours."""
        while self._remote and (tip := self._git.tip(branch)):
            # In this order, what a later owner has pushed is never replaced.
            theirs = self._remote.fetch(branch)
            confirm()
            if theirs and not (self._git.is_on_a_branch(theirs) or self._was_at(branch, theirs)):
                self.set_aside(branch, theirs, "replaced")
            if self._remote.move(branch, theirs, tip):
                return

    def retrieve(self, branch: str) -> None:
        """Bring a task's work from the host that had it last."""
        git, theirs = self._git, self._remote and self._remote.fetch(branch)
        if not theirs:
            return
        ours = git.tip(branch)
        if ours and (git.contains(ours, theirs) or self._was_at(branch, theirs)):
            return
        git.movable_tip(branch)
        if ours and not git.contains(theirs, ours):
            self.set_aside(branch, ours, "cut-short")
        git("update-ref", f"refs/heads/{branch}", theirs)

    def drop(self, branch: str, *, within: str) -> None:
        """Unless it holds more than that commit does, or someone is on it."""
        if self._git.contains(within, f"refs/heads/{branch}"):
            self._git.maybe("branch", "--delete", "--force", branch)
        with suppress(StoreError):  # the work is merged, so a branch too many is no harm
            theirs = self._remote and self._remote.fetch(branch)
            if self._remote and theirs and self._git.contains(within, theirs):
                self._remote.move(branch, theirs, None)
                self._remote.forget(branch)

    def drop_all(self, *, within: str) -> None:
        for branch in self._all():
            self.drop(branch, within=within)

    def drop_merged(self, tasks: Iterable[Task]) -> None:
        """Those that another host merged, or that the person was on at the time."""
        for branch, commit in self._merged(tasks).items():
            self.drop(branch, within=commit)

    def unmerged(self, tasks: Iterable[Task]) -> list[str]:
        merged = self._merged(tasks)
        return [branch for branch in self._all() if branch not in merged]

    def visited(self) -> str | None:
        """The branch of unmerged work that the person is on, or whose work a detached HEAD has."""
        if current := self._git.maybe("symbolic-ref", "--quiet", "--short", "HEAD"):
            is_ours = current.startswith(f"{self._team_branch}.")
            return current if is_ours and current not in self._checked() else None
        return self.shared_with_head()

    def shared_with_head(self) -> str | None:
        """A branch of unmerged work, some of which HEAD has too."""
        trusted = self._checked() or [f"--exclude={self._team_branch}.*", "--branches"]

        def unchecked(*start: str) -> dict[str, str]:
            """Each commit with what a rebase keeps of it: when it was written, and its subject."""
            form = "--no-commit-header", "--format=%H %at %s"
            listed = self._git("rev-list", *form, *start, "--not", *trusted, "--")
            return dict(re.findall(r"^(\w+) (.*)", listed, re.MULTILINE))

        in_head = set(unchecked("HEAD").values())
        for branch in self._everywhere(".*") if in_head else ():
            # Not all that it holds now: the person may have rebased it onto commits of their own.
            tips = [e.split()[0] for e in self._log(branch) if not _MERE_MOVE.match(e)] or [branch]
            work = {*tips, *unchecked("--first-parent", tips[-1])}
            if in_head & {mark for commit, mark in unchecked(*tips).items() if commit in work}:
                return branch
        return None

    def _checked(self) -> list[str]:
        """The team's branch, as it is and as it was before each fresh start."""
        return self._everywhere("", f".{EARLIER}", f".{EARLIER}-[0-9]*")

    def _everywhere(self, *endings: str) -> list[str]:
        places = "refs/heads", "refs/remotes/*"
        return self._git.names(*(f"{p}/{self._team_branch}{e}" for p in places for e in endings))

    def _merged(self, tasks: Iterable[Task]) -> dict[str, str]:
        """The branches whose work has all been merged, each with the commit that held it."""
        merged = {t.id: t.work.commit for t in tasks if t.work and t.status == COMPLETED}
        return {
            branch: commit
            for branch in self._all()
            if (task := _TASK.match(branch, len(self._team_branch)))
            and (commit := merged.get(task[1]))
            and self._git.contains(commit, f"refs/heads/{branch}")
        }

    def _was_at(self, branch: str, commit: str) -> bool:
        """Then what it holds now is the later work, as after an amend or a rebase."""
        return any(entry.startswith(commit) for entry in self._log(branch))

    def _log(self, branch: str) -> list[str]:
        """Each commit that it has been at, latest first, and how it got there."""
        form = "--no-show-signature", "--format=%H %gs"
        listed = self._git.maybe("log", "--walk-reflogs", *form, branch, "--")
        return listed.split("\n") if listed else []

    def _all(self) -> list[str]:
        return self._git.names(f"refs/heads/{self._team_branch}.*")

    def _unused(self, name: str) -> str:
        """With a remote, another host may have taken the plain name."""
        return _stamped(name) if self._remote or self._git.tip(name) else name


def _stamped(name: str) -> str:
    return f"{name}-{int(time.time() * 1000)}"
