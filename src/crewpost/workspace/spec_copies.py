"""Puts the user's current version of a task's spec into a workspace, and takes it out again.

A workspace holds only what is committed, and a spec often is not. Its copy must not become a part
of the task's work, so each copy is undone before the workspace's files are saved.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from crewpost.workspace import folders
from crewpost.workspace.workspace import Workspace

OUTSIDE_FOLDER = ".backlog"
"""Where a workspace has the documents that lie outside the project."""


def put_in(workspace: Workspace, specs: Sequence[str]) -> tuple[str, ...]:
    """Returns the copies' paths, from the top of the workspace."""
    if not specs:
        return ()
    folders.remove(_store(workspace))
    copied = []
    for name, spec in _places(workspace, specs).items():
        target, content = workspace.root / name, _content(spec)
        if content is None or not _can_hold_a_file(workspace, name):
            continue
        original = _content(target)
        # A spec that the user has committed may have been improved by the team since.
        if original is not None and (original == content or _is_committed(workspace, name)):
            continue
        if original is not None:
            _write(_store(workspace) / "original" / name, original)
        _write(_store(workspace) / "copy" / name, content)
        _write(target, content)
        copied.append(name)
    return tuple(copied)


def take_out(workspace: Workspace, names: Sequence[str], kept_folder: Path) -> list[str]:
    """Undoes the copies. Returns a remark for each change of the member's that cannot be merged."""
    remarks = []
    for name in names:
        if not _can_hold_a_file(workspace, name):
            continue
        target = workspace.root / name
        original_file, copy_file = (
            _store(workspace) / kind / name for kind in ("original", "copy")
        )
        original, left = _content(original_file), _content(target)
        if left is not None and left not in (original, _content(copy_file)):
            files = str(original_file), str(copy_file), str(target)
            merged = workspace.project.repository.git.run("merge-file", "--stdout", *files)
            if merged.ok:
                _write(target, merged.output)
                continue
            _write(kept_folder / name, left)
            remarks.append(
                f"The task's change to {name} is not merged, since it builds on text that you have "
                f"not committed. The changed file is {kept_folder / name}."
            )
        if original is None:
            _remove_with_empty_folders(target, workspace)
        else:
            _write(target, original)
    return remarks


def _places(workspace: Workspace, specs: Sequence[str]) -> dict[str, Path]:
    top = workspace.project.repository.root.resolve()
    outside = [Path(spec) for spec in specs if not Path(spec).is_relative_to(top)]
    places = {
        str(Path(spec).relative_to(top)): Path(spec) for spec in specs if Path(spec) not in outside
    }
    if outside:
        common = os.path.commonpath([spec.parent for spec in outside])
        places |= {f"{OUTSIDE_FOLDER}/{spec.relative_to(common)}": spec for spec in outside}
    return places


def _store(workspace: Workspace) -> Path:
    return workspace.control / "spec-copies"


def _is_committed(workspace: Workspace, name: str) -> bool:
    repository = workspace.project.repository
    return repository.git.maybe("hash-object", "--", name) == repository.object_at("HEAD", name)


def _can_hold_a_file(workspace: Workspace, name: str) -> bool:
    """A member may have put a link or a folder there, and a link can lead out of the workspace."""
    path = workspace.root / name
    on_the_way = [workspace.root / folder for folder in Path(name).parents]
    if any(os.path.lexists(each) and not folders.is_real_folder(each) for each in on_the_way):
        return False
    return not path.is_symlink() and (path.is_file() or not path.exists())


def _content(path: Path) -> bytes | None:
    try:
        return None if path.is_symlink() else path.read_bytes()
    except OSError:
        return None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _remove_with_empty_folders(path: Path, workspace: Workspace) -> None:
    path.unlink(missing_ok=True)
    for folder in path.parents:
        if workspace.folder.is_relative_to(folder) or not folder.is_dir() or any(folder.iterdir()):
            return
        folder.rmdir()
