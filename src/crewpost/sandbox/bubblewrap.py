"""bubblewrap: whether this machine can run it, and the command that starts a sandbox."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from crewpost.model.finding import Finding
from crewpost.sandbox import seccomp
from crewpost.system.folders import state_folder
from crewpost.workspace import folders

_PROBE_SECONDS = 20
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1"),
    *("--cap-drop", "ALL"),  # Root would keep its capabilities.
)
_DEVICES = ("--proc", "/proc", "--dev", "/dev")
# If bubblewrap ended at a signal, the kernel would kill the agent before it has saved its session.
_LAUNCHER = 'trap "" INT TERM; exec "$@" 3<"$0"'

_INSTALL = "Install bubblewrap, as with `apt install bubblewrap` or `dnf install bubblewrap`."
_ALLOW_NAMESPACES = (
    "Allow user namespaces. On Ubuntu, give bwrap an AppArmor profile with `userns`. In Docker, "
    "use `--security-opt` with seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
)


class Obstacle(NamedTuple):
    """Why this machine cannot run the sandbox."""

    cause: str
    """A clause, as in "bubblewrap is not installed"."""
    remedy: str


class Bubblewrap(NamedTuple):
    """A bubblewrap that works on this machine."""

    program: str

    def command(
        self, options: Sequence[str], filter_file: Path, command: Sequence[str]
    ) -> list[str]:
        launcher = ["/bin/sh", "-c", _LAUNCHER, str(filter_file), self.program]
        return [*launcher, *_ISOLATION, "--seccomp", "3", *_DEVICES, *options, "--", *command]

    def has_overlays(self, folder: Path) -> bool:
        """Overlays need bubblewrap 0.11, Linux 5.11, and a suitable disk under `folder`."""
        scratch = Path(tempfile.mkdtemp(dir=folder))
        layers = [scratch / name for name in ("lower", "upper", "work")]
        for layer in layers:
            layer.mkdir()
        lower, upper, work = map(str, layers)
        try:
            return self.failure(["--overlay-src", lower, "--overlay", upper, work, lower]) is None
        finally:
            folders.remove(scratch)

    def failure(self, options: Sequence[str] = ()) -> str | None:
        """What bubblewrap says if it cannot start a sandbox with these options."""
        command = [self.program, *_ISOLATION, "--ro-bind", "/", "/", *_DEVICES, *options]
        try:
            done = subprocess.run(
                [*command, "/bin/sh", "-c", ":"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if done.returncode == 0:
            return None
        return done.stderr.strip().partition("\n")[0] or f"status {done.returncode}"


def find() -> Bubblewrap | Obstacle:
    if sys.platform != "linux" or os.uname().machine not in seccomp.MACHINES:
        return Obstacle("it needs Linux on x86-64 or arm64", "Run the team on such a machine.")
    if os.path.expanduser("~") == "/":
        return Obstacle("the home folder is /", "Set HOME to a folder of your own.")
    program = shutil.which("bwrap")
    if program is None:
        return Obstacle("bubblewrap is not installed", _INSTALL)
    return _tried(os.path.abspath(program))


def examine() -> list[Finding]:
    """What `doctor` says about the sandbox."""
    found = find()
    if isinstance(found, Obstacle):
        text = f"The sandbox cannot run here: {found.cause}."
        return [Finding("no_sandbox", text, found.remedy, problem=False)]
    state = Path(state_folder())
    if not found.has_overlays(state if state.is_dir() else Path(tempfile.gettempdir())):
        text = "The sandbox has no overlays, so node_modules is read-only and caches start empty."
        remedy = "Install bubblewrap 0.11 or later, on Linux 5.11 or later."
        return [Finding("no_overlays", text, remedy, problem=False)]
    return []


@cache
def _tried(program: str) -> Bubblewrap | Obstacle:
    bubblewrap = Bubblewrap(program)
    failure = bubblewrap.failure()
    if failure:
        return Obstacle(f"bubblewrap fails ({failure.rstrip('.')})", _ALLOW_NAMESPACES)
    return bubblewrap
