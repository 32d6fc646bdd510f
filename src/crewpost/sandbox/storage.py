"""What the sandboxes of one workspace keep from one command to the next."""

import hashlib
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from crewpost.sandbox.machine import Machine
from crewpost.sandbox.mounts import UPPER, Kind, Mount, Mounts
from crewpost.workspace import folders
from crewpost.workspace.workspace import Workspace

_USERS_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def place_for(storage: Path, path: Path) -> Path:
    """The folder in `storage` that stands for a path of the sandbox."""
    return storage / f"{path.name[:40]}-{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


class SandboxStorage:
    """The home folder and the overlays that the sandboxes of one workspace share.

    An overlay can be mounted only once at a time, so only one of those sandboxes may be open.
    """

    def __init__(self, machine: Machine, workspace: Workspace) -> None:
        self.machine = machine
        self.workspace = workspace
        self.stop_occupant: Callable[[], Awaitable[None]] | None = None
        """Set while a member's program runs here."""
        self._folder = workspace.control / "sandbox"

    async def vacate(self) -> None:
        if self.stop_occupant:
            await self.stop_occupant()

    def wipe(self) -> None:
        """Drops all that commands have left in the home folder and in the overlays."""
        folders.remove(self._folder)

    def has_lost_dependencies(self) -> bool:
        """Whether a command has deleted one of the user's packages, as `git clean -x` does."""
        for relative in self.workspace.mount_points:
            upper = self._changes_of(self.machine.checkout / relative) / UPPER
            # An overlay records a deletion as a character device.
            if os.access(upper, os.R_OK | os.X_OK) and any(
                entry.is_char_device() for entry in upper.iterdir()
            ):
                return True
        return False

    def make_mount_points(self, *, has_setup: bool) -> bool:
        """Makes room for the user's dependency folders. Returns whether the set has changed."""
        wanted = [] if has_setup else self.machine.dependency_folders
        for relative in wanted:
            path = self.workspace.root / relative
            if self._is_real_folder(relative.parent) and not os.path.lexists(path):
                path.mkdir()
        usable = [str(relative) for relative in wanted if self._is_empty_folder(relative)]
        has_changed = usable != self.workspace.mount_points
        self.workspace.mount_points = usable
        return has_changed

    def add_to(self, mounts: Mounts, *, with_overlays: bool) -> None:
        machine, workspace = self.machine, self.workspace
        mounts.add(machine.home, self._private(machine.home))
        mounts.add(machine.home / ".cache", self._private(machine.home / ".cache"))
        for path in (Path(os.environ.get(name, "")) for name in _USERS_FOLDERS):
            if path.is_absolute():
                mounts.add(path, self._private(path))
        for path, holds_dependencies in machine.caches:
            if path.is_dir() and with_overlays and machine.can_overlay(path):
                mounts.add(path, self._overlay(path))
            elif path.is_dir() and holds_dependencies:
                mounts.show(path)
            elif path.is_dir() or not path.is_relative_to(machine.home):
                mounts.add(path, self._private(path))

        # The rest of the control folder, such as the index, is crewpost's alone.
        environment = workspace.control / "environment"
        environment.mkdir(exist_ok=True)
        mounts.add(environment, Mount(Kind.WRITABLE))
        mounts.add(workspace.root, Mount(Kind.WRITABLE))
        for relative in map(Path, workspace.mount_points):
            source = machine.checkout / relative
            if self._is_real_folder(relative) and source.is_dir():
                is_overlay = with_overlays and machine.can_overlay(source)
                mount = self._overlay(source) if is_overlay else Mount(Kind.READ_ONLY, source)
                mounts.add_exactly(workspace.root.resolve() / relative, mount)

    def _private(self, path: Path) -> Mount:
        return Mount(Kind.PRIVATE, place_for(self._folder / "private", path))

    def _overlay(self, path: Path) -> Mount:
        return Mount(Kind.OVERLAY, path, self._changes_of(path))

    def _changes_of(self, path: Path) -> Path:
        return place_for(self._folder / "overlays", path)

    def _is_real_folder(self, relative: Path) -> bool:
        path = self.workspace.root.resolve() / relative
        return os.path.isdir(path) and os.path.realpath(path) == str(path)

    def _is_empty_folder(self, relative: Path) -> bool:
        return self._is_real_folder(relative) and not os.listdir(self.workspace.root / relative)
