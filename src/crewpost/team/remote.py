"""A team's branches on a git remote, through which hosts share their work."""

import threading
import time
from subprocess import CompletedProcess

from crewpost.errors import BadInput
from crewpost.system.git import Git

_ABSENT = "couldn't find remote ref"
_PAUSES = (1, 4, 10, 15, 0)
_PATIENCE = 600
"""Seconds for a transfer. One that hangs would hold up every host's merges."""


class Remote:
    def __init__(self, git: Git, name: str) -> None:
        if not git.maybe("remote", "get-url", "--", name):
            raise BadInput(f"The repository has no remote {name!r}.", "See `git remote`.")
        self._git = git
        self.name = name
        self._one_at_a_time = threading.Lock()

    def fetch(self, branch: str) -> str | None:
        """Its tip there, with its commits brought here. None if it is not there."""
        mirror = f"refs/crewpost-remote/{branch}"
        options = "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="
        with self._one_at_a_time:
            wanted = f"+refs/heads/{branch}:{mirror}"
            done = self._transfer("fetch", *options, "--", self.name, wanted)
            if done.returncode and _ABSENT in done.stderr:
                return None
            if done.returncode:
                raise self._git.explain(done)
            return self._git("rev-parse", mirror)

    def move(self, branch: str, old: str | None, new: str | None) -> bool:
        """False if it is no longer at `old`. None stands for a branch that is not there."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{old or ''}"
        with self._one_at_a_time:
            words = "push", "--quiet", lease, "--", self.name, f"{new or ''}:{ref}"
            if new:
                self._send_large_files(new)
            done = self._transfer(*words)
        if done.returncode and (now := self.fetch(branch)) == old:
            raise self._git.explain(done)
        return not done.returncode or now == new

    def _transfer(self, *words: str) -> "CompletedProcess[str]":
        """Tried again for half a minute, unless the remote has answered."""
        for pause in _PAUSES:
            done = self._git.run(*words, timeout=_PATIENCE)
            if not done.returncode or _ABSENT in done.stderr or "rejected]" in done.stderr:
                break
            time.sleep(pause)
        return done

    def _send_large_files(self, commit: str) -> None:
        """Git LFS does this in a hook, and we run none."""
        if (
            self._git.maybe("grep", "--quiet", "filter=lfs", commit, "--", ":/*.gitattributes")
            == ""
        ):
            done = self._transfer("lfs", "push", self.name, commit)
            if done.returncode:
                raise self._git.explain(done)

    def forget(self, branch: str) -> None:
        self._git.maybe("update-ref", "-d", f"refs/crewpost-remote/{branch}")
