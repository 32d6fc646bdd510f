"""The files of one sandbox, as a table of mounts. Whatever is not in the table is not there."""

import os
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from crewpost.workspace import folders

UPPER = "upper"
"""The folder with an overlay's changed files, inside its `changes`."""
_MOST_LINKS = 40


class Kind(Enum):
    """What the sandbox has at a path."""

    READ_ONLY = auto()
    WRITABLE = auto()
    OVERLAY = auto()
    """The user's folder, whose changes go to a folder of ours."""
    PRIVATE = auto()
    """A folder of ours in place of the user's."""
    TEMPORARY = auto()
    HIDDEN = auto()
    """An empty folder, or a file that cannot be read."""
    LINK = auto()


_SHOWS_THE_USERS_FILES = (Kind.READ_ONLY, Kind.WRITABLE, Kind.OVERLAY)


class Mount(NamedTuple):
    """One entry of the table."""

    kind: Kind
    source: Path | None = None
    """What is mounted, if it is not the user's file at the same path. For a link, its target."""
    changes: Path | None = None
    """Where an overlay keeps its changes."""


class Mounts:
    """A later entry replaces an earlier one at the same path, and a deeper one lies on top."""

    def __init__(self, entries: dict[Path, Mount] | None = None) -> None:
        self._entries = dict(entries or {})

    def copy(self) -> "Mounts":
        return Mounts(self._entries)

    def add(self, path: Path, mount: Mount) -> None:
        """The path is one of the user's, and the links on the way to it are added too."""
        self._entries[self._follow(path)] = mount

    def add_exactly(self, path: Path, mount: Mount) -> None:
        """For a path that a member can change, where no link may be followed."""
        self._entries[path] = mount

    def show(self, path: Path) -> None:
        """Makes one of the user's files or folders readable, if it exists."""
        if os.path.exists(path):
            self.add(path, Mount(Kind.READ_ONLY))

    def hide_if_shown(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if self._lies_in_shown_folder(real):
            self._entries.setdefault(real, Mount(Kind.HIDDEN))

    def add_empty_unless_shown(self, path: Path) -> None:
        real = self._follow(path)
        if not self._lies_in_shown_folder(real):
            self._entries.setdefault(real, Mount(Kind.HIDDEN))

    def outside_path(self, path: Path) -> Path:
        """Where a path of the sandbox is, seen from outside."""
        real = Path(os.path.realpath(path))
        top, around = self._around(real)
        if around is None or around.kind is not Kind.PRIVATE or around.source is None:
            return path
        return around.source / real.relative_to(top)

    def private_place(self, path: Path) -> Path | None:
        """Where a path of the sandbox is stored, if it lies in a private folder.

        A member may have left links on the way, so call this only while the sandbox is empty.
        """
        real = Path(os.path.realpath(path.parent), path.name)
        top, around = self._around(real)
        if around is None or around.kind is not Kind.PRIVATE:
            return None
        assert around.source
        place = around.source
        place.mkdir(parents=True, exist_ok=True)
        for name in real.parent.relative_to(top).parts:
            place.chmod(0o700)
            place /= name
            if not folders.is_real_folder(place):
                folders.remove(place)
                place.mkdir()
        place.chmod(0o700)
        return place / real.name

    def options(self) -> list[str]:
        """bubblewrap's options. This also makes the folders that they need."""
        options, sealed = [], ["/"]
        for path in sorted(self._entries):
            mount = self._entries[path]
            if self._is_needed(path, mount):
                self._clear_mount_point(path, mount)
                options += _options_for(path, mount)
                if mount.kind is Kind.HIDDEN and not path.is_file():
                    sealed.append(str(path))
        # These stay writable until the mount points inside them have been made.
        return options + [word for path in sealed for word in ("--remount-ro", path)]

    def _is_needed(self, path: Path, mount: Mount) -> bool:
        is_users_own = mount.kind is Kind.READ_ONLY and mount.source is None
        if not self._lies_in_shown_folder(path):
            return not is_users_own or os.path.exists(path)
        # Nothing can be made inside the user's folder, and its links are there already.
        return not is_users_own and mount.kind is not Kind.LINK and os.path.exists(path)

    def _clear_mount_point(self, path: Path, mount: Mount) -> None:
        """bubblewrap would follow a link that a member has put there, out of the sandbox."""
        place = self.private_place(path)
        if place is None:
            return
        needs_folder = mount.kind is not Kind.LINK and not os.path.isfile(path)
        if not (needs_folder and folders.is_real_folder(place)):
            folders.remove(place)

    def _lies_in_shown_folder(self, path: Path) -> bool:
        _, around = self._around(path)
        return around is not None and around.kind in _SHOWS_THE_USERS_FILES

    def _around(self, path: Path) -> tuple[Path, Mount | None]:
        for parent in path.parents:
            if parent in self._entries:
                return parent, self._entries[parent]
        return Path("/"), None

    def _follow(self, path: Path) -> Path:
        """The real path. Each link that leads to it becomes an entry."""
        real, remaining, links = Path("/"), list(path.parts[1:]), 0
        while remaining:
            name = remaining.pop(0)
            if name == "..":
                real = real.parent
            elif os.path.islink(real / name) and links < _MOST_LINKS:
                links += 1
                target = (real / name).readlink()
                self._entries[real / name] = Mount(Kind.LINK, target)
                remaining[:0] = (real / target).parts[1:]
                real = Path("/")
            else:
                real /= name
        return real


def _options_for(path: Path, mount: Mount) -> list[str]:
    target, source = str(path), str(mount.source or path)
    match mount.kind:
        case Kind.READ_ONLY:
            return ["--ro-bind", source, target]
        case Kind.WRITABLE:
            return ["--bind", source, target]
        case Kind.PRIVATE:
            os.makedirs(source, mode=0o700, exist_ok=True)
            return ["--bind", source, target]
        case Kind.OVERLAY:
            assert mount.changes
            upper, work = mount.changes / UPPER, mount.changes / "work"
            upper.mkdir(parents=True, exist_ok=True)
            work.mkdir(exist_ok=True)
            return ["--overlay-src", source, "--overlay", str(upper), str(work), target]
        case Kind.LINK:
            return ["--symlink", source, target]
        case Kind.HIDDEN if path.is_file():
            return ["--ro-bind", os.devnull, target]
        case Kind.HIDDEN | Kind.TEMPORARY:
            return ["--tmpfs", target]
