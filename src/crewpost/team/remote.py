"""A team's branches on a git remote, through which hosts share their work."""

import threading

from crewpost.errors import BadInput
from crewpost.system.git import Git


class Remote:
    def __init__(self, git: Git, name: str) -> None:
        if not git.maybe("remote", "get-url", "--", name):
            raise BadInput(f"The repository has no remote {name!r}.", "See `git remote`.")
        self._git = git
        self._name = name
        self._one_at_a_time = threading.Lock()

    def fetch(self, branch: str) -> str | None:
        """Its tip there, with its commits brought here. None if it is not there."""
        mirror = f"refs/crewpost-remote/{branch}"
        options = "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="
        with self._one_at_a_time:
            done = self._git.run(
                "fetch", *options, "--", self._name, f"+refs/heads/{branch}:{mirror}"
            )
            if done.returncode and "couldn't find remote ref" in done.stderr:
                return None
            if done.returncode:
                raise self._git.explain(done)
            return self._git("rev-parse", mirror)

    def move(self, branch: str, old: str | None, new: str | None) -> bool:
        """False if it is no longer at `old`. None stands for a branch that is not there."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{old or ''}"
        with self._one_at_a_time:
            done = self._git.run("push", "--quiet", lease, "--", self._name, f"{new or ''}:{ref}")
        if done.returncode and (now := self.fetch(branch)) == old:
            raise self._git.explain(done)
        return not done.returncode or now == new

    def forget(self, branch: str) -> None:
        self._git.maybe("update-ref", "-d", f"refs/crewpost-remote/{branch}")
