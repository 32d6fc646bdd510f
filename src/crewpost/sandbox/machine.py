"""What all the sandboxes of one project show of the user's machine. It is looked at once."""

import os
import pwd
import stat
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import crewpost
from crewpost.sandbox import package_managers
from crewpost.sandbox.bubblewrap import Bubblewrap
from crewpost.sandbox.mounts import Kind, Mount, Mounts
from crewpost.sandbox.toolchains import Toolchains
from crewpost.workspace.project import Project
from crewpost.workspace.user_files import UserFiles

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys")
_PACKAGE_STORES = ("/nix/store", "/gnu/store", "/var/lib/dpkg", "/var/lib/ca-certificates")
_TEMPORARY = ("/tmp", "/var/tmp")
_DEPENDENCY_FOLDERS = ("node_modules", "bower_components", "vendor", "vendor/bundle", ".yarn/cache")


class Machine:
    """The user's toolchains, caches and installed dependencies. Making one blocks."""

    def __init__(
        self,
        bubblewrap: Bubblewrap,
        project: Project,
        variables: Mapping[str, str],
        team_folders: Sequence[str],
    ) -> None:
        """A workspace must have been made, so that the user's Python has been looked at."""
        self.bubblewrap = bubblewrap
        self.home = Path(os.path.expanduser("~"))
        self.checkout = project.repository.root.resolve()
        self._project = project
        self._files = UserFiles(self.checkout, variables)
        self._ignored = self._files.ignored(self.checkout)
        self._has_overlays = bubblewrap.has_overlays(project.control_folder)
        self._mount_points = _mount_points()

        ours = [project.workspaces_folder, project.control_folder, *map(Path, team_folders)]
        self.private_folders = _real([*ours, self.home, *_account_home(), self.checkout])
        """No sandbox shows one of these because it shows a folder around it."""
        self.caches = package_managers.caches(variables, self.home)
        registries = package_managers.own_registries(variables, self.home).values()
        self.registries = [destination for each in registries for destination in each]
        self.home_files = package_managers.settings(variables, self.home)
        self.home_files[self.home / ".gitconfig"] = self._git_identity()
        self.dependency_folders = [
            path.relative_to(self.checkout)
            for path in self._ignored
            if any(map(path.match, _DEPENDENCY_FOLDERS)) and path.is_dir()
        ]
        self.import_folders: list[Path] = []
        """Python drops an editable install whose folder is missing, before it can be redirected."""
        self._mounts = self._shared_mounts(variables)

    def mounts(self) -> Mounts:
        """A table to which one sandbox adds its own entries."""
        mounts = self._mounts.copy()
        for objects in self._project.borrowed_objects:
            for folder in _with_alternates(objects):
                mounts.show(folder)
        return mounts

    def can_overlay(self, folder: Path) -> bool:
        """The kernel refuses an overlay that would uncover what another mount hides."""
        real = folder.resolve()
        return self._has_overlays and not any(real in path.parents for path in self._mount_points)

    def toolchains(self) -> Toolchains:
        temporary = _real(map(Path, (*_TEMPORARY, tempfile.gettempdir())))
        return Toolchains(self.home.resolve(), [*self.private_folders, *temporary])

    def _shared_mounts(self, variables: Mapping[str, str]) -> Mounts:
        mounts = Mounts()
        for folder in (*_SYSTEM, *_PACKAGE_STORES):
            mounts.show(Path(folder))
        for path in _privileged_files(Path("/etc")):
            mounts.hide_if_shown(path)
        for folder in _TEMPORARY:
            mounts.add_exactly(Path(folder), Mount(Kind.TEMPORARY))
        for path in self._installed_paths(variables):
            if self._is_no_work_of_the_user(path):
                mounts.show(path)
        for relative in self.dependency_folders:
            mounts.show(self.checkout / relative)
        mounts.show(Path(crewpost.__file__).parent)
        return mounts

    def _installed_paths(self, variables: Mapping[str, str]) -> set[Path]:
        toolchains = self.toolchains()
        toolchains.add_usual_places(variables)
        for folder in (*os.get_exec_path(variables), sysconfig.get_path("scripts")):
            toolchains.add_folder_of_programs(Path(folder))
        toolchains.add_program(Path(sys.executable))
        for prefix in (sys.prefix, sys.base_prefix):
            toolchains.add(Path(prefix))
        for installation in self._project.environment.python_installations:
            toolchains.add_program(installation.executable)
            toolchains.add(installation.prefix)
            for path in (*installation.import_paths, *installation.copied_sources):
                toolchains.add_library(path)
                if self._files.relative(path) is not None and path.is_dir():
                    self.import_folders.append(path)
        return toolchains.paths

    def _is_no_work_of_the_user(self, path: Path) -> bool:
        """Of the checkout, only what git ignores, or an environment, counts as installed."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.checkout):
            return not real.is_relative_to(self._project.workspaces_folder.resolve().parent)
        is_ignored = any(real.is_relative_to(folder) for folder in self._ignored)
        return is_ignored or (real / "pyvenv.cfg").is_file()

    def _git_identity(self) -> str:
        """Tests that make a repository of their own need a name to commit under."""
        git, lines = self._project.repository.git, ["[user]"]
        for key in ("name", "email"):
            value = git.maybe("config", "--global", "--includes", f"user.{key}")
            if value:
                escaped = value.replace("\\", "\\\\").replace('"', '\\"')
                lines.append(f'\t{key} = "{escaped}"')
        return "\n".join(lines) + "\n"


def _privileged_files(folder: Path) -> Iterator[Path]:
    """What the user can read there although others cannot, as root can read /etc/shadow."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            mode = entry.stat(follow_symlinks=False).st_mode
            is_open_to_all = mode & stat.S_IROTH
            if not is_open_to_all and (stat.S_ISDIR(mode) or os.access(entry, os.R_OK)):
                yield Path(entry.path)
            elif stat.S_ISDIR(mode):
                yield from _privileged_files(Path(entry.path))


def _with_alternates(objects: Path, depth: int = 5) -> Iterator[Path]:
    yield objects
    with suppress(OSError):
        lines = os.fsdecode((objects / "info/alternates").read_bytes()).splitlines()
        for line in lines if depth else ():
            if line and not line.startswith("#"):
                yield from _with_alternates(objects / line, depth - 1)


def _mount_points() -> list[Path]:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    return [Path(line.split()[4].replace("\\040", " ")) for line in lines]


def _account_home() -> list[Path]:
    """HOME may name another folder."""
    try:
        return [Path(pwd.getpwuid(os.getuid()).pw_dir)]
    except KeyError:
        return []


def _real(paths: Iterable[Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]
