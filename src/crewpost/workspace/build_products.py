"""The ignored files that an editable install left in the checkout, and that its package needs."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from crewpost.workspace.user_files import UserFiles

_MODULE_SUFFIXES = (".py", ".pyi", ".so", ".dylib")


class BuildProduct(NamedTuple):
    """A generated module, a compiled extension or a file of egg-info."""

    # Both paths are relative to the checkout. The folder is the nearest that git does not ignore.
    path: Path
    folder: Path


def find_build_products(files: UserFiles, import_folders: Iterable[Path]) -> list[BuildProduct]:
    checkout = files.checkout
    found = {
        BuildProduct(path.relative_to(checkout), ignored.parent.relative_to(checkout))
        for folder in import_folders
        for ignored in files.ignored(folder)
        for path in _products_at(ignored)
    }
    return sorted(found)


def copy_build_products(
    products: Iterable[BuildProduct], checkout: Path, workspace: Path
) -> list[Path]:
    """Copy the products that the workspace lacks. Returns the copies, earlier ones included."""
    copies = set()
    for product in products:
        original, copy = checkout / product.path, workspace / product.path
        if not original.is_file() or not copy.resolve().is_relative_to(workspace):
            continue
        if not copy.exists() and _is_wanted(product, workspace):
            copy.parent.mkdir(parents=True, exist_ok=True)
            # The copy keeps its age, so that a build tool sees that the sources are newer.
            shutil.copy2(original, copy)
        if copy.exists() and copy.stat().st_mtime_ns == original.stat().st_mtime_ns:
            copies.add(copy)
    return sorted(copies)


def _products_at(path: Path) -> Iterator[Path]:
    if path.suffix == ".egg-info":
        yield from path.glob("*")
    elif (path / "__init__.py").is_file():
        yield from filter(_is_module, path.rglob("*"))
    elif _is_module(path):
        yield path


def _is_module(path: Path) -> bool:
    # A check would collect the user's private tests, and judge the work by them.
    is_test = path.name.startswith("test_") or path.stem.endswith("_test")
    return path.suffix in _MODULE_SUFFIXES and not is_test and path.name != "conftest.py"


def _is_wanted(product: BuildProduct, workspace: Path) -> bool:
    # A copy must not bring back a package that a task deleted.
    if not (workspace / product.folder).is_dir():
        return False
    # An extension that was compiled from a module, as by mypyc, would hide changes to the module.
    source = product.path.with_name(product.path.name.partition(".")[0] + ".py")
    return not (product.path.suffix == ".so" and (workspace / source).exists())
