"""Asking one of the user's Python interpreters where its packages and scripts are."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

_PROBE_SECONDS = 60
_PROBE = """\
import sys
# The current folder is the checkout, whose modules must not stand in for those imported here.
sys.path = [entry for entry in sys.path if entry]
assert sys.version_info >= (3, 8)
finders = [module for name, module in list(sys.modules.items()) if "editable" in name]
import ast, json, os, site, sysconfig

import_paths = list(sys.path)
for module in finders:
    if str(getattr(module, "__file__", "")).endswith(".py"):
        with open(module.__file__, "rb") as file:
            values = [getattr(node, "value", None) for node in ast.walk(ast.parse(file.read()))]
        import_paths += [value for value in values if isinstance(value, str)]
package_folders = site.getsitepackages()
script_folders = [os.path.dirname(sys.executable), sysconfig.get_path("scripts")]
if site.ENABLE_USER_SITE:
    package_folders.append(site.getusersitepackages())
    script_folders.insert(0, os.path.join(site.getuserbase(), "bin"))
print()
print(json.dumps({
    "executable": sys.executable,
    "prefix": os.path.realpath(sys.prefix),
    "is_virtual": sys.prefix != sys.base_prefix,
    "package_folders": [entry for entry in sys.path if entry in package_folders],
    "script_folders": script_folders,
    "import_paths": [path for path in import_paths if os.path.isabs(path)],
}))
"""


@dataclass(frozen=True)
class Installation:
    """One of the user's Python environments: a virtual one, conda's, pyenv's or the system's."""

    executable: Path
    prefix: Path
    is_virtual: bool
    package_folders: list[Path]
    script_folders: list[Path]
    # These are all of sys.path, and the paths that editable finders name.
    import_paths: list[Path]

    @cached_property
    def programs(self) -> dict[str, Path]:
        """The environment's own programs, by name. A shared folder holds those of others too."""
        programs: dict[str, Path] = {}
        for folder in dict.fromkeys(self.script_folders):
            is_own_folder = self.is_virtual and folder == self.executable.parent
            for path in sorted(folder.glob("*")):
                is_program = path.is_file() and os.access(path, os.R_OK | os.X_OK)
                if is_program and (is_own_folder or self.runs(path)):
                    programs.setdefault(path.name, path)
        return programs

    def runs(self, program: Path) -> bool:
        """Whether a program is a script for this environment's interpreter."""
        with open(program, "rb") as file:
            lines = os.fsdecode(file.read(1024)).split("\n")
        if not lines[0].startswith("#!"):
            return False
        # Where a path is long or has a blank, pip and uv name the interpreter on the second line.
        launcher = lines[0]
        if len(lines) > 1 and lines[1].startswith("'''exec'"):
            launcher = lines[1]
        if self.is_virtual and program.parent == self.executable.parent:
            return "python" in launcher
        folder = self.executable.parent
        match = re.search(rf"(?<![\w/]){re.escape(str(folder))}/(python[\w.]*)", launcher)
        return match is not None and (folder / match[1]).resolve() == self.executable.resolve()

    @cached_property
    def copied_sources(self) -> list[Path]:
        """The source folders of pure Python packages that were installed as with `pip install .`"""
        return [source for folder in self.package_folders for source in _copied_sources(folder)]


def inspect(python: Path, checkout: Path, variables: Mapping[str, str]) -> Installation | None:
    """None stands for an interpreter that does not work, or that is older than Python 3.8."""
    try:
        # A version manager, such as pyenv, chooses the interpreter by the current folder.
        printed = subprocess.check_output(
            [python, "-B", "-c", _PROBE],
            cwd=checkout,
            env=variables,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    # The user's start-up files may have printed something first.
    answer = json.loads(printed.splitlines()[-1])
    return Installation(
        executable=Path(answer["executable"]),
        prefix=Path(answer["prefix"]),
        is_virtual=answer["is_virtual"],
        package_folders=[Path(folder) for folder in answer["package_folders"]],
        script_folders=[Path(folder) for folder in answer["script_folders"]],
        import_paths=[Path(path) for path in answer["import_paths"]],
    )


def _copied_sources(package_folder: Path) -> Iterator[Path]:
    for record in sorted(package_folder.glob("*.dist-info/direct_url.json")):
        try:
            origin = json.loads(record.read_bytes())
            is_pure = b"Root-Is-Purelib: true" in record.with_name("WHEEL").read_bytes()
        except (OSError, ValueError):
            continue
        if is_pure and "dir_info" in origin and not origin["dir_info"].get("editable"):
            project = Path(unquote(urlsplit(origin["url"]).path))
            yield project / "src" if (project / "src").is_dir() else project
