"""Published packages at pinned versions, fetched into `.tools/` on first use."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from support.agents import TOOLS, required

WHEELS = [
    "editables==0.6",
    "flit_core==3.12.0",
    "freezegun==1.5.5",
    "hatchling==1.33.0",
    "meson==1.13.1",
    "meson-python==0.22.1",
    "ninja==1.13.2",
    "pip==26.3.1",
    "pytest==9.2.0",
    "setuptools==84.2.1",
    "wheel==0.45.1",
]
PYTHON_PROJECT = "itsdangerous==2.2.0"
DEMO_PROJECT = "toolz==0.12.1"
NODE_PROJECT = "minimist@1.2.8"
NODE_TEST_RUNNER = "tape@5.9.0"
GITHUB_DESCRIPTION = "@octokit/openapi@24.0.0"
UV = Path(sys.executable).with_name("uv")

# pip and npm need the machine's own settings to reach their registries. No test gets them.
_OUTSIDE = dict(os.environ)
_PIP_DOWNLOAD = [sys.executable, "-m", "pip", "download", "--quiet"]


def wheelhouse():
    """A folder with `WHEELS` and all that they depend on."""
    return _cached("wheels", WHEELS, lambda folder: _run([*_PIP_DOWNLOAD, *WHEELS], folder))


def offline_variables():
    """The variables under which pip and uv install from the wheelhouse, and reach no index."""
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_FIND_LINKS": wheelhouse().as_uri(),
        "PIP_NO_INDEX": "1",
        "UV_FIND_LINKS": wheelhouse().as_uri(),
        "UV_OFFLINE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
    }


def python_project(folder):
    """Put the source of itsdangerous in `folder`: src layout, built by flit, with a .gitignore.

    `pytest` runs its tests, which need pytest and freezegun. The wheelhouse has both.
    """
    _copy(_cached("python-project", [PYTHON_PROJECT], _fetch_python_project), folder)
    (folder / ".gitignore").write_text("__pycache__/\n.venv/\n")


def node_project(folder):
    """Put the source of minimist in `folder`, with node_modules and a .gitignore.

    `node_modules/.bin/tape 'test/*.js'` runs its tests, and so does `npm test`.
    """
    _copy(_cached("node-project", [NODE_PROJECT, NODE_TEST_RUNNER], _fetch_node_project), folder)
    (folder / ".gitignore").write_text("node_modules/\n")


def demo_sources():
    """A folder with the source archive that `scripts/demo` fetches."""
    return _cached(
        "demo-project", [DEMO_PROJECT], lambda folder: _fetch_source(DEMO_PROJECT, folder)
    )


def github_description():
    """The file with GitHub's published OpenAPI description of its REST API."""
    return _cached("github-api", [GITHUB_DESCRIPTION], _fetch_github_api) / "api.github.com.json"


def _fetch_github_api(folder):
    _run([required("npm"), "pack", "--silent", GITHUB_DESCRIPTION], folder)
    [archive] = folder.iterdir()
    # The package's other files come to 400 MB.
    wanted = "package/generated/api.github.com.json"
    _run([required("tar"), "-xzf", archive, "--strip-components=2", wanted], folder)
    archive.unlink()


def _fetch_python_project(folder):
    _fetch_source(PYTHON_PROJECT, folder)
    _unpack(folder)


def _fetch_source(requirement, folder):
    name = requirement.partition("=")[0]
    _run([*_PIP_DOWNLOAD, "--no-deps", "--no-binary", name, requirement], folder)


def _fetch_node_project(folder):
    _run([required("npm"), "pack", "--silent", NODE_PROJECT], folder)
    _unpack(folder)
    # The project's linters and release tools are a large download that its tests do not need.
    manifest = json.loads((folder / "package.json").read_text())
    manifest |= {"devDependencies": {}, "scripts": {"test": "tape 'test/*.js'"}}
    (folder / "package.json").write_text(json.dumps(manifest, indent="\t"))
    _run([required("npm"), "install", "--no-audit", "--save-dev", NODE_TEST_RUNNER], folder)


def _unpack(folder):
    [archive] = folder.iterdir()
    _run([required("tar"), "-xzf", archive, "--strip-components=1", "--no-same-owner"], folder)
    archive.unlink()


def _cached(name, pins, fetch):
    key = zlib.crc32(repr([pins, sys.version_info[:2]]).encode())
    folder = TOOLS / f"{name}-{key:08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installing", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.rmtree(folder / "files", ignore_errors=True)
            (folder / "files").mkdir()
            fetch(folder / "files")
            (folder / "installed").touch()
    return folder / "files"


def _copy(source, folder):
    shutil.copytree(source, folder, symlinks=True, dirs_exist_ok=True)


def _run(command, folder):
    subprocess.run(command, check=True, cwd=folder, env=_OUTSIDE, stdin=subprocess.DEVNULL)
