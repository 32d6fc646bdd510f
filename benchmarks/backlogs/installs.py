"""Installs each side in an environment of its own under `.tools/`."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import zlib
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDER = CHECKOUT / ".tools/benchmarks/backlogs"
RELEASED_COMMIT = "ff7c32b"
MERGETRAIN = "mergetrain==3.7.1"
SUITE = "more-itertools==10.8.0"


@cache
def this_checkout():
    """Returns the `crewpost` program. The checkout's own code is installed anew for each call."""
    lock = CHECKOUT / "requirements.lock"
    folder = _environment(f"crewpost-{zlib.crc32(lock.read_bytes())}", "-c", lock, CHECKOUT)
    _pip(folder, "install", "--no-deps", "--force-reinstall", CHECKOUT)
    return folder / "bin/crewpost"


@cache
def released():
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        lock = Path(source, "requirements.lock")
        return _environment(RELEASED_COMMIT, "-c", lock, source) / "bin/crewpost"


@cache
def mergetrain():
    return _environment(MERGETRAIN, MERGETRAIN) / "bin/mergetrain"


@cache
def test_suite():
    """The source of a published project whose tests need nothing but Python."""
    folder = FOLDER / SUITE
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            options = "--no-deps", "--no-binary", SUITE.partition("=")[0], "--dest", scratch
            _pip(this_checkout().parents[1], "download", *options, SUITE)
            [archive] = Path(scratch).iterdir()
            with tarfile.open(archive) as files:
                files.extractall(scratch, filter="data")
            shutil.move(Path(scratch, archive.name.removesuffix(".tar.gz")), folder)
    return folder


def _environment(name, *wanted):
    folder = FOLDER / name.replace("==", "-")
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        _pip(folder, "install", *wanted)
        (folder / "installed").touch()
    return folder


def _pip(environment, *words):
    subprocess.run([environment / "bin/python", "-m", "pip", "-qq", *words], check=True)
