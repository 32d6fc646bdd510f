"""Runs as Python starts in a workspace, and points imports from the checkout at the workspace.

The project's own interpreters run a copy of this file. So it imports only the standard library,
imports little before it must, and keeps to what Python 3.8 has.
"""

from __future__ import annotations

import os
import site
import sys
from types import ModuleType

LINKED_ENVIRONMENT = (
    "crewpost: {link} is a link to the user's own Python environment, which must not change. "
    "Make a new virtual environment there instead of the link."
)


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _editable_finders() -> list[ModuleType]:
    """The loaded modules through which build backends map a package to its source."""
    # Build backends put this word in the name of such a module.
    return [
        module
        for name, module in list(sys.modules.items())
        if "editable" in name and str(getattr(module, "__file__", "")).endswith(".py")
    ]


class Redirector:
    """Changes the running interpreter, so that it takes the project from one workspace."""

    def __init__(
        self,
        checkout: str,
        workspace: str,
        shared_folders: list[str],
        layers: dict[str, str],
    ) -> None:
        self._checkout = checkout
        self._workspace = workspace
        # These folders of the checkout hold dependencies, and not the project's code.
        self._shared_folders = shared_folders
        # For the prefix of each of the user's environments, this has the prefix of its layer.
        self._layers = layers
        self._added_folders: set[str] = set()
        self._redirected_finders: set[str] = set()

    def translate(self, path: str) -> str:
        """The workspace's counterpart of a path to the project's code. Other paths stay."""
        if not os.path.isabs(path):
            return path
        real = os.path.realpath(path)
        is_shared = any(_is_within(real, folder) for folder in self._shared_folders)
        if is_shared or not _is_within(real, self._checkout):
            return path
        return self._workspace + real[len(self._checkout) :]

    def start_layer(self, user_folders: list[str]) -> None:
        """Put the user's package folders behind everything that is installed in the layer."""
        # Python may read a .pth file twice, and pip reads it once more to isolate a build.
        folders = [folder for folder in user_folders if folder not in self._added_folders]
        if not folders:
            return
        self._added_folders.update(folders)

        # A finder that comes after sys.path would lose to a copy that the user has installed.
        names = {module.__name__ for module in _editable_finders()}
        sys.meta_path.sort(key=lambda finder: getattr(finder, "__module__", "") not in names)
        sys.path[:] = [entry for entry in sys.path if entry not in folders]
        for folder in folders:
            if self.translate(folder) == folder:
                site.addsitedir(folder)
            else:
                sys.path.append(folder)
        self._redirect_imports()

    def start_any_interpreter(self) -> None:
        """Cover an interpreter that is named by its full path, or that a login shell prefers."""
        prefix = os.path.realpath(sys.prefix)
        layer = self._layers.get(prefix)
        if layer is not None and os.path.realpath(layer) == prefix:
            if _is_running_pip():
                print(LINKED_ENVIRONMENT.format(link=layer), file=sys.stderr, flush=True)
                # This early, Python would report SystemExit as a crash of its own.
                os._exit(1)
        elif layer is not None:
            if _is_running_pip():
                os.environ["PIP_PYTHON"] = layer
            version = f"python{sys.version_info.major}.{sys.version_info.minor}"
            site.addsitedir(os.path.join(layer, "lib", version, "site-packages"))
        self._redirect_imports()

    def _redirect_imports(self) -> None:
        entries: list[str] = []
        for entry in sys.path:
            translated = self.translate(entry)
            if translated == entry or translated not in entries:
                entries.append(translated)
        sys.path[:] = entries

        changed = []
        for module in _editable_finders():
            if module.__name__ not in self._redirected_finders:
                self._redirected_finders.add(module.__name__)
                if self._redirect_finder(module):
                    changed.append(module)
        _install_finders(changed)

    def _redirect_finder(self, module: ModuleType) -> bool:
        """Run a finder's module again with the workspace's paths. Says whether it had any.

        This needs no knowledge of the build backend that wrote the module.
        """
        import ast

        with open(str(module.__file__), "rb") as file:
            tree = ast.parse(file.read())
        has_changed = False
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                translated = self.translate(node.value)
                if translated != node.value:
                    node.value = translated
                    has_changed = True
        if has_changed:
            exec(compile(tree, str(module.__file__), "exec"), vars(module))
        return has_changed


def _install_finders(modules: list[ModuleType]) -> None:
    """Repeat the lines of .pth files that call these modules. Meson's finder needs that."""
    imports = tuple(f"import {module.__name__};".encode() for module in modules)
    for folder in {os.path.dirname(str(module.__file__)) for module in modules}:
        for name in os.listdir(folder):
            if name.endswith(".pth") and "editable" in name:
                with open(os.path.join(folder, name), "rb") as file:
                    calls = [line for line in file if line.startswith(imports)]
                for call in calls:
                    exec(call, {})


def _is_running_pip() -> bool:
    # Under `-m`, only orig_argv has the module's name this early. Python 3.10 added it.
    words = getattr(sys, "orig_argv", [])
    is_module = "-m" in words[:-1] and words[words.index("-m") + 1] == "pip"
    return is_module or os.path.basename(sys.argv[0]).rstrip("0123456789.") == "pip"
