"""The agents' tools that edit files, each carried out on draft files."""

from crewpost.model.jsontext import Record
from crewpost.web.edits import patches
from crewpost.web.edits.files import DraftFiles, Unforeseeable

# An MCP server's tool may take the same input, and what it does with that is not known.
_EDITORS = ("Edit", "Write", "create", "edit", "write", "write_file", "replace")


def rehearse(tool: str, given: Record, files: DraftFiles) -> Record | None:
    """Returns the part of the input that the files' changes do not show. None for another tool."""
    match given:
        case {"file_path": str(path), "content": str(content), **rest} if tool in _EDITORS:
            files.write(path, content)
        case {
            "file_path": str(path),
            "old_string": str(old),
            "new_string": str(new),
            **rest,
        } if tool in _EDITORS:
            if tool == "Edit" and not new:
                old = _with_its_line_feed(old, files.read(path) or "")
            _replace(files, path, old, new, is_everywhere=bool(rest.pop("replace_all", False)))
        case {"command": str(patch), **rest} if tool == "apply_patch":
            patches.apply(patch, files)
        case {"title": _, "paths": [*paths], "diffs": [_, *_] as diffs, **rest} if "__" not in tool:
            changed = [_apply_diff(files, diff) for diff in diffs]
            if others := [path for path in paths if path not in changed]:
                rest["paths"] = others
        case _:
            return None
    return rest


def _with_its_line_feed(deleted: str, text: str) -> str:
    """Claude Code takes the line feed along with a text that it deletes."""
    is_followed = f"{deleted}\n" in text.replace("\r\n", "\n")
    return f"{deleted}\n" if deleted and is_followed and not deleted.endswith("\n") else deleted


def _apply_diff(files: DraftFiles, diff: object) -> str:
    """An ACP agent gives the old and new text of a file, or of a part. Returns the path."""
    match diff:
        case {"path": str(path), "newText": str(new), **rest}:
            _replace(files, path, str(rest.get("oldText") or ""), new, is_everywhere=False)
            return path
    raise Unforeseeable("The request does not say what the file would hold.")


def _replace(files: DraftFiles, path: str, old: str, new: str, *, is_everywhere: bool) -> None:
    """Without an old text, the new one becomes the whole file."""
    text = files.read(path) or ""
    if not old:
        files.write(path, new)
        return
    if "\r\n" in text and "\r" not in old:
        # The agents hide a file's carriage returns from their models, and put them back.
        old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
    count = text.count(old)
    if count == 0:
        raise Unforeseeable(f"The text to be replaced is not in {path}.")
    if count > 1 and not is_everywhere:
        raise Unforeseeable(f"The text to be replaced is in {path} {count} times.")
    files.write(path, text.replace(old, new))
