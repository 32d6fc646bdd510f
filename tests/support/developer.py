"""A user with a checkout and a Python environment, and workspaces that are made from them."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from crewpost.workspace.environment import UserEnvironment
from support import packages
from support.agents import required
from support.repository import Repository


class Shell:
    """Runs shell commands in one folder, with one set of variables."""

    def __init__(self, folder, variables):
        self.folder = folder
        self.variables = variables

    def __truediv__(self, name):
        return self.folder / name

    def write(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)

    def run(self, command):
        done = self._run(command)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout.strip()

    def fails(self, command):
        done = self._run(command)
        assert done.returncode != 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def _run(self, command):
        return subprocess.run(
            ["sh", "-ec", command],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


class Developer(Shell):
    """The user, at a shell in the checkout. All that is theirs is under `root`."""

    def __init__(self, root, programs):
        self.root = root
        variables = {**os.environ, **packages.offline_variables(), "PATH": str(programs)}
        variables["PYTHONUSERBASE"] = str(root / "local")
        super().__init__(root / "checkout", variables)
        self.folder.mkdir(parents=True)
        self.variables["CHECKOUT"] = str(self.folder)
        (programs / "uv").symlink_to(packages.UV)
        (programs / "ln").symlink_to(required("ln"))
        self.system = _disposable_python(root / "system")
        self.put_on_path(self.system / "bin")

    def commit(self, files):
        self.write(files)
        Repository(self.folder).commit()

    def put_on_path(self, folder):
        self.variables["PATH"] = f"{folder}{os.pathsep}{self.variables['PATH']}"

    def activate(self, prefix):
        self.run(f"uv venv --allow-existing '{prefix}'")
        self.put_on_path(prefix / "bin")
        self.variables["VIRTUAL_ENV"] = str(prefix)

    def state(self):
        """Every file of the user's, apart from the bytecode that Python caches for dependencies."""
        state = {}
        for folder, folders, names in os.walk(self.root):
            is_dependency = not {"site-packages", "vendor"}.isdisjoint(Path(folder).parts)
            if is_dependency and "__pycache__" in folders:
                folders.remove("__pycache__")
            for path in (Path(folder, name) for name in folders + names):
                if path.is_symlink():
                    state[path] = os.readlink(path)
                elif path.is_file():
                    state[path] = hashlib.sha1(path.read_bytes()).hexdigest()
        return state


class Workspace(Shell):
    """The user's committed files in another folder, where commands get the redirected variables."""

    def __init__(self, user, folder, environment=None, *, has_setup=False):
        super().__init__(folder, {})
        self._user = user
        self._has_setup = has_setup
        self.environment = environment or UserEnvironment(user.folder, user.variables)
        self.scratch = folder.with_name(f"{folder.name} scratch")
        subprocess.run(["git", "clone", "--quiet", user.folder, folder], check=True)
        self.redirect()

    def redirect(self):
        self.redirection = self.environment.redirect(
            self.folder, self.scratch, has_setup=self._has_setup
        )
        self.variables = self._user.variables | self.redirection.variables


def _disposable_python(prefix):
    """An interpreter that is no virtual environment, as with conda or pyenv. A test may ruin it."""
    library = Path(sysconfig.get_path("stdlib"))
    own_library = prefix / "lib" / library.name
    (own_library / "site-packages").mkdir(parents=True)
    for path in library.iterdir():
        if path.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (own_library / path.name).symlink_to(path)
    for path in library.parent.glob("libpython*"):
        (prefix / "lib" / path.name).symlink_to(path)
    (prefix / "bin").mkdir()
    shutil.copy(Path(sys.executable).resolve(), prefix / "bin" / library.name)
    for name in ("python", "python3"):
        (prefix / "bin" / name).symlink_to(library.name)
    return prefix
