"""Programs from conda-forge at pinned versions, installed under `.tools/` on first use."""

import fcntl
import os
import shutil
import subprocess

from support.agents import TOOLS, required

PINNED = {
    "actionlint": "1.7.12",
    "bubblewrap": "0.11.1",
    "gh": "2.102.0",
    "gitea": "1.25.5",
    "nodejs": "22.22.3",
}

# micromamba needs the machine's own settings to reach its channel. No test gets them.
_OUTSIDE = dict(os.environ)


def installed(name, *, with_dependencies=False):
    """The `bin` folder of the package. By default its dependencies are the machine's own."""
    package = f"{name}={PINNED[name]}"
    folder = TOOLS / f"{name}@{PINNED[name]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installing", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.rmtree(folder / "files", ignore_errors=True)
            command = [required("micromamba"), "create", "--quiet", "--yes"]
            command += [] if with_dependencies else ["--no-deps"]
            command += ["--channel", "conda-forge", "--prefix", folder / "files", package]
            subprocess.run(command, check=True, env=_OUTSIDE, stdin=subprocess.DEVNULL)
            (folder / "installed").touch()
    return folder / "files" / "bin"
