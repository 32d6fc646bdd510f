"""Which files of the user's checkout git tracks, and which it ignores."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from crewpost.errors import BadInput

# Git sets these for its hooks, and they would override the folder that is asked about.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class UserFiles:
    """Asks git about the user's checkout, each question once, and changes nothing there."""

    def __init__(self, checkout: Path, variables: Mapping[str, str]) -> None:
        self.checkout = checkout.resolve()
        self._variables = {
            name: value for name, value in variables.items() if name not in _REPOSITORY_VARIABLES
        }
        self._listings: dict[tuple[Path, tuple[str, ...]], list[Path]] = {}

    def relative(self, path: str | Path) -> Path | None:
        """Where an absolute path is within the checkout, or None if it is elsewhere."""
        if not os.path.isabs(path):
            return None
        real = Path(os.path.realpath(path))
        return real.relative_to(self.checkout) if real.is_relative_to(self.checkout) else None

    def is_tracked(self, relative: Path) -> bool:
        return bool(self._list(self.checkout, "--recurse-submodules", "--", str(relative)))

    def untracked(self) -> list[Path]:
        """The paths that git does not track, ignored or not. A folder stands for its contents."""
        return self._list(self.checkout, "--others", "--directory")

    def ignored(self, folder: Path) -> list[Path]:
        """The paths under `folder` that git ignores. A folder stands for its contents."""
        return self._list(folder, "--others", "--directory", "--ignored", "--exclude-standard")

    def _list(self, folder: Path, *options: str) -> list[Path]:
        if (folder, options) not in self._listings:
            done = subprocess.run(
                ["git", "--literal-pathspecs", "ls-files", "-z", *options],
                cwd=folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            if done.returncode != 0:
                raise BadInput(
                    f"Git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}",
                    "Make `git status` work in that folder.",
                )
            names = os.fsdecode(done.stdout).split("\0")
            self._listings[folder, options] = [folder / name for name in names if name]
        return self._listings[folder, options]
