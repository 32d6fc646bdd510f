"""Making a layer: a virtual environment that sees the user's packages and takes every install."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from crewpost.errors import BadInput
from crewpost.workspace.python_installation import Installation

STARTUP_MODULE = "_crewpost_startup"


def make_layer(
    prefix: Path,
    installation: Installation,
    *,
    user_folders: Sequence[Path],
    startup_source: str,
    variables: Mapping[str, str],
) -> None:
    """Replace whatever is at `prefix` with a layer that imports from `user_folders`."""
    remove(prefix)
    done = subprocess.run(
        [installation.executable, "-I", "-B", "-m", "venv", "--without-pip", prefix],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode != 0:
        raise BadInput(
            f"{installation.executable} cannot make a virtual environment at {prefix}: "
            f"{os.fsdecode(done.stderr).strip()}",
            "Make `python -m venv` work with that interpreter, or put another first on PATH.",
        )
    (prefix / ".gitignore").write_text("*\n")
    [packages] = prefix.glob("lib/*/site-packages")
    _link_packages(packages, [str(folder) for folder in user_folders], startup_source)
    _wrap_programs(prefix, installation, variables)


def remove(path: Path) -> None:
    # A command may have left a link to the user's own environment here.
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)


def write_script(path: Path, body: str) -> None:
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{body}\n"))
    path.chmod(0o755)


def _link_packages(packages: Path, folders: list[str], startup_source: str) -> None:
    # Python reads .pth files in the order of their names. The first lets the layer's other .pth
    # files import the user's packages. As plain paths, pip also knows to hide them from a build.
    (packages / "00-crewpost.pth").write_bytes(os.fsencode("\n".join(folders) + "\n"))
    (packages / f"{STARTUP_MODULE}.py").write_text(startup_source, encoding="utf-8")
    (packages / "zz-crewpost.pth").write_text(
        f"import {STARTUP_MODULE}; {STARTUP_MODULE}.redirector.start_layer({folders!a})\n"
    )


def _wrap_programs(prefix: Path, installation: Installation, variables: Mapping[str, str]) -> None:
    python = str(prefix / "bin" / "python")
    commands = {
        name: [python, str(program)] if installation.runs(program) else [str(program)]
        for name, program in installation.programs.items()
    }
    # An environment that uv made has no pip, so `pip` would be that of another environment.
    for name in ("pip", "pip3"):
        other_pip = shutil.which(name, path=variables.get("PATH"))
        if name not in commands and other_pip is not None:
            commands[name] = [other_pip, "--python", python]
    # These are scripts and not links, so that no installer can write through one.
    for name, command in commands.items():
        if not (prefix / "bin" / name).exists():
            write_script(prefix / "bin" / name, f'exec {shlex.join(command)} "$@"')
