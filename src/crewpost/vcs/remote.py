"""A team's branches on a git remote, through which hosts share their work."""

import re
import threading
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.vcs.git import Git, GitResult

_NO_SUCH_REF = "couldn't find remote ref"
_RETRY_PAUSES = (1, 4, 10, 15)
# A transfer that hangs would hold up the merges of every host.
_TRANSFER_SECONDS = 600
_SECONDS_WHILE_STOPPING = 20
_SERVER_ERROR = re.compile(r"(returned error:|HTTP) (5\d\d|429)")


class RefUpdate(NamedTuple):
    """A ref's move from one commit to another. None stands for a ref that does not exist."""

    ref: str
    old: str | None
    new: str | None


class Remote:
    """One remote of the user's repository."""

    def __init__(self, git: Git, name: str) -> None:
        if not git.maybe("remote", "get-url", "--", name):
            raise BadInput(f"The repository has no remote {name!r}.", "See `git remote`.")
        self.name = name
        self._git = git
        self._one_at_a_time = threading.Lock()
        self._closing = threading.Event()
        self._report_outage: Callable[[str | None], None] | None = None
        self._outage: GitResult | None = None
        """The failed transfer with which the current outage began."""

    def wait_out_outages(self, report: Callable[[str | None], None]) -> None:
        """From now on, a transfer waits for as long as the remote is down.

        `report` gets git's words when an outage begins and None when it ends, in any thread.
        """
        self._report_outage = report

    def stop_retrying(self) -> None:
        """From now on, a transfer that fails is not tried again. An ending run calls this."""
        self._closing.set()

    def fetch(self, ref: str) -> str | None:
        """Brings the ref's commits here. Returns its commit, or None if the remote lacks it."""
        options = "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap="
        with self._one_at_a_time:
            result = self._transfer("fetch", *options, "--", self.name, f"+{ref}:{_mirror(ref)}")
            if not result.ok and _NO_SUCH_REF in result.errors:
                return None
            self._git.require(result)
            return self._git("rev-parse", _mirror(ref))

    def push(self, updates: Sequence[RefUpdate]) -> bool:
        """Makes all the updates or none. Returns False if a ref is not where it was expected."""
        options = [f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates]
        if len(updates) > 1:
            options.append("--atomic")
        refspecs = [f"{update.new or ''}:{update.ref}" for update in updates]
        first = updates[0]
        with self._one_at_a_time:
            if first.new:
                self._push_large_files(first.new)
            result = self._transfer("push", "--quiet", *options, "--", self.name, *refspecs)
        if result.ok:
            return True
        # The push may have arrived although its answer did not.
        now = [self.fetch(update.ref) for update in updates]
        if now == [update.old for update in updates]:
            raise self._git.failure(result)
        return now[0] == first.new

    def forget(self, ref: str) -> None:
        """Drops the local copy of a ref that the remote no longer has."""
        self._git.maybe("update-ref", "-d", _mirror(ref))

    def _transfer(self, *arguments: str) -> GitResult:
        """A transfer that fails although the remote is up is tried for half a minute."""
        pauses = iter(_RETRY_PAUSES)
        outage_pauses = chain(_RETRY_PAUSES, repeat(_RETRY_PAUSES[-1]))
        # An ending run does not wait for each of its last transfers to fail.
        while not (self._outage and self._closing.is_set()):
            result = self._git.run(*arguments, time_limit=self._time_limit)
            answered = result.ok or _NO_SUCH_REF in result.errors or "rejected]" in result.errors
            is_down = not answered and self._is_down(result)
            self._note_outage(result if is_down else None)
            pause = next(outage_pauses if is_down else pauses, None)
            if answered or pause is None or self._closing.wait(pause):
                return result
        return self._outage

    def _is_down(self, failed: GitResult) -> bool:
        if self._report_outage is None:
            return False
        if self._closing.is_set() or _SERVER_ERROR.search(failed.errors):
            return True
        probe = self._git.run("ls-remote", "--", self.name, "HEAD", time_limit=self._time_limit)
        return not probe.ok

    def _note_outage(self, failed: GitResult | None) -> None:
        if (failed is None) == (self._outage is None):
            return
        self._outage = failed
        if self._report_outage and not self._closing.is_set():
            self._report_outage(failed.errors.strip() if failed else None)

    def _time_limit(self) -> float:
        is_run_ending = self._report_outage is not None and self._closing.is_set()
        return _SECONDS_WHILE_STOPPING if is_run_ending else _TRANSFER_SECONDS

    def _push_large_files(self, commit: str) -> None:
        """Git LFS does this in a hook, and crewpost runs no hooks."""
        uses_lfs = self._git.run("grep", "--quiet", "filter=lfs", commit, "--", "*.gitattributes")
        if uses_lfs.ok:
            self._git.require(self._transfer("lfs", "push", self.name, commit))


def _mirror(ref: str) -> str:
    return "refs/crewpost-remote/" + ref.removeprefix("refs/").removeprefix("heads/")
