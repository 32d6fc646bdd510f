"""The real agent CLIs at pinned versions, installed under `.tools/` on first use."""

import fcntl
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

PINNED = {"claude": "@anthropic-ai/claude-code@2.1.358"}
TOOLS = Path(__file__).resolve().parents[2] / ".tools"

# npm needs the machine's own settings to reach its registry. No test gets them.
_OUTSIDE = dict(os.environ)
_ORDINARY = (
    "bash cat chmod cut dirname echo env false git grep head id ls mkdir node printf ps rm sed "
    "sh sleep sort tail test touch tr true uname wc"
)


@cache
def ordinary_programs():
    found = (shutil.which(name, path=_OUTSIDE["PATH"]) for name in _ORDINARY.split())
    return [Path(program) for program in found if program]


def installed(name):
    package = PINNED[name]
    folder = TOOLS / package.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installing", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            command = [required("npm"), "install", "--no-audit", "--prefix", folder, package]
            subprocess.run(command, check=True, env=_OUTSIDE, stdin=subprocess.DEVNULL)
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin" / name


def required(program):
    found = shutil.which(program, path=_OUTSIDE["PATH"])
    if not found:
        (pytest.fail if _OUTSIDE.get("CI") else pytest.skip)(f"{program} is not installed")
    return found
