"""File operations in a folder that a member may have left in any state."""

import itertools
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_behind_a_link(root: Path, path: str) -> bool:
    """Whether a folder on the way from `root` to the path is a link, which may lead anywhere."""
    return any((root / parent).is_symlink() for parent in PurePosixPath(path).parents[:-1])


def make_accessible(folder: Path) -> None:
    """Gives back the permissions that a program took away, as Go does in its module cache."""
    for path in itertools.chain([folder], walk(folder)):
        _restore_permissions(path, path.lstat().st_mode)


def reopen(folder: str | Path) -> bool:
    """Makes one folder usable again, without what it holds. Returns whether that was needed."""
    if not os.path.isdir(folder) or os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        return False
    _restore_permissions(folder, os.lstat(folder).st_mode)
    return True


def _restore_permissions(path: str | Path, mode: int) -> None:
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
    if not stat.S_ISLNK(mode) and mode & needed != needed:
        os.chmod(path, mode | needed)


def text_of(file: Path) -> str:
    """The file's text, or "" if there is no ordinary file."""
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""


def walk(folder: Path) -> Iterator[Path]:
    """Everything below the folder. A folder is yielded before it is entered, and no link is."""
    if not is_real_folder(folder):
        return
    for path in folder.iterdir():
        yield path
        yield from walk(path)


def files_in(root: Path, entry: str) -> list[str]:
    """The files that an entry stands for, relative to `root`: the entry itself, or all below it."""
    if not is_real_folder(root / entry):
        return [entry]
    # Sockets and pipes hold nothing.
    below = (path for path in walk(root / entry) if path.is_symlink() or path.is_file())
    return [path.relative_to(root).as_posix() for path in below]


def remove(path: Path) -> None:
    """Removes a file, a link or a whole folder, if there is one."""
    if not is_real_folder(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_accessible(path)
        shutil.rmtree(path)


def remove_all_but(root: Path, entries: Iterable[str], kept: Collection[str]) -> None:
    """Removes the entries, except for the kept paths among them or below them."""
    leading_to_kept = {str(parent) for path in kept for parent in PurePosixPath(path).parents}
    remaining = list(entries)
    while remaining:
        entry = remaining.pop()
        if entry in kept:
            continue
        if entry in leading_to_kept and is_real_folder(root / entry):
            remaining += [f"{entry}/{name}" for name in os.listdir(root / entry)]
        else:
            remove(root / entry)


def is_within(path: str, entries: Collection[str]) -> bool:
    """Whether the path is one of the entries, or lies below one."""
    return path in entries or any(str(parent) in entries for parent in PurePosixPath(path).parents)


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
