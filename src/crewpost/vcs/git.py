"""Runs git with no hook, prompt or editor, whatever repository the caller is in."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import BadInput, StoreError
from crewpost.system import posix

# Inside a git hook or alias, these variables would turn every call on the user's own index.
LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_WITHHELD_VARIABLES = (*LOCATORS, "CREWPOST_STORE", "PGPASSWORD")

_SETTINGS = (
    # A hook or a file monitor may be a script that an agent has just edited.
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    # A call does what it was asked and nothing more, and its result survives a power cut.
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "diff.autoRefreshIndex=false",
    "core.fsync=committed,reference",
    # The user's own choice of these would lose, hide or publish work.
    "core.ignoreStat=false",
    "diff.relative=false",
    "log.showSignature=false",
    "push.followTags=false",
    "push.gpgSign=false",
    "push.recurseSubmodules=no",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    # A submodule's git folder is used without its checkout.
    "safe.bareRepository=all",
)
_LOOK_SECONDS = 0.5
# A user or the system sends these. Any other signal is a crash, which git's input may have caused.
_OUTSIDE_SIGNALS = (signal.SIGINT, signal.SIGTERM, posix.SIGKILL)
_MACHINE_FAULT = re.compile(
    "No space left|Disk quota|Input/output error|Read-only file system|Cannot allocate"
)


class GitFailed(StoreError):
    """A git command exited with an error."""

    @property
    def is_machine_fault(self) -> bool:
        """Whether the machine is at fault, and not the files that git was given."""
        return bool(_MACHINE_FAULT.search(self.cause))


class GitKilled(GitFailed):
    """A signal from outside ended a git command, which therefore gave no answer."""

    @property
    def is_machine_fault(self) -> bool:
        return True


class GitResult(NamedTuple):
    """How one git command ended."""

    command: str
    status: int
    output: bytes
    errors: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        """The output without its final newline. File names in it can be given back to git."""
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def fields(self) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.output).split("\0")[:-1]


class Git:
    """The git command, bound to a folder, and to added variables and settings."""

    def __init__(
        self, folder: str, variables: Mapping[str, str] | None = None, settings: Sequence[str] = ()
    ) -> None:
        self.folder = folder
        self.variables = dict(variables or {})
        self._options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
        inherited = {
            name: value for name, value in os.environ.items() if name not in _WITHHELD_VARIABLES
        }
        self._environment = inherited | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"} | self.variables

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        """Returns the command's output. Raises GitFailed."""
        return self.require(self.run(*arguments, stdin=stdin)).text

    def maybe(self, *arguments: str) -> str | None:
        """Returns the command's output, or None if the command fails."""
        result = self.run(*arguments)
        return result.text if result.ok else None

    def fields(self, *arguments: str, stdin: str = "") -> list[str]:
        """Returns the output of a command that was given `-z`. Raises GitFailed."""
        return self.require(self.run(*arguments, stdin=stdin)).fields

    def require(self, result: GitResult) -> GitResult:
        if not result.ok:
            raise self.failure(result)
        return result

    def failure(self, result: GitResult) -> GitFailed:
        said = (result.errors or result.text).strip()[-1_000:]
        return GitFailed(
            f"`git {result.command}` failed in {self.folder}: {said}", "No work was discarded."
        )

    def run(
        self, *arguments: str, stdin: str = "", time_limit: Callable[[], float] | None = None
    ) -> GitResult:
        """`time_limit` returns the seconds that git may take, which may change while git runs."""
        try:
            # A session of its own keeps Ctrl-C from stopping git halfway.
            process = subprocess.Popen(
                ["git", "-C", self.folder, *self._options, *arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise BadInput("The program `git` was not found.", "Install git.") from None
        with process:
            if time_limit:
                output, errors = _output_within(time_limit, process)
            else:
                output, errors = process.communicate(os.fsencode(stdin))
                self._raise_if_killed(arguments[0], process.returncode)
        return GitResult(arguments[0], process.returncode, output, errors.decode(errors="replace"))

    def _raise_if_killed(self, command: str, status: int) -> None:
        """Even Ctrl-C can end git, in the moment before git has its own session."""
        if -status in _OUTSIDE_SIGNALS:
            raise GitKilled(
                f"`git {command}` was ended by {signal.Signals(-status).name} in {self.folder}.",
                "No work was discarded. Run the same command again.",
            )


def _output_within(
    time_limit: Callable[[], float], process: subprocess.Popen[bytes]
) -> tuple[bytes, bytes]:
    began = time.monotonic()
    while time.monotonic() - began < time_limit():
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_LOOK_SECONDS)
    posix.signal_group(process.pid, posix.SIGKILL)
    return b"", f"git was stopped after {time.monotonic() - began:.0f} s.".encode()


def zero_separated(paths: Sequence[str]) -> str:
    """The standard input of a command that was given `-z --stdin`."""
    return "".join(f"{path}\0" for path in paths)
