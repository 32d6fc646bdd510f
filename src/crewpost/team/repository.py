"""A team's part of a git repository: its branch, its tasks' branches, and its worktrees."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from crewpost.errors import BadInput, Conflict
from crewpost.protocol.jsontext import Record
from crewpost.system.git import Git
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
    def __init__(self, folder: str, team: str, private_folder: str) -> None:
        """`folder` is the team's, anywhere in the person's checkout."""
        found = Git(folder).run("rev-parse", "--show-prefix", "--verify", "--quiet", "HEAD")
        if found.stderr:
            raise BadInput(
                f"A worktree needs a git repository, and {folder} is none: {found.stderr.strip()}.",
                'Run `git init` and commit, or set workspace = "shared".',
            )
        if found.returncode:
            raise BadInput(f"The repository of {folder} has no commit yet.", "Make one first.")
        self.prefix, self._start = found.stdout.removesuffix("\n").rsplit("\n", 1)
        self.git = Git(folder, {} if Git(folder).maybe("var", "GIT_COMMITTER_IDENT") else _NOBODY)
        self.branch = f"crewpost/{team}"
        self._home = f"{private_folder}/worktrees"

    def open(self, *, fresh: bool) -> Iterator[str]:
        """Save what a killed run left, and make the team's branch. Yields notices."""
        for worktree in self._worktrees():
            if branch := worktree.rescue():
                yield f"Unfinished work from {worktree.root} is saved on the branch {branch}."
        head = self.tip(self.branch) and self.free_head()
        if head and (fresh or self.contains(self._start, head)):
            if not self.contains(self._start, head):
                self.git("branch", old := self.new_name("before"), head)
                yield f"The earlier work is on the branch {old}."
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, head)
        elif not head:
            self.git("update-ref", f"refs/heads/{self.branch}", self._start, "")
        yield f"Finished work goes to the branch {self.branch}, now at {self.free_head()[:10]}."
        if self.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
            yield "Your uncommitted changes are not in the members' worktrees."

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
        return commit

    def tip(self, branch: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")

    def contains(self, descendant: str, commit: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", commit, descendant) is not None

    def new_name(self, stem: str) -> str:
        name = f"{self.branch}.{stem}"
        return f"{name}-{int(time.time() * 1000)}" if self.tip(name) else name

    def advance(self, old: str, new: str) -> None:
        self.free_head()  # someone may have checked it out while the check ran
        self.git("update-ref", "-m", "crewpost: merge", f"refs/heads/{self.branch}", new, old)

    def drop(self, branch: str) -> None:
        self.git.maybe("branch", "--delete", "--force", branch)  # not one that someone is on

    def diff(self, old: str, new: str) -> str:
        return self.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old, new, "--")

    def report(self) -> Record:
        """What there is to take, and what never merged."""
        listed = ("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{self.branch}.*")
        ahead = self.git.maybe("rev-list", "--count", f"HEAD..refs/heads/{self.branch}")
        return {
            "branch": self.branch,
            "commits": int(ahead or 0),
            "unmerged": self.git(*listed).splitlines(),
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

    def _worktrees(self) -> list[Worktree]:
        members = sorted(os.listdir(self._home)) if os.path.isdir(self._home) else []
        return [worktree for worktree in map(self.worktree, members) if worktree.attach()]
