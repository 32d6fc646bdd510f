"""The agents' tools that edit files, each carried out on draft files."""

from crewpost.model.jsontext import Record
from crewpost.web.edits import patches
from crewpost.web.edits.files import DraftFiles, Unforeseeable


def rehearse(tool: str, given: Record, files: DraftFiles) -> Record | None:
    """Returns the part of the input that the files' changes do not show. None for another tool."""
    match tool, given:
        case "Write", {"file_path": str(path), "content": str(content), **rest}:
            files.write(path, content)
        case "Edit", {
            "file_path": str(path),
            "old_string": str(old),
            "new_string": str(new),
            **rest,
        }:
            _edit(files, path, old, new, is_everywhere=bool(rest.pop("replace_all", False)))
        case "apply_patch", {"command": str(patch), **rest}:
            patches.apply(patch, files)
        # An MCP server's tool may have any input, and what it does with that is not known.
        case _, {"title": _, "paths": [*paths], "diffs": [_, *_] as diffs, **rest} if (
            "__" not in tool
        ):
            changed = [_apply_diff(files, diff) for diff in diffs]
            if others := [path for path in paths if path not in changed]:
                rest["paths"] = others
        case _:
            return None
    return rest


def _edit(files: DraftFiles, path: str, old: str, new: str, *, is_everywhere: bool) -> None:
    """Claude Code's Edit."""
    text = files.read(path) or ""
    if old and "\r\n" in text and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    # Claude Code takes the line feed along with a text that it deletes.
    ending = "\r\n" if "\r\n" in text else "\n"
    if old and not new and not old.endswith("\n") and old + ending in text:
        old += ending
    files.write(path, _replaced(path, text, old, new, is_everywhere) if old else new)


def _apply_diff(files: DraftFiles, diff: object) -> str:
    """An ACP agent gives the old and new text of a file, or of a part. Returns the path."""
    match diff:
        case {"path": str(path), "newText": str(new), **rest}:
            text, old = files.read(path) or "", str(rest.get("oldText") or "")
        case _:
            raise Unforeseeable("The request does not say what the file would hold.")
    if not old or old == text:
        files.write(path, new)
    else:
        if "\r\n" in text and "\r" not in old:
            old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
        files.write(path, _replaced(path, text, old, new, is_everywhere=False))
    return path


def _replaced(path: str, text: str, old: str, new: str, is_everywhere: bool) -> str:
    count = text.count(old)
    if count == 0:
        raise Unforeseeable(f"The text to be replaced is not in {path}.")
    if count > 1 and not is_everywhere:
        raise Unforeseeable(f"The text to be replaced is in {path} {count} times.")
    return text.replace(old, new)
