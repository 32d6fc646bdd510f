"""Calling git, with no hook, prompt or editor, and no regard for the caller's own repository."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crewpost.errors import BadInput, Conflict, StoreError
from crewpost.system import posix

# Set inside a git hook or alias, where they would turn every call on the person's own index.
LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")

# A hook may be a file that an agent has just edited.
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "rerere.enabled=false", "gc.auto=0"),
    *("maintenance.auto=false", "submodule.recurse=false", "core.fsync=committed,reference"),
    *("diff.autoRefreshIndex=false", "log.showSignature=false"),
    # A person's own choice of these would lose, hide or publish work.
    *("core.ignoreStat=false", "diff.relative=false", "pull.twohead=ort"),
    *("push.followTags=false", "push.gpgSign=false", "push.recurseSubmodules=no"),
)


class Git:
    def __init__(self, folder: str, variables: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.variables = dict(variables or {})
        unwanted = (*LOCATORS, "CREWPOST_STORE", "PGPASSWORD")
        inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
        self._environment = inherited | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"} | self.variables

    def __call__(self, *arguments: str, given: str = "") -> str:
        """Its output, less the final newline."""
        done = self.run(*arguments, given=given)
        if done.returncode:
            raise self.explain(done)
        return done.stdout.removesuffix("\n")

    def maybe(self, *arguments: str) -> str | None:
        """For a question whose answer may be no."""
        done = self.run(*arguments)
        return None if done.returncode else done.stdout.removesuffix("\n")

    @cached_property
    def common_folder(self) -> Path:
        return Path(self.folder, self("rev-parse", "--git-common-dir")).resolve()

    def checkouts(self, branch: str) -> dict[str, str]:
        """Each place that has it, with its commit if any. git can be forced to allow several."""
        ref = f"refs/heads/{branch}"
        entry = rf"worktree ([^\0]+)\0HEAD (?:0+|(\w+))\0branch {re.escape(ref)}\0"
        places = dict(re.findall(entry, self("worktree", "list", "--porcelain", "-z")))
        for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
            with suppress(FileNotFoundError):  # a rebase, or a worktree, that has just ended
                if any(f.read_text().strip() == ref for f in self.common_folder.glob(pattern)):
                    places["a rebase that is under way"] = ""
        return places

    def branch(self, name: str) -> tuple[str, list[str]]:
        """Its commit, empty if there is none, and where it is checked out."""
        places = self.checkouts(name)
        return next(iter(places.values()), "") or self.tip(name) or "", list(places)

    def tip(self, branch: str) -> str | None:
        return self.maybe("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")

    def movable_tip(self, branch: str, but: Callable[[str], bool] = lambda _: False) -> str:
        """Refuses a branch that is checked out, `but` in some places. Empty if there is none."""
        commit, places = self.branch(branch)
        if place := next((place for place in places if not but(place)), None):
            raise Conflict(
                f"The branch {branch} is checked out in {place}, so it cannot move.",
                "Switch to another there, or use `git switch --detach`.",
            )
        return commit

    def names(self, *patterns: str) -> list[str]:
        return self("for-each-ref", "--format=%(refname:lstrip=2)", *patterns).splitlines()

    def contains(self, descendant: str, commit: str) -> bool:
        return self.maybe("merge-base", "--is-ancestor", commit, descendant) is not None

    def is_on_a_branch(self, commit: str, *options: str) -> bool:
        return not self("rev-list", "--max-count=1", *options, commit, "--not", "--branches", "--")

    def run(
        self, *arguments: str, given: str = "", timeout: float | None = None
    ) -> "subprocess.CompletedProcess[str]":
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        try:
            # Its own session: Ctrl-C must not stop it halfway.
            process = subprocess.Popen(
                ["git", "-C", self.folder, *settings, *arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except FileNotFoundError:
            raise BadInput("The program 'git' was not found.", "Install it.") from None
        with process:
            try:
                output, errors = process.communicate(given, timeout)
            except subprocess.TimeoutExpired:
                posix.signal_group(process.pid, posix.SIGKILL)
                output, errors = "", f"It was stopped after {timeout:g} s."
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def explain(self, done: "subprocess.CompletedProcess[str]") -> StoreError:
        verb = done.args[3 + 2 * len(_SETTINGS)]
        said = (done.stderr or done.stdout).strip()[-1_000:]
        return StoreError(
            f"`git {verb}` failed in {self.folder}: {said}",
            "No work was discarded.",
        )
