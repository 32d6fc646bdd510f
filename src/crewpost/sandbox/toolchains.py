"""Finds the user's installed programs, and the files that they need in order to run.

A folder on PATH often lies beside credentials, as `~/.cargo/bin` and `~/.local/bin` do. So its
parent counts only if that is an installation of its own.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_SURE_SIGNS = ("pyvenv.cfg", "conda-meta", "shims")
_USUAL_SIGNS = ("lib", "libexec", "pkg/tool")
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")

# Each of these variables names files or folders that programs read.
_PATH_VARIABLES = (
    *("ANDROID_HOME", "ANDROID_SDK_ROOT", "CONDA_PREFIX", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH"),
    *("GOROOT", "JAVA_HOME", "RUSTUP_HOME", "VIRTUAL_ENV", "VOLTA_HOME"),
    *("CODEX_CA_CERTIFICATE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("PIP_CONSTRAINT", "PIP_FIND_LINKS", "UV_FIND_LINKS"),
)
_LIBRARY_VARIABLES = ("LD_LIBRARY_PATH", "NODE_PATH", "PYTHONPATH")
_IN_THE_HOME = (
    *(".gem/ruby", ".local/lib", ".local/share/gem/ruby", ".local/share/uv/python", ".rustup"),
    *(".tool-versions", ".volta"),
)

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".jar", ".rb", ".sh")
_LAUNCH_LINE = re.compile(r"^(?:#!|\s*exec\s|'''exec').*", re.MULTILINE)
_ABSOLUTE_PATH = re.compile(r"""(?<=[\s!"'])/[^\s"']+""")
_LAUNCHER_BYTES = 2048


class Toolchains:
    """Collects the paths that the sandbox shows, starting from the user's variables."""

    def __init__(self, home: Path, private: Sequence[Path]) -> None:
        """No path is collected that is, or that holds, one of the `private` folders."""
        self.paths: set[Path] = set()
        self._home = home
        self._private = [*private, home, home / ".local", home / ".config"]
        self._visited: set[Path] = set()

    def add_usual_places(self, variables: Mapping[str, str]) -> None:
        for name in _PATH_VARIABLES:
            for entry in variables.get(name, "").replace("file://", "").split(os.pathsep):
                self.add(Path(entry))
        for name in _LIBRARY_VARIABLES:
            for entry in variables.get(name, "").split(os.pathsep):
                self.add_library(Path(entry))
        for relative in _IN_THE_HOME:
            self.add(self._home / relative)

    def add(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        holds_private = any(folder.is_relative_to(real) for folder in self._private)
        if path.is_absolute() and not holds_private and os.path.exists(real):
            self.paths.add(path)

    def add_library(self, path: Path) -> None:
        """The top of another project holds more than its code, and needs `mounts`."""
        if not _is_repository(path.parts):
            self.add(path)

    def add_folder_of_programs(self, folder: Path) -> None:
        if not folder.is_absolute() or folder in self._visited:
            return
        self._visited.add(folder)
        self.add_library(folder)
        if folder not in self.paths:
            return
        self._add_installation_around(Path(os.path.realpath(folder)))
        is_the_systems = str(folder) in _SYSTEM_FOLDERS
        for entry in _entries(folder):
            # The system's own programs need only the system, unless they are links to elsewhere.
            if entry.is_symlink() or not is_the_systems:
                self.add_program(Path(entry.path))

    def add_program(self, program: Path) -> None:
        if program in self._visited or not os.path.isfile(program):
            return
        self._visited.add(program)
        real = Path(os.path.realpath(program))
        if real.is_relative_to("/usr") and str(program.parent) in _SYSTEM_FOLDERS:
            return
        self.add(program)
        self._add_installation_around(real.parent)
        for launched in _launched_by(real):
            self.add_program(launched)

    def _add_installation_around(self, folder: Path) -> None:
        parts = folder.parts
        if "node_modules" in parts:
            self.add(Path(*parts[: parts.index("node_modules") + 1]))
        elif folder.is_relative_to("/opt") and len(parts) > 2 and not _is_repository(parts[:3]):
            self.add(Path(*parts[:3]))
        if folder.name in _PROGRAM_FOLDERS and _is_installation(folder.parent):
            self.add(folder.parent)
            # A virtual environment's interpreter is a link to another installation.
            self.add_program(folder / "python")


def _is_installation(folder: Path) -> bool:
    if any(os.path.exists(folder / sign) for sign in _SURE_SIGNS):
        return True
    # A project of the user's may have `bin` and `lib` too.
    has_sign = any(os.path.isdir(folder / sign) for sign in _USUAL_SIGNS)
    return has_sign and not _is_repository(folder.parts)


def _is_repository(parts: Iterable[str]) -> bool:
    return os.path.exists(Path(*parts, ".git"))


def _launched_by(script: Path) -> Iterator[Path]:
    """The interpreter of a script, and the programs that a wrapper starts."""
    try:
        with open(script, "rb") as file:
            beginning = file.read(_LAUNCHER_BYTES)
    except OSError:
        return
    if not beginning.startswith(b"#!"):
        return
    for line in _LAUNCH_LINE.findall(os.fsdecode(beginning.partition(b"\0")[0])):
        for path in _ABSOLUTE_PATH.findall(line):
            if path.endswith(_SCRIPT_SUFFIXES) or os.access(path, os.X_OK):
                yield Path(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []
