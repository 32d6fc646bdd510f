"""Making Python in a workspace import the workspace's code, and install for that workspace alone.

Each of the user's environments gets a layer (`python_layer`), and every interpreter gets a hook
(`python_startup`). A workspace's scratch folder holds:

    python/layer/     the layer of the interpreter that is first on PATH
    python/startup/   the hook, which is on PYTHONPATH
    python/bin/       a wrapper for uv

A virtual environment inside the checkout also gets a layer at the same place in the workspace.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from crewpost.workspace import python_startup
from crewpost.workspace.build_products import copy_build_products, find_build_products
from crewpost.workspace.python_installation import Installation, inspect
from crewpost.workspace.python_layer import STARTUP_MODULE, make_layer, remove, write_script
from crewpost.workspace.user_files import UserFiles
from crewpost.workspace.uv_wrapper import uv_wrapper

_LAYER = "python/layer"
_STARTUP = "python/startup"
_WRAPPERS = "python/bin"

_PROJECT_FILES = {"pyproject.toml", "setup.cfg", "requirements.txt", "Pipfile"}

# Each of these can name an environment, or an interpreter, for installs to go to.
_TARGET_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", "PIP_PYTHON")
_INSTALLER_SETTINGS = {
    # The pip of an interpreter that has no layer then refuses to change that interpreter.
    "PIP_REQUIRE_VIRTUALENV": "1",
    "PIP_USER": "0",
    "UV_PIP_SYSTEM_PYTHON": "0",
    # Without this, `uv venv` fails where a layer is already at .venv.
    "UV_VENV_CLEAR": "1",
}

# Every interpreter reads this, however old. It hides any other sitecustomize, so it runs that too.
_SITECUSTOMIZE = f"""\
import os, sys

if sys.version_info >= (3, 8):
    from {STARTUP_MODULE} import redirector
else:
    redirector = None
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
this_module = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    pass
finally:
    sys.modules.setdefault("sitecustomize", this_module)
    if redirector is not None:
        redirector.start_any_interpreter()
"""


class PythonEnvironment:
    """The user's Python environments, as they were when the run first looked."""

    def __init__(self, files: UserFiles, variables: Mapping[str, str]) -> None:
        self._files = files
        self._variables = variables
        self._python_on_path = _first_python(variables)
        self._active: Installation | None = None
        if self._python_on_path is not None:
            self._active = inspect(self._python_on_path, files.checkout, variables)
        self._in_checkout = self._find_environments_in_checkout()

        installations = list(self._in_checkout.values())
        if self._active is not None:
            installations.append(self._active)
        self.installations = installations
        self._shared_folders = self._find_shared_folders(installations)
        self._build_products = find_build_products(files, self._import_folders(installations))

    def prepare(self, workspace: Path, scratch: Path, *, has_setup: bool) -> list[Path]:
        """Make the layers and the hook anew. Returns the paths that it made in the workspace."""
        remove(scratch / "python")
        startup_source = self._startup_source(workspace, scratch)
        (scratch / _STARTUP).mkdir(parents=True)
        (scratch / _STARTUP / f"{STARTUP_MODULE}.py").write_text(startup_source, encoding="utf-8")
        (scratch / _STARTUP / "sitecustomize.py").write_text(_SITECUSTOMIZE)

        (scratch / _WRAPPERS).mkdir()
        uv = shutil.which("uv", path=self._variables.get("PATH"))
        if uv is not None:
            layers = self._layer_prefixes(workspace, scratch)
            write_script(scratch / _WRAPPERS / "uv", uv_wrapper(uv, layers))

        made = []
        if self._active is not None:
            self._make_layer(scratch / _LAYER, self._active, startup_source)
        for relative, installation in self._in_checkout.items():
            # A set-up makes its own environment, unless the user's is the one on PATH.
            is_wanted = installation is self._active or not has_setup
            prefix = workspace / relative
            if is_wanted and _has_room_for_layer(prefix, workspace):
                self._make_layer(prefix, installation, startup_source)
                made.append(prefix)
        return made + copy_build_products(self._build_products, self._files.checkout, workspace)

    def redirect_variables(
        self, variables: Mapping[str, str], workspace: Path, scratch: Path
    ) -> dict[str, str]:
        """All of `variables`, with those that choose an environment pointed at the layers."""
        redirected = {**variables, **_INSTALLER_SETTINGS}
        redirected["PATH"] = self._search_path(
            variables.get("PATH", os.defpath), workspace, scratch
        )
        redirected["PYTHONPATH"] = str(scratch / _STARTUP)
        if variables.get("PYTHONPATH"):
            redirected["PYTHONPATH"] += os.pathsep + variables["PYTHONPATH"]

        # A variable that the user has not set stays unset. Otherwise `uv sync` and `uv pip`
        # would pass over the .venv that a set-up makes.
        for name in _TARGET_VARIABLES:
            if os.path.isabs(variables.get(name, "")):
                redirected[name] = str(self._target(Path(variables[name]), workspace, scratch))
        # Newer versions of uv warn about this older name whenever it is set.
        if "UV_SYSTEM_PYTHON" in variables:
            redirected["UV_SYSTEM_PYTHON"] = "0"
        # Both uv and Poetry install into conda's environment, unless a virtual one is active.
        if "CONDA_PREFIX" in variables and self._active is not None:
            redirected.setdefault("VIRTUAL_ENV", str(scratch / _LAYER))
        return redirected

    def _find_environments_in_checkout(self) -> dict[Path, Installation]:
        checkout = self._files.checkout
        folders = list(self._files.untracked())
        if self._active is not None and checkout in self._active.prefix.parents:
            folders.append(self._active.prefix)
        found = {}
        for folder in folders:
            relative = folder.relative_to(checkout)
            if not os.path.isfile(folder / "pyvenv.cfg") or self._files.is_tracked(relative):
                continue
            installation = self._active
            if installation is None or installation.prefix != folder.resolve():
                installation = inspect(folder / "bin" / "python", checkout, self._variables)
            if installation is not None:
                found[relative] = installation
        return found

    def _find_shared_folders(self, installations: list[Installation]) -> list[Path]:
        """The folders of the checkout that hold dependencies, and not the project's code."""
        checkout = self._files.checkout
        folders = {
            path for path in self._files.ignored(checkout) if _may_hold_dependencies(path, checkout)
        }
        for installation in installations:
            relative = self._files.relative(installation.prefix)
            if relative is not None and not self._files.is_tracked(relative):
                folders.add(installation.prefix)
            folders.update(folder.resolve() for folder in installation.package_folders)
        return sorted(folder for folder in folders if checkout in folder.parents)

    def _import_folders(self, installations: list[Installation]) -> list[Path]:
        """The folders of the project's code from which the user's environments import."""
        return self._tracked_folders(
            path.parent if path.stem == "__init__" else path
            for installation in installations
            for path in installation.import_paths + installation.copied_sources
        )

    def _tracked_folders(self, paths: Iterable[Path]) -> list[Path]:
        folders = []
        for path in paths:
            relative = self._files.relative(path)
            if relative is not None and path.is_dir() and self._files.is_tracked(relative):
                folders.append(self._files.checkout / relative)
        return folders

    def _layer_prefixes(self, workspace: Path, scratch: Path) -> dict[Path, Path]:
        """For the prefix of each of the user's environments, where its installs go instead."""
        layers = {}
        if self._active is not None:
            layers[self._active.prefix] = scratch / _LAYER
        for relative, installation in self._in_checkout.items():
            layers[installation.prefix] = workspace / relative
        return layers

    def _startup_source(self, workspace: Path, scratch: Path) -> str:
        layers = self._layer_prefixes(workspace, scratch)
        arguments = (
            str(self._files.checkout),
            str(workspace),
            [str(folder) for folder in (*self._shared_folders, workspace, scratch)],
            {str(prefix): str(layer) for prefix, layer in layers.items()},
        )
        source = Path(python_startup.__file__).read_text(encoding="utf-8")
        return f"{source}\n\nredirector = Redirector{arguments!a}\n"

    def _make_layer(self, prefix: Path, installation: Installation, startup_source: str) -> None:
        # The source goes before the copy that `pip install .` made, which holds none of the work.
        sources = self._tracked_folders(installation.copied_sources)
        make_layer(
            prefix,
            installation,
            user_folders=sources + installation.package_folders,
            startup_source=startup_source,
            variables=self._variables,
        )

    def _search_path(self, search_path: str, workspace: Path, scratch: Path) -> str:
        entries = search_path.split(os.pathsep)
        if self._active is not None and self._python_on_path is not None:
            # What the user put ahead of the environment stays ahead of its layer.
            folders = {self._python_on_path.parent, *self._active.script_folders}
            position = next((n for n, entry in enumerate(entries) if Path(entry) in folders), 0)
            # The layer in the scratch folder still stands when `git clean` takes the workspace's.
            layer = self._layer_prefixes(workspace, scratch)[self._active.prefix]
            entries[position:position] = [str(layer / "bin"), str(scratch / _LAYER / "bin")]
        return os.pathsep.join(dict.fromkeys([str(scratch / _WRAPPERS), *entries]))

    def _target(self, path: Path, workspace: Path, scratch: Path) -> Path:
        """What stands in for one of the user's environments, or for an interpreter."""
        is_interpreter = path.parent.name == "bin"
        prefix = path.parent.parent if is_interpreter else path
        layer = self._layer_prefixes(workspace, scratch).get(prefix.resolve())
        if layer is None:
            relative = self._files.relative(prefix)
            layer = scratch / _LAYER if relative is None else workspace / relative
        return layer / "bin" / "python" if is_interpreter else layer


def find_python_environment(
    files: UserFiles, variables: Mapping[str, str], workspace: Path
) -> PythonEnvironment | None:
    """None stands for a project that has nothing to do with Python. To see that, nothing runs."""
    has_environment = "VIRTUAL_ENV" in variables or any(files.checkout.glob("*/pyvenv.cfg"))
    if has_environment or _has_python_files(workspace):
        return PythonEnvironment(files, variables)
    return None


def _has_python_files(workspace: Path) -> bool:
    for _, folders, names in os.walk(workspace):
        if any(name.endswith(".py") or name in _PROJECT_FILES for name in names):
            return True
        folders[:] = [name for name in folders if name not in (".git", "node_modules")]
    return False


def _may_hold_dependencies(ignored: Path, checkout: Path) -> bool:
    # What a build folder holds was made from the checkout's code, so it must not be imported.
    names = ignored.relative_to(checkout).parts
    is_build_folder = any(name.startswith(("build", "_build", "__pycache__")) for name in names)
    is_meson_folder = os.path.exists(ignored / "meson-info")
    return os.path.isdir(ignored) and not is_build_folder and not is_meson_folder


def _has_room_for_layer(prefix: Path, workspace: Path) -> bool:
    if not prefix.parent.resolve().is_relative_to(workspace):
        return False
    # Under a name such as "env", the team's branch may have a folder of the project's own.
    is_environment = prefix.name in (".venv", "venv") or (prefix / "pyvenv.cfg").exists()
    return is_environment or not prefix.exists()


def _first_python(variables: Mapping[str, str]) -> Path | None:
    for folder in filter(os.path.isabs, os.get_exec_path(variables)):
        for name in ("python3", "python"):
            found = shutil.which(name, path=folder)
            if found is not None:
                return Path(found)
    return None
